/* HDF5 builds the file in memory, and rondo writes it: a full disk under HDF5 itself leaves a file
 * that cannot be closed, and a library that crashes at exit. */
#ifndef DATA_HDF5_OUTPUT_OUTPUT_H
#define DATA_HDF5_OUTPUT_OUTPUT_H

#include "data/hdf5/h5.h"
#include "data/io.h"
#include "util/memory.h"

typedef rondo_status h5_filler(hid_t file, const void *content);

/* Replaces `path` with a file that `fill` makes, inside a scope. Sets *bytes to its size. */
rondo_status h5_write_file(const char *path, h5_filler *fill, const void *content, int64_t *bytes);

/* The two ends of that, each inside a scope, for a file that is filled over many scopes. The second
 * closes the file and, if `status` says that it was filled, gives its bytes in an empty buffer. */
rondo_status h5_image_begin(const char *path, hid_t *file);
rondo_status h5_image_end(const char *path, hid_t file, rondo_status status, struct buffer *image);

/* For a file too large for memory, of which HDF5 writes only the metadata. The result is held. */
rondo_status h5_create_file(const char *path, hid_t *file);

/* Without times, so that the same content gives the same bytes. The result is held. */
hid_t h5_write_array(hid_t file, const char *name, hid_t type, int rank, const hsize_t *dims,
                     const void *values);

/* A list of UTF-8 strings. */
rondo_status h5_write_texts(hid_t file, const char *name, const struct names *names);

bool h5_write_attribute(hid_t object, const char *name, hid_t type, const void *value);

#endif
