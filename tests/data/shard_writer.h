/* Writes shards for tests, with plain HDF5 calls, as a user's three lines of h5py would. Link the
 * target test_shards. Call it on one rank only. */
#ifndef TESTS_DATA_SHARD_WRITER_H
#define TESTS_DATA_SHARD_WRITER_H

#include <rondo/data.h>

struct test_shard {
    int64_t samples, height, width, channels;
    rondo_pixel_type pixel_type;
    const void *images;             /* [samples,H,W,C] of uint8 or float */
    const int32_t *labels;          /* [samples] */
    int64_t classes;                /* of `class_names` */
    const char *const *class_names; /* may be NULL */
};

/* Makes the file's folder if it is missing. */
rondo_status test_shard_write(const char *path, const struct test_shard *shard);

/* The same with /targets, [samples][columns], in place of the labels unless it is NULL. */
rondo_status test_shard_write_targets(const char *path, const struct test_shard *shard,
                                      const float *targets, int64_t columns);

#endif
