/* Layers that only move a sample's numbers. A slice keeps evenly spaced places on each axis. A
 * permutation cuts the sample into any axes and reorders them, as a channel or pixel shuffle does.
 * To the kernels, both are one strided copy. */
#ifndef LAYERS_REARRANGE_REARRANGE_H
#define LAYERS_REARRANGE_REARRANGE_H

#include "core/random.h"
#include "layers/layer.h"

enum { SLICE_AXES = 4, PERMUTE_AXES = 8 };

/* Each array is {depth, height, width, channels}. */
struct slice_config {
    int64_t begin[SLICE_AXES], step[SLICE_AXES], count[SLICE_AXES];
};

/* As x.reshape(sizes).permute(order).reshape(output), on a sample that is channels last. */
struct permute_config {
    int64_t axes;
    int64_t sizes[PERMUTE_AXES], order[PERMUTE_AXES];
    int64_t output[SLICE_AXES];
};

extern const struct layer_type slice_layer, permute_layer;

/* Where the output's elements lie in a sample of the input. It has at least one axis, and no two
 * that could be one. */
struct strided {
    int axes;
    int64_t sizes[PERMUTE_AXES], strides[PERMUTE_AXES];
    int64_t offset, input_elements;
};

/* The config of both layers. */
struct rearrange_config {
    struct strided source; /* set by describe */
    union {
        struct slice_config slice;
        struct permute_config permute;
    };
};

static inline const struct strided *strided_of(const struct layer *layer)
{
    return &((const struct rearrange_config *)layer->config)->source;
}

/* The input's element at which `index` begins, if that counts the batch and the first `axes`. */
static inline HOST_AND_DEVICE int64_t strided_source(const struct strided *source, int axes,
                                                     int64_t index)
{
    int64_t at = source->offset;
    for (int axis = axes - 1; axis >= 0; index /= source->sizes[axis], axis--)
        at += index % source->sizes[axis] * source->strides[axis];
    return at + index * source->input_elements;
}

/* Whether backward must first clear the gradient, since it writes only a part of it. */
static inline bool rearrange_clears(const struct layer *layer, const struct layer_call *call)
{
    return !call->accumulate[0] &&
           shape_sample_elements(layer->output) < shape_sample_elements(layer->inputs[0]);
}

#endif
