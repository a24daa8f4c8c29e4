/* The files that describe a run. Only rank 0 keeps them. */
#ifndef ENGINE_RUN_FOLDER_H
#define ENGINE_RUN_FOLDER_H

#include "core/metrics.h"
#include "core/os/lease.h"
#include "engine/run/events.h"

#include <jansson.h>
#include <stdio.h>

#include <rondo/train.h>

struct run_folder {
    const char *path;
    char *weights_path, *best_path, *average_path, *metrics_path, *status_path, *config_path,
        *checkpoints_path, *report_path;
    struct lease lease;
    FILE *_Atomic metrics; /* NULL until the folder is open */
    struct events events;
    rondo_progress logged; /* at the last step record */
    int64_t scored_step;   /* of this job's last record of scores */
    json_t *failures;      /* the keys of status.json that tell of them; see failures.h */
};

/* Makes the folder and leases it, but changes nothing in it. Without `resume` it refuses one that
 * holds a run. `path` must outlive the folder. Close it also after a failure. */
rondo_status run_folder_lease(const char *path, bool resume, struct run_folder *folder);

/* The same for a rank that becomes rank 0, since the one that held the lease is lost. Refuses
 * a run that has gone on past this rank's `step` without it. */
rondo_status run_folder_inherit(const char *path, int64_t step, struct run_folder *folder);

/* The last step of a run that has finished and still has its weights, or else -1. */
int64_t run_folder_finished_at(const struct run_folder *folder);

/* Whether that run was ended by --patience. */
bool run_folder_ended_early(const struct run_folder *folder);

/* For a folder with no checkpoint to go on from: keeps any weights in it from being replaced. */
rondo_status run_folder_start_over(const struct run_folder *folder);

/* Removes what a dead job left half written and what it logged after `step`, and writes config.json
 * unless `config_json` is NULL. */
rondo_status run_folder_open(struct run_folder *folder, const char *config_json, int64_t step);

rondo_status run_folder_log_step(struct run_folder *folder, const rondo_progress *progress,
                                 int ranks);

/* `averaged` are the moving average's scores, or NULL. `best` is the metric by which `scores` are
 * the best so far, or NULL. */
rondo_status run_folder_log_scores(struct run_folder *folder, const rondo_progress *progress,
                                   const struct scores *scores, const struct scores *averaged,
                                   const char *best);

/* The next two are for any thread. */

/* Waits until the records so far are on the disk. */
rondo_status run_folder_sync_records(const struct run_folder *folder);

/* Replaces status.json. `reason` may be NULL. */
rondo_status run_folder_set_state(const struct run_folder *folder, const char *state, int64_t step,
                                  const char *reason);

void run_folder_close(struct run_folder *folder);

#endif
