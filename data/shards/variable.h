/* An array that is read a box at a time: some channels of the inputs, or dense targets. */
#ifndef DATA_SHARDS_VARIABLE_H
#define DATA_SHARDS_VARIABLE_H

#include "data/hdf5/cf.h"
#include "data/hdf5/storage.h"

#include <string.h>

struct variable {
    struct storage storage;
    bool applies_cf;
    struct cf cf;        /* zeros unless it does */
    struct stamp stamp;  /* of `file`, when it was examined */
    bool examined_here;  /* by this rank, so the file that it reads is no copy */
    bool self_contained; /* a copy of `file` holds all its values */
    struct axes_name axes;
    int64_t dims[MAX_AXES]; /* along `axes`: the storage's own, unless that has flat rows */
    int64_t lead;           /* the row of sample 0 */
    char *file;             /* to open: perhaps a linked file, or a staged copy */
    char *path;
};

static inline bool variable_has_rows(const struct variable *variable)
{
    return variable->axes.letters[0] == 'n';
}

static inline int64_t variable_channels(const struct variable *variable)
{
    return axes_size(variable->axes.letters, variable->dims, 'c');
}

static inline struct number_type variable_number(const struct variable *variable)
{
    struct number_type number = variable->storage.number;
    number.kind = variable->cf.is_unsigned ? NUMBER_UNSIGNED : number.kind;
    return number;
}

/* In an HDF5 scope. Fills all but the axes and the lead. Free the variable even after a failure. */
rondo_status variable_open(const struct catalog *catalog, const struct array *array,
                           bool applies_cf, struct variable *variable);

/* The part of that which finds the file, once the storage is known. */
rondo_status variable_locate(const struct catalog *catalog, const struct array *array,
                             hid_t dataset, struct variable *variable);

/* Outside a scope. Opens the array in another sample's file that stands for `first`. */
rondo_status variable_open_like(const struct variable *first, const char *file,
                                struct variable *variable);

void variable_free(struct variable *variable);

#endif
