/* How an array is stored, and so how its rows are best read. */
#ifndef DATA_HDF5_STORAGE_H
#define DATA_HDF5_STORAGE_H

#include "data/hdf5/catalog.h"
#include "data/hdf5/filters.h"
#include "data/image/convert.h"

#include <stdatomic.h>

struct values;

enum access {
    ACCESS_PLAIN,   /* rows lie one after another in a file: pread, with no HDF5 */
    ACCESS_CHUNKS,  /* HDF5 fetches the chunks, and the reading thread undoes their filters */
    ACCESS_LIBRARY, /* H5Dread does everything, under the lock */
};

/* What reading an array involves, through any virtual datasets. */
struct reach {
    int64_t sources;    /* of virtual datasets */
    int64_t chunk_rows; /* the most that one chunk spans along the first axis; 0 without chunks */
    int64_t modified;   /* the latest time of any other file that holds its values */
};

struct storage {
    enum access access;
    struct number_type number; /* of the rows that reading gives */
    int rank;
    int64_t dims[MAX_AXES];
    int64_t row_bytes;
    int64_t offset;          /* of ACCESS_PLAIN's first row */
    int64_t chunk[MAX_AXES]; /* zeros unless the array is chunked */
    int64_t chunk_bytes;     /* before filtering */
    struct pipeline pipeline;
    bool is_virtual;
    bool is_unpacked; /* a NumPy array that is read from a temporary copy */
    struct reach reach;
};

/* In an HDF5 scope. Fails unless all of the dataset was written and can be read, since HDF5 would
 * fill the gaps with zeros. `name` is FILE:/path, for messages, and `depth` counts the virtual
 * datasets that led here. Adds to *reach. */
rondo_status storage_check_readable(hid_t dataset, const char *name, int depth,
                                    struct reach *reach);

/* In an HDF5 scope. Opens and checks a listed array. The identifier is held. */
rondo_status storage_open(const struct catalog *catalog, const struct array *array, hid_t *dataset,
                          struct storage *storage);

/* The files that one data set may keep open: a share of this process's limit. */
int64_t storage_file_allowance(void);

/* Takes `amount` from an allowance that threads share, unless less is left. Returns what is left
 * then, or -1. */
static inline int64_t allowance_take(_Atomic int64_t *left, int64_t amount)
{
    int64_t before = *left;
    while (before >= amount && !atomic_compare_exchange_weak(left, &before, before - amount))
        continue;
    return before >= amount ? before - amount : -1;
}

static inline bool allowance_spend(_Atomic int64_t *left, int64_t amount)
{
    return allowance_take(left, amount) >= 0;
}

/* Decompressed chunks, which are kept until the allowance is spent. */
struct chunk_cache {
    _Atomic(uint8_t *) *slots; /* [storage_chunk_count] */
    _Atomic int64_t *bytes_left;
};

/* 0 unless the access is ACCESS_CHUNKS. */
int64_t storage_chunk_count(const struct storage *storage);

struct hyperslab storage_rows(const struct storage *storage, int64_t first, int64_t count);

/* Outside any HDF5 scope. Reads a box of an array whose access is not ACCESS_PLAIN, from only the
 * chunks that it touches. `cache` may be NULL. The message of a failure names no file. */
rondo_status storage_read_box(const struct storage *storage, struct values *values,
                              const struct hyperslab *box, const struct chunk_cache *cache,
                              struct chunk *scratch, uint8_t *out);

#endif
