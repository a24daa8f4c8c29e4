/* What a running command holds. main closes the handles, and only once every rank has ended the
 * command, so a command can return at its first failure and no clean-up can hang. */
#ifndef CLI_JOB_SESSION_H
#define CLI_JOB_SESSION_H

#include "cli/options/settings.h"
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
};

/* The data flags as the library's options. */
rondo_dataset_options session_data_options(const struct session *session);
rondo_draw_options session_draw_options(const struct session *session);

/* Refuses the first of `names`, a list that ends in NULL, that was given, since it has no effect
 * `reason`. One from a config file or on a resume only gets a warning, as those must keep working.
 */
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

/* Collective. */
void session_close(struct session *session);

#endif
