/* Padding, as PyTorch's pad. A border is at most one reflection or one period wide, so on each axis
 * an input has at most three copies: itself, and one in each border. */
#ifndef LAYERS_PAD_PAD_H
#define LAYERS_PAD_PAD_H

#include "layers/layer.h"
#include "layers/voxel.h"

#include <rondo/graph.h>

enum { PAD_COPIES = 3 };

struct pad_config {
    rondo_pad_mode mode;
    int before[3], after[3]; /* depth, height and width */
};

extern const struct layer_type pad_layer;

/* On one axis, the input that an output copies, or -1 for a zero. */
static inline HOST_AND_DEVICE int64_t pad_source(const struct pad_config *pad, struct shape in,
                                                 int axis, int64_t output)
{
    const int64_t size = shape_extent(in, axis), at = output - pad->before[axis];
    if (at >= 0 && at < size)
        return at;
    if (pad->mode == RONDO_PAD_REFLECT)
        return at < 0 ? -at : 2 * (size - 1) - at;
    if (pad->mode == RONDO_PAD_CIRCULAR)
        return at < 0 ? at + size : at - size;
    if (pad->mode == RONDO_PAD_REPLICATE)
        return at < 0 ? 0 : size - 1;
    return -1;
}

/* On one axis, the output that is an input's copy 0, 1 or 2, or -1 if it has no such copy. */
static inline HOST_AND_DEVICE int64_t pad_copy(const struct pad_config *pad, struct shape in,
                                               int axis, int64_t input, int copy)
{
    const int64_t size = shape_extent(in, axis), before = pad->before[axis];
    if (copy == 0 || pad->mode == RONDO_PAD_ZEROS)
        return copy == 0 ? before + input : -1;
    /* To replicate by 1 is to reflect about the edge pixel's outer side. */
    const int64_t outer = pad->mode == RONDO_PAD_REPLICATE;
    const bool reflect = pad->mode != RONDO_PAD_CIRCULAR;
    if (copy == 1) {
        const int64_t at = reflect ? -input - outer : input - size;
        return at < 0 && at >= -before ? before + at : -1;
    }
    const int64_t at = reflect ? 2 * (size - 1) - input + outer : input + size;
    return at >= size && at < size + pad->after[axis] ? before + at : -1;
}

/* The input's pixel that the output's pixel `at` copies, or -1 for a zero. */
static inline HOST_AND_DEVICE int64_t pad_source_pixel(const struct pad_config *pad,
                                                       struct shape in, struct voxel at)
{
    const int64_t z = pad_source(pad, in, 0, at.z), y = pad_source(pad, in, 1, at.y),
                  x = pad_source(pad, in, 2, at.x);
    return z < 0 || y < 0 || x < 0 ? -1 : pixel_index(in, at.n, z, y, x);
}

#endif
