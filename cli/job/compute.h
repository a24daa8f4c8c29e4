/* What the commands that run a network share. */
#ifndef CLI_JOB_COMPUTE_H
#define CLI_JOB_COMPUTE_H

#include "cli/job/session.h"
#include "cli/output/format.h"

/* Collective. Opens the context, and logs where the ranks run. */
rondo_status session_open_context(struct session *session);

/* Collective. Opens the context unless it is open, makes a model for session->data, which may be
 * NULL, and logs both. */
rondo_status session_open_model(struct session *session, bool for_training);

/* Collective. Makes a trainer of that model, and logs how it shares out a step. */
rondo_status session_open_trainer(struct session *session, const rondo_train_options *options);

/* Of the model's latest evaluation. */
json_t *metrics_to_json(const rondo_model *model, int64_t samples);

#endif
