/* The axes of a stored array, as a letter each: n for samples, d, h and w for space, and c for
 * channels. A signal's length is w. */
#ifndef DATA_AXES_H
#define DATA_AXES_H

#include "data/image/region.h"

enum { MAX_AXES = 6 };

struct axes_name {
    char letters[MAX_AXES + 2];
};

/* A box of an array of any rank, in elements. */
struct hyperslab {
    int rank;
    int64_t start[MAX_AXES], size[MAX_AXES];
};

/* As --layout spells it, "" for AUTO, and NULL past the last. */
const char *layout_word(rondo_layout layout);
struct axes_name layout_axes(rondo_layout layout);

struct axes_name axes_without(const char *axes, char letter);
int64_t axes_spatial_dims(const char *axes);

/* The size along an axis, or 1 if there is none. */
int64_t axes_size(const char *axes, const int64_t *dims, char letter);
struct region axes_region(const char *axes, const int64_t *dims);

/* `rows` samples from `row`, and of each the box and all its channels. */
struct hyperslab axes_select(const char *axes, int64_t row, int64_t rows, struct region box,
                             int64_t channels);

/* In elements, of a row-major array. */
struct steps {
    int64_t spatial[AXES], channel;
};
struct steps axes_steps(const char *axes, const int64_t *dims);

#endif
