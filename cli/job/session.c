#include "cli/job/session.h"

#include <stdlib.h>

void session_close(struct session *session)
{
    rondo_checkup_close(session->checkup);
    free(session->recalled.mean);
    free(session->recalled.std);
    rondo_trainer_destroy(session->trainer);
    rondo_model_destroy(session->model);
    rondo_context_close(session->context);
    rondo_dataset_close(session->data);
    rondo_dataset_close(session->validation);
    rondo_group_close(session->group);
}
