/* Arrays whose values say where they lie, so that a pixel can be traced through any transform. */
#ifndef TESTS_DATA_DENSE_GRIDS_H
#define TESTS_DATA_DENSE_GRIDS_H

#include "tests/data/arrays.h"
#include "tests/data/fixtures.h"

/* The sizes of an array, or a place in one. */
struct grid {
    int64_t n, d, h, w, c;
};

typedef double (*grid_values)(struct grid at);

/* Every axis must be shorter than 32, with at most 4 channels. */
double place_code(struct grid at);
struct grid place_of(double code);

double mask_at(struct grid at);  /* 0, 1 or 2 */
double field_at(struct grid at); /* never whole */

/* Element `index` of a row-major array with these axes, such as "ncw". */
struct grid grid_place(const char *axes, struct grid size, int64_t index);
int64_t grid_elements(const char *axes, struct grid size);

/* put_array, with the dims and values filled in. Without an axis n, it holds sample `size.n`. */
void put_grid(const char *file, struct test_array array, const char *axes, struct grid size,
              grid_values values);

/* /images as float32 places, and /labels as a mask or a field of one column. */
const char *write_pair(const char *name, const char *axes, struct grid size, rondo_task task);

/* One epoch of float pixels with dense targets. */
struct dense_epoch {
    int64_t samples, pixels, channels, columns; /* the last three are of a sample */
    float *inputs;
    union {
        float *fields;
        int32_t *masks;
    };
};

/* Asks for `batch` samples at a time, the last ones first. Free the epoch even after a failure. */
rondo_status try_dense(rondo_dataset *dataset, struct loader_options options, int64_t number,
                       int64_t batch, struct dense_epoch *epoch);
struct dense_epoch read_dense(rondo_dataset *dataset, struct loader_options options);
void dense_free(struct dense_epoch epoch);

#define IN_ORDER ((struct loader_options){.threads = 1})

#endif
