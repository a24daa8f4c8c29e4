/* HDF5 builds the file in memory, and rondo writes it: a full disk under HDF5 itself leaves a file
 * that cannot be closed, and a library that crashes at exit. */
#ifndef DATA_HDF5_OUTPUT_H
#define DATA_HDF5_OUTPUT_H

#include "data/hdf5/h5.h"

typedef rondo_status h5_filler(hid_t file, const void *content);

/* Replaces `path` with a file that `fill` makes, inside a scope. Sets *bytes to its size. */
rondo_status h5_write_file(const char *path, h5_filler *fill, const void *content, int64_t *bytes);

/* Without times, so that the same content gives the same bytes. The result is held. */
hid_t h5_write_array(hid_t file, const char *name, hid_t type, int rank, const hsize_t *dims,
                     const void *values);

#endif
