/* Resizing signals, images and volumes, with their masks and fields. */
#ifndef DATA_IMAGE_RESAMPLE_H
#define DATA_IMAGE_RESAMPLE_H

#include "data/image/region.h"

/* Along each axis, pixel i of `to` covers the stored sample from origin + i * step on. */
struct resampling {
    struct region from; /* the stored pixels that are in memory */
    struct region to;
    double origin[AXES], step[AXES];
};

/* Whether `to` is a box of the stored pixels as they are. */
bool resampling_is_copy(const struct resampling *resampling);

/* The pixels of `stored` that the others are made from, to be its `from`. */
struct region resampling_footprint(const struct resampling *resampling, struct region stored);

/* One thread's memory. Starts zeroed. */
struct resampler {
    struct buffer filters, planes, weighted, resized;
};

enum interpolation {
    INTERPOLATE_LINEAR,  /* as in resize.h */
    INTERPOLATE_NEAREST, /* PyTorch's nearest-exact, which only moves bytes */
    INTERPOLATE_KNOWN,   /* linear among the floats that are not NaN; NaN where the nearest is */
};

rondo_status resample(struct resampler *resampler, const struct resampling *resampling,
                      enum interpolation interpolation, struct image from, struct image to);

void resampler_free(struct resampler *resampler);

#endif
