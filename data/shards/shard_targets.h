/* Reading a file's labels as the targets of some task. For an HDF5 scope. */
#ifndef DATA_SHARDS_SHARD_TARGETS_H
#define DATA_SHARDS_SHARD_TARGETS_H

#include "data/hdf5/discover.h"
#include "data/shards/shard.h"

/* Settles the shard's task, and fills its labels or its targets from the numbers that were found.
 * Unless the options or a pack name a task, whatever can be read as classes is a classification.
 * `names` counts the file's class names. */
rondo_status shard_read_targets(const struct search *search, int64_t names, struct shard *shard);

#endif
