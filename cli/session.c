#include "cli/session.h"

void session_close(struct session *session)
{
    rondo_dataset_close(session->data);
    rondo_dataset_close(session->validation);
    rondo_group_close(session->group);
}
