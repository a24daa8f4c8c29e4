/* Where a box of a row-major array lies, in memory or in a file. */
#ifndef DATA_HDF5_HYPERSLAB_H
#define DATA_HDF5_HYPERSLAB_H

#include "data/axes.h"

int64_t hyperslab_elements(const struct hyperslab *slab);

/* The box as `count` runs of `bytes` bytes, in rising order. */
struct runs {
    int64_t count, bytes, first;
    int rank; /* of the axes that are not within a run */
    int64_t size[MAX_AXES], step[MAX_AXES];
};
struct runs hyperslab_runs(const struct hyperslab *slab, const int64_t *dims,
                           int64_t element_bytes);
int64_t run_offset(const struct runs *runs, int64_t index);

/* Both put the box's elements end to end in `out`. The second reads the array at `offset`. */
void hyperslab_copy(const struct hyperslab *slab, const int64_t *dims, int64_t element_bytes,
                    const void *array, void *out);
rondo_status hyperslab_pread(const struct runs *runs, int descriptor, const char *path,
                             int64_t offset, struct buffer *scratch, uint8_t *out);

#endif
