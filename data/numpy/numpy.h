/* NumPy's files: a .npy holds one array, and a .npz is a zip archive of such files. */
#ifndef DATA_NUMPY_NUMPY_H
#define DATA_NUMPY_NUMPY_H

#include "data/io.h"

#define NUMPY_MAGIC "\x93NUMPY"

enum { NUMPY_MAX_AXES = 32, NUMPY_MAX_ARRAYS = 10000 };

struct numpy_array {
    char kind; /* dtype.kind: one of "biufSU", or else the values cannot be read */
    bool big_endian, fortran_order;
    int rank;
    int64_t dims[NUMPY_MAX_AXES];
    int64_t item_bytes, bytes;
    int64_t header_bytes;
    int64_t offset; /* of the values in the file; -1 if they are compressed */
    int64_t entry;  /* its place in an archive's directory; -1 in a .npy */
};

/* Bytes that are read in order. */
struct numpy_stream {
    rondo_status (*read)(struct numpy_stream *stream, void *to, int64_t bytes);
    const char *name; /* for messages */
    int64_t bytes;
};

/* Reads up to the values, and checks that they fill the rest. Leaves `offset` and `entry` alone. */
rondo_status numpy_read_header(struct numpy_stream *stream, struct numpy_array *array);

/* Gets an array's key, and a stream that stands at its values. */
typedef rondo_status numpy_visitor(const char *key, const struct numpy_array *array,
                                   struct numpy_stream *stream, void *user);

/* A .npy's array has the key "array". */
rondo_status npy_visit(const char *path, numpy_visitor *visit, void *user);

/* Visits the array at `entry`, or with -1, all of them. */
rondo_status npz_visit(const char *path, int64_t entry, numpy_visitor *visit, void *user);

/* Whether the file holds the values as they are wanted: uncompressed, in C order, text as bytes. */
static inline bool numpy_is_in_place(const struct numpy_array *array)
{
    return array->offset >= 0 && !array->fortran_order && array->kind != 'U';
}

/* Writes the values that way to a file in $TMPDIR that has no name, and so goes when it is closed.
 * Unicode becomes UTF-8, padded with zeros to its old size. Close any descriptor but -1. */
rondo_status numpy_unpack(const char *path, const struct numpy_array *array, int *descriptor);

#endif
