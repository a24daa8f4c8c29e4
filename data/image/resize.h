/* Antialiased bilinear resizing: a triangle filter that widens as the image shrinks, as in Pillow
 * and torchvision. */
#ifndef DATA_IMAGE_RESIZE_H
#define DATA_IMAGE_RESIZE_H

#include "data/image/image.h"
#include "data/io.h"

/* The whole pixels that resizing `box` of an image of shape `from` to `to` reads. */
struct box resize_footprint(struct image_shape from, struct box box, struct image_shape to);

/* Along one axis, output i is the sum over t < taps of weights[i][t] * input[first[i] + t]. */
struct filter {
    int64_t taps;
    int32_t *first;
    float *weights;
};

struct resizing {
    struct filter down, across; /* the second counts columns from `left` */
    int64_t left, span;         /* the input columns that are read */
    float *blended;             /* [span, C] */
    float *resized;             /* [W, C] */
};

/* Its arrays are in `scratch`. */
rondo_status resize_plan(struct image_shape from, struct box box, struct image_shape to,
                         struct buffer *scratch, struct resizing *resizing);

/* The filters lie together from down.first: both `first`, and then both `weights`. */
static inline int64_t resize_filter_bytes(const struct resizing *resizing)
{
    return (const char *)resizing->blended - (const char *)resizing->down.first;
}

/* Fills `to` with `box` of `from`. Both have the same channels and type. */
rondo_status resize_image(struct image from, struct box box, struct image to,
                          struct buffer *scratch);

#endif
