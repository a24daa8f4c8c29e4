/* Every shard of a data set, known to all ranks although each file was opened by only one. */
#ifndef DATA_SHARDS_INDEX_H
#define DATA_SHARDS_INDEX_H

#include "data/shards/shard.h"

struct index {
    struct shard *shards; /* those with samples, in order */
    int64_t count;
    int64_t files; /* with the empty ones */
    int64_t samples;
    struct names class_names;
    struct names sample_files, staged_files; /* of a shard that is `file_per_sample` */
    int64_t began;                           /* when this rank began to open the data, by io_now */
};

/* Collective. Fails if the shards do not belong together. Free the index even then. */
rondo_status index_build(const rondo_dataset_options *options, const struct preprocessing *followed,
                         rondo_group *group, struct index *index);

/* Collective. Copies the shards' pixels under `folder`, once on each host, and reads from there. */
rondo_status index_stage(struct index *index, const char *folder, rondo_group *group);

/* The shard that holds a sample. */
const struct shard *index_find(const struct index *index, int64_t sample);

void index_free(struct index *index);

#endif
