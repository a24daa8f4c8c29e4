/* What the parts of shard_scan share. For an HDF5 scope. */
#ifndef DATA_SHARDS_SHARD_SCAN_H
#define DATA_SHARDS_SHARD_SCAN_H

#include "data/hdf5/discover.h"
#include "data/shards/shard.h"

/* Checks the count of samples, notes /names, and gives each sample the label 0. */
rondo_status shard_begin_rows(const struct search *search, struct shard *shard);

/* That, and then finds and reads a label or a row of targets for each sample. */
rondo_status shard_scan_labels(struct search *search, struct shard *shard, struct names *names);

/* For dense targets: their classes' or columns' names, if the file has any. */
rondo_status shard_name_dense_classes(const struct search *search, const struct array *targets,
                                      struct shard *shard, struct names *names);

/* Of `samples` files that lie end to end in `total` bytes. */
rondo_status shard_read_offsets(const struct catalog *catalog, const struct array *array,
                                int64_t total, int64_t samples, int64_t **offsets);

/* Whether options call for reading by region, which whole rows of one array of images do not. */
bool variables_are_asked_for(const struct search *search);

/* Whether the shapes do, after an attempt at such rows that may have failed. */
bool variables_are_likely(const struct search *search);

rondo_status shard_scan_variables(struct search *search, struct shard *shard, struct names *names);

#endif
