/* The file that `rondo predict --out` writes. */
#ifndef DATA_HDF5_OUTPUT_PREDICTIONS_H
#define DATA_HDF5_OUTPUT_PREDICTIONS_H

#include "data/io.h"

struct predictions {
    int64_t samples;
    int64_t columns; /* of float32; 0: one int32 class a sample */
    void *values;
    struct names names; /* written if there is one a sample */
};

/* Fails now if writing would, or would replace anything but predictions. */
rondo_status predictions_check_path(const char *path);

/* Checks that, and allocates the values. */
rondo_status predictions_open(const char *path, struct predictions *predictions);

rondo_status predictions_write(const char *path, const struct predictions *predictions);
void predictions_free(struct predictions *predictions);

#endif
