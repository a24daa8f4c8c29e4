/* Telling what a file is from its first bytes, whatever its name says. */
#ifndef DATA_SNIFF_H
#define DATA_SNIFF_H

#include "util/status.h"

enum file_kind {
    FILE_OTHER,
    FILE_HDF5,
    FILE_NPY,
    FILE_NPZ,
    FILE_GZIP,
    FILE_IDX,
    FILE_JPEG,
    FILE_PNG,
    FILE_TIFF,
    FILE_WEBP,
    FILE_BMP,
    FILE_RAW /* only in shards, so no file is sniffed as one */
};

static inline bool file_is_photo(enum file_kind kind)
{
    return kind >= FILE_JPEG;
}

static inline bool file_is_numpy(enum file_kind kind)
{
    return kind == FILE_NPY || kind == FILE_NPZ;
}

struct sniffed {
    enum file_kind kind;
    const char *words; /* what it is, to follow "it is"; NULL for bytes that mean nothing to us */
};

struct sniffed sniff_bytes(const uint8_t *bytes, int64_t count);

/* Fails if `path` is not a regular file that can be read. */
rondo_status sniff_file(const char *path, struct sniffed *found);

/* Fails with "<name> is not <wanted>: it is ...". */
rondo_status sniff_refuse(const char *name, const char *wanted, struct sniffed found);

#endif
