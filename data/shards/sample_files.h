/* A folder with one file for each sample. Only the first is examined when the data is opened, and
 * the others as they are read, so the index has one shard and a name for each. */
#ifndef DATA_SHARDS_SAMPLE_FILES_H
#define DATA_SHARDS_SAMPLE_FILES_H

#include "data/shards/index.h"

/* Collective. Turns the first file's shard into that of all `sample_files`. Unless the targets are
 * dense, the ranks share the work of reading them. */
rondo_status index_adopt_sample_files(struct index *index, const rondo_dataset_options *options,
                                      rondo_group *group);

#endif
