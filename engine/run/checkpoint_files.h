/* A run folder's checkpoints/: their names, finding the newest sound one, and dropping old ones. */
#ifndef ENGINE_RUN_CHECKPOINT_FILES_H
#define ENGINE_RUN_CHECKPOINT_FILES_H

#include "engine/checkpoint/checkpoint.h"
#include "engine/model/model.h"

/* Points *found at the newest checkpoint that passes its checksum, or at NULL. Changes nothing, and
 * with `warn` logs those that it skips. Release the path with free. */
rondo_status checkpoints_find(const char *run_folder, bool warn, char **found);

/* Sets *step to that of the newest checkpoint, going by its name, or to -1. */
rondo_status checkpoints_newest(const char *run_folder, int64_t *step);

/* Renames the checkpoints after `step`, which are damaged, so that they no longer count. */
rondo_status checkpoints_set_aside(const char *run_folder, int64_t step);

/* Adds a checkpoint, and only once that is on the disk removes all but the newest `keep`. */
rondo_status checkpoints_add(const char *run_folder, const rondo_model *model,
                             const struct snapshot *snapshot, int64_t keep);

#endif
