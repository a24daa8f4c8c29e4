/* H5Dread, except that rondo follows a virtual dataset's mappings itself. HDF5 gives zeros, without
 * a word, for any source that it fails to open: one that is missing, one past the limit on open
 * files, or one that it cannot lock, which 1.10 tries whatever the virtual file was opened with.
 * Everything here is for use in an HDF5 scope, and `name` is FILE:/path, for messages. */
#ifndef DATA_HDF5_VIRTUAL_H
#define DATA_HDF5_VIRTUAL_H

#include "data/hdf5/storage.h"

/* A dataset, virtual or not, that stays open beyond the scope. */
struct values {
    hid_t dataset;
    char *name;
    struct numpy_values *numpy; /* of a NumPy file */
    bool is_virtual;
    struct mapping *mappings;
    int64_t mapping_count, open_sources;
    int64_t latest; /* if not 0, reading fails once a source has a later time of modification */
};

/* Close the result even after a failure. */
rondo_status values_open(hid_t dataset, const char *name, struct values **result);
void values_close(struct values *values); /* accepts NULL */

/* Reads a box of the dataset, as `type`, into dense memory. */
rondo_status values_read(struct values *values, hid_t type, const hsize_t *start,
                         const hsize_t *extent, void *out);

/* The same for one read alone. A NULL `start` means all of the dataset. */
rondo_status values_read_once(hid_t dataset, const char *name, hid_t type, const hsize_t *start,
                              const hsize_t *extent, void *out);

/* Fails if the file that holds the dataset was modified after `values->latest`. */
rondo_status values_check_unchanged(const struct values *values);

/* storage_check_readable for a virtual dataset. */
rondo_status virtual_check_sources(hid_t dataset, const char *name, int depth, struct reach *reach);

/* How many of its sources a virtual dataset keeps open; the rest are opened for each read. */
int64_t virtual_open_sources(void);

#endif
