/* The memory that group norm's kernels work in, on every back end. */
#ifndef LAYERS_GROUP_NORM_CALL_H
#define LAYERS_GROUP_NORM_CALL_H

#include "layers/group_norm/group_norm.h"
#include "util/numeric.h"

/* A call's operands, for kernels. A sample's pixels are summed in bands. */
struct group_norm_call {
    int64_t samples, pixels, channels, group_channels, band_pixels, bands;
    bool per_pixel, accumulate;
    float epsilon;
    const void *x, *dy;
    void *result;               /* y, or dx if it is wanted */
    const float *weight, *bias; /* NULL unless affine */
    /* The mean and 1 / deviation: [samples][2][channels], or per pixel [samples][pixels][2]. Saved
     * for backward; in inference they lie in the workspace. */
    float *stats;
    /* [2][samples][bands][channels]: forward's means and variances; backward's sums of dy z and dy.
     */
    float *partials;
    float *means; /* backward's [samples][2][channels], of g z and of g over each channel's group */
};

/* Floats in the workspace's parts, which lie in this order. */
struct group_norm_parts {
    int64_t partials, means, stats;
};

static inline struct group_norm_parts group_norm_parts_of(const struct layer *layer,
                                                          int64_t band_pixels)
{
    const struct shape in = layer->inputs[0];
    const int64_t pixels = shape_pixels(in, 1), pairs = 2 * in.n * in.c;
    const bool per_pixel = ((const struct group_norm_config *)layer->config)->per_pixel;
    const struct group_norm_parts parts = {pairs * ceil_div(pixels, band_pixels), pairs,
                                           per_pixel ? 2 * in.n * pixels : pairs};
    return parts;
}

static inline void group_norm_reserve(struct layer *layer, int64_t band_pixels)
{
    const struct group_norm_parts parts = group_norm_parts_of(layer, band_pixels);
    const int64_t each = sizeof(float);
    layer->saved_bytes = layer->training ? parts.stats * each : 0;
    layer->workspace_bytes =
        (parts.partials + parts.means + parts.stats) * each - layer->saved_bytes;
}

static inline struct group_norm_call
group_norm_call_of(const struct layer *layer, const struct layer_call *call, int64_t band_pixels)
{
    const struct group_norm_config *config = (const struct group_norm_config *)layer->config;
    const struct group_norm_parts parts = group_norm_parts_of(layer, band_pixels);
    struct group_norm_call on;
    on.samples = call->batch;
    on.pixels = shape_pixels(layer->output, 1);
    on.channels = layer->output.c;
    on.group_channels = on.channels / config->groups;
    on.band_pixels = band_pixels;
    on.bands = ceil_div(on.pixels, band_pixels);
    on.per_pixel = config->per_pixel;
    on.accumulate = call->accumulate[0];
    on.epsilon = (float)config->epsilon;
    on.x = call->inputs[0];
    on.dy = call->output_gradient;
    on.result = on.dy ? call->input_gradients[0] : call->output;
    on.weight = config->affine ? (const float *)call->parameters[GROUP_NORM_WEIGHT] : NULL;
    on.bias = config->affine ? (const float *)call->parameters[GROUP_NORM_BIAS] : NULL;
    on.partials = (float *)call->workspace;
    on.means = on.partials + parts.partials;
    on.stats = layer->training ? (float *)call->saved : on.means + parts.means;
    return on;
}

#endif
