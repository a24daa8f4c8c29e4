/* Undoing the common HDF5 filters without HDF5, so that threads do it side by side. */
#ifndef DATA_HDF5_FILTERS_H
#define DATA_HDF5_FILTERS_H

#include "data/hdf5/h5.h"
#include "data/io.h"

enum { MAX_FILTERS = 8, FILTER_LZF = 32000 };

/* A dataset's filters, in the order in which they were applied. */
struct pipeline {
    int count;
    int ids[MAX_FILTERS];
};

/* In an HDF5 scope. Lends HDF5 rondo's LZF decoder, unless it has one. */
void filters_register(void);

/* In an HDF5 scope. Fails, naming the filter and its package, if one cannot be undone here. */
rondo_status pipeline_read(hid_t creation, const char *name, struct pipeline *pipeline);

/* Whether pipeline_undo knows every filter. */
bool pipeline_is_direct(const struct pipeline *pipeline);

const char *filter_name(int id);

/* A chunk on its way through the filters: `bytes` bytes of `data`. */
struct chunk {
    struct buffer data, spare;
    int64_t bytes;
};

/* Turns a chunk as stored into its `whole_bytes` bytes of elements. Bit i of `skipped` says that
 * filter i was not applied. The message of a failure names no file. */
rondo_status pipeline_undo(const struct pipeline *pipeline, uint32_t skipped, int element_bytes,
                           int64_t whole_bytes, struct chunk *chunk);

#endif
