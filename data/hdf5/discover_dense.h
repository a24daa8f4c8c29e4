/* discover.h for signals, volumes, several variables and targets for each pixel. */
#ifndef DATA_HDF5_DISCOVER_DENSE_H
#define DATA_HDF5_DISCOVER_DENSE_H

#include "data/hdf5/discover.h"

#include <string.h>

struct dense_arrays {
    struct selection inputs, targets; /* the second is empty unless the task is dense */
    const struct catalog *targets_in;
    const struct array *sample_target; /* a few numbers that may be about the whole file */
};

static inline bool array_holds_floats(const struct array *array)
{
    return strstr(array->type, "float");
}

/* Sets the search's images to the first input. After a failure, `found` has the candidates. */
rondo_status discover_dense(struct search *search, struct dense_arrays *found);
void dense_arrays_free(struct dense_arrays *found);

/* The axes of the first input, and its size along them, which --shape may unfold from flat rows. */
rondo_status discover_axes(const struct search *search, const struct dense_arrays *found,
                           struct axes_name *axes, int64_t *dims);

/* Whether some reading of the images gives `array` a value for each pixel. */
bool covers_images(const struct search *search, const struct array *array);

/* Whether `array` has the samples and pixels of one with these axes, and if so, its own. */
bool axes_match(const char *axes, const int64_t *dims, const struct array *array,
                struct axes_name *own);

/* As --layout would say them. */
struct axes_name axes_flag(const char *axes);

#endif
