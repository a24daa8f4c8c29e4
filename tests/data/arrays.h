/* Writes other people's HDF5 files: any array, of any type, in any storage. */
#ifndef TESTS_DATA_ARRAYS_H
#define TESTS_DATA_ARRAYS_H

#include "data/hdf5/h5.h"

enum {
    GZIP = 1 << 0,
    SHUFFLE = 1 << 1,
    CHECKSUM = 1 << 2,
    LZF = 1 << 3,          /* by itself, and with chunks of whole rows */
    SCALE_OFFSET = 1 << 4, /* one that only HDF5 can undo */
    BLOSC = 1 << 5,        /* named, though not applied */
    MATLAB = 1 << 6,       /* the attribute, and a user block if the file is new */
    COMPACT = 1 << 7,
    UNWRITTEN = 1 << 8,
    HALF_WRITTEN = 1 << 9,
    NETCDF_FILL = 1 << 10, /* HDF5's fill value is netCDF's for floats */
};

struct test_array {
    const char *path;
    const char *type; /* as NumPy spells it: "u1", "<i2", ">f8"; also "bool" and "bf16" */
    int64_t dims[6];  /* ended by 0 */
    int64_t chunk[6];
    unsigned traits;
    const double *values; /* NULL: 0, 1, 2, 0, 1, 2 and so on */
};

/* Adds the array to a file, which is created if it is missing. */
void put_array(const char *file, struct test_array array);
void put_texts(const char *file, const char *path, int64_t count, const char *const *texts);
/* Each value occurs once, and is a member of the type. */
void put_enum(const char *file, const char *path, int64_t count, const int16_t *values,
              const char *const *names);
void put_external_link(const char *file, const char *path, const char *target_file,
                       const char *target);
void put_soft_link(const char *file, const char *path, const char *target);
void put_attribute(const char *file, const char *path, const char *name, int64_t value);
void put_numbers_attribute(const char *file, const char *path, const char *name, const char *type,
                           int64_t count, const double *values);
void put_text_attribute(const char *file, const char *path, const char *name, const char *text);

/* A virtual array whose first rows come, `rows` at a time, from /part in each source. `sources`
 * ends in NULL. */
void put_virtual(const char *file, struct test_array array, int64_t rows,
                 const char *const *sources);

#endif
