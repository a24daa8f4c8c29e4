/* The sum or product of two values, either of which is repeated along its axes of size 1. They may
 * be the same value, so backward finishes the first input's gradient before the second's. */
#ifndef LAYERS_BROADCAST_BROADCAST_H
#define LAYERS_BROADCAST_BROADCAST_H

#include "layers/layer.h"
#include "layers/voxel.h"
#include "util/numeric.h"

#include <math.h>

extern const struct layer_type broadcast_add_layer, multiply_layer;

/* The config, which describe sets. */
static inline bool broadcast_multiplies(const struct layer *layer)
{
    return *(const bool *)layer->config;
}

/* In squeeze-and-excite, the input that has one factor for each channel of a sample; or else -1.
 * Backward then makes one pass for both gradients. */
static inline int broadcast_gate(const struct layer *layer)
{
    const struct shape a = layer->inputs[0], b = layer->inputs[1];
    const bool gates = broadcast_multiplies(layer) && a.c == b.c &&
                       (shape_pixels(a, 1) == 1) != (shape_pixels(b, 1) == 1);
    return gates ? shape_pixels(b, 1) == 1 : -1;
}

/* The pixel of an input that the output's `pixel` reads. */
static inline HOST_AND_DEVICE int64_t broadcast_source(struct shape in, struct shape out,
                                                       int64_t pixel)
{
    if (in.d == out.d && in.h == out.h && in.w == out.w)
        return pixel;
    if (in.d * in.h * in.w == 1)
        return pixel / (out.d * out.h * out.w);
    const struct voxel at = voxel_at(out, pixel);
    return pixel_index(in, at.n, in.d > 1 ? at.z : 0, in.h > 1 ? at.y : 0, in.w > 1 ? at.x : 0);
}

/* An input's gradient is a sum over the `copies` of each pixel, taken in bands. Several bands leave
 * fp32 [bands][the input's elements] in the workspace, for a second pass to add. */
struct broadcast_sum {
    struct shape in, other, out;
    struct shape repeats; /* out's extents over in's */
    int64_t copies, band_copies, bands;
};

static inline struct broadcast_sum broadcast_sum_for(const struct layer *layer, int input)
{
    enum { LEAST_BAND = 32 };
    const struct shape in = layer->inputs[input], out = layer->output;
    const struct shape repeats = {in.type, 1, out.d / in.d, out.h / in.h, out.w / in.w, 1};
    const int64_t copies = shape_pixels(repeats, 1);
    /* The square root makes both passes' sums equally long. */
    const int64_t band = max64(LEAST_BAND, (int64_t)sqrt((double)copies));
    const struct broadcast_sum sum = {in,   layer->inputs[1 - input], out, repeats, copies,
                                      band, ceil_div(copies, band)};
    return sum;
}

/* The output's pixel that is copy number `copy` of the input's `pixel`. */
static inline HOST_AND_DEVICE int64_t broadcast_copy(const struct broadcast_sum *sum, int64_t pixel,
                                                     int64_t copy)
{
    if (sum->copies == 1 || sum->in.d * sum->in.h * sum->in.w == 1)
        return pixel * sum->copies + copy;
    const struct voxel at = voxel_at(sum->in, pixel), by = voxel_at(sum->repeats, copy);
    return pixel_index(sum->out, at.n, at.z + by.z, at.y + by.y, at.x + by.x);
}

/* For every back end. */
static inline rondo_status broadcast_prepare(struct layer *layer)
{
    layer->workspace_bytes = 0;
    for (int i = 0; i < 2; i++) {
        const struct broadcast_sum sum = broadcast_sum_for(layer, i);
        const int64_t partials = sum.bands * sum.in.n * shape_sample_elements(sum.in);
        if (layer->needs_gradient[i] && sum.bands > 1)
            layer->workspace_bytes =
                max64(layer->workspace_bytes, partials * dtype_bytes(DTYPE_F32));
    }
    return RONDO_OK;
}

#endif
