/* The failures that a run has outlived, as status.json tells of them. Rank 0 alone, with the folder
 * open and no save under way. */
#ifndef ENGINE_RUN_FAILURES_H
#define ENGINE_RUN_FAILURES_H

#include "engine/run/folder.h"

/* Takes over those that status.json has. */
void failures_recall(struct run_folder *folder);

/* Adds any restart that led to this job. */
rondo_status failures_note_restart(struct run_folder *folder, const rondo_run_options *options,
                                   int64_t step);

int64_t failures_lost_ranks(const struct run_folder *folder);

struct rank_loss {
    int64_t step; /* after which the run went on */
    int64_t lost; /* by the run so far */
    int left;
    double seconds, recovery_seconds; /* since the run last got on, and since it was noticed */
    const char *reason;
};

rondo_status failures_note_loss(struct run_folder *folder, struct rank_loss loss);

#endif
