/* Layers with one learned number w for each channel, or one for all: a scale, a shift, and PReLU.
 */
#ifndef LAYERS_PER_CHANNEL_PER_CHANNEL_H
#define LAYERS_PER_CHANNEL_PER_CHANNEL_H

#include "layers/layer.h"
#include "util/numeric.h"

/* ROW(name, first value of w, y, dx, dw), in the manner of FOR_EACH_ACTIVATION. */
// clang-format off
#define FOR_EACH_PER_CHANNEL(ROW) \
    ROW(scale, 1, x * w, w * dy, x * dy) \
    ROW(shift, 0, x + w, dy, dy) \
    ROW(prelu, 0.25, WHERE(x > 0, x, w * x), WHERE(x > 0, dy, w * dy), WHERE(x > 0, REAL(0), x * dy))
// clang-format on

#define PER_CHANNEL_KIND(name, ...) PER_CHANNEL_##name,
enum per_channel { FOR_EACH_PER_CHANNEL(PER_CHANNEL_KIND) };

struct per_channel_config {
    bool shared;           /* all channels have the same w */
    enum per_channel kind; /* set by describe */
};

#define PER_CHANNEL_DECLARATION(name, ...) extern const struct layer_type name##_layer;
FOR_EACH_PER_CHANNEL(PER_CHANNEL_DECLARATION)

static inline struct per_channel_config per_channel_of(const struct layer *layer)
{
    return *(const struct per_channel_config *)layer->config;
}

/* Backward sums dw over bands of so many pixels, into fp32 [bands][channels] in the workspace. */
enum { PER_CHANNEL_BAND = 32 };

static inline int64_t per_channel_bands(const struct layer *layer, int64_t batch)
{
    return ceil_div(shape_pixels(layer->output, batch), PER_CHANNEL_BAND);
}

/* For every back end. */
static inline rondo_status per_channel_prepare(struct layer *layer)
{
    const int64_t floats = per_channel_bands(layer, layer->output.n) * layer->output.c;
    layer->workspace_bytes = layer->training ? floats * dtype_bytes(DTYPE_F32) : 0;
    return RONDO_OK;
}

#endif
