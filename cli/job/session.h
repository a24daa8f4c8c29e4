/* What a running command holds. main closes the handles, and only once every rank has ended the
 * command, so a command can return at its first failure and no clean-up can hang. */
#ifndef CLI_JOB_SESSION_H
#define CLI_JOB_SESSION_H

#include "cli/options/settings.h"
#include "cli/output/format.h"
#include "util/status.h"

/* What a resumed run keeps unless a flag says otherwise; see rondo_run_recall. */
struct recalled {
    float *mean, *std;
    int64_t micro_batch; /* 0: there is nothing to keep */
};

struct session {
    const struct settings *settings;
    rondo_group *group;
    bool ignores_labels; /* set by a command before it opens its data */
    rondo_dataset *data, *validation;
    rondo_context *context;
    rondo_model *model;
    rondo_trainer *trainer;
    struct recalled recalled;
    rondo_checkup *checkup;
    int exit_status; /* of a command that succeeds, if it is to be another program's */
};

/* The data flags as the library's options. */
rondo_dataset_options session_data_options(const struct session *session);
rondo_draw_options session_draw_options(const struct session *session);

/* Refuses the first of `names`, a list that ends in NULL, that was given, since it has no effect
 * `reason`. One from a config file or on a resume, which must keep working, only gets a warning. */
rondo_status session_refuse_flags(const struct session *session, const char *const *names,
                                  const char *reason);
#define FLAGS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* The same for flags that do not apply to the kind of data that was opened. */
rondo_status session_refuse_data_flags(const struct session *session);

/* Collective. Opens --data in this role, or its --subset, as --weights or the run to resume read
 * theirs, and sets `validation` from --val or --val-split. */
rondo_status session_open_data(struct session *session, rondo_data_role role);

/* Collective. Opens the operands, as photos for the network of --weights. */
rondo_status session_open_image_files(struct session *session);

/* Collective. --threads, or this rank's share of its cores, for commands that compute nothing. */
rondo_status session_count_threads(const struct session *session, int64_t *threads);

/* Collective. Opens the context, and logs where the ranks run. */
rondo_status session_open_context(struct session *session);

/* Collective. Opens the context unless it is open, makes a model for session->data, which may be
 * NULL, and logs both. */
rondo_status session_open_model(struct session *session, bool for_training);

/* Collective. Makes a trainer of that model, and logs how it shares out a step. */
rondo_status session_open_trainer(struct session *session, const rondo_train_options *options);

/* Of the model's latest evaluation. */
json_t *metrics_to_json(const rondo_model *model, int64_t samples);

/* Collective. */
void session_close(struct session *session);

#endif
