/* The files that describe a run. Only rank 0 keeps them. */
#ifndef ENGINE_RUN_FOLDER_H
#define ENGINE_RUN_FOLDER_H

#include "core/status.h"

#include <stdio.h>

#include <rondo/train.h>

struct run_folder {
    char *weights_path, *metrics_path, *status_path, *config_path;
    FILE *metrics;         /* NULL until the folder is this run's */
    rondo_progress logged; /* at the last step record */
};

/* Makes the folder, refuses one that holds a run, and writes config.json unless `config_json` is
 * NULL. Close it also after a failure. */
rondo_status run_folder_open(const char *path, const char *config_json, struct run_folder *folder);

rondo_status run_folder_log_step(struct run_folder *folder, const rondo_progress *progress);
rondo_status run_folder_log_scores(struct run_folder *folder, const rondo_progress *progress,
                                   const rondo_scores *scores);

/* Replaces status.json. `reason` may be NULL. */
rondo_status run_folder_set_state(const struct run_folder *folder, const char *state, int64_t step,
                                  const char *reason);

void run_folder_close(struct run_folder *folder);

#endif
