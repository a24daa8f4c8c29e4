/* Max and average pooling.
 *
 * Max pooling ignores padding, and sends a tie's gradient to the first tap, as PyTorch does. */
#ifndef LAYERS_POOL_POOL_H
#define LAYERS_POOL_POOL_H

#include "layers/pool_config.h"

/* The positions [begin, end) along an axis of the input at which an average counts a tap. */
struct counted_range {
    int64_t begin, end;
};

static inline struct counted_range pool_counted_range(const struct layer *layer, int axis)
{
    const struct pool_config *config = (const struct pool_config *)layer->config;
    struct counted_range range = {0, shape_extent(layer->inputs[0], axis)};
    if (config->count_include_pad) {
        range.begin -= config->window.before[axis];
        range.end += config->window.after[axis];
    }
    return range;
}

/* Kernels remember each maximum's tap in a byte. */
enum { MAX_POOL_MAX_TAPS = 256 };

extern const struct layer_type max_pool_layer;
extern const struct layer_type avg_pool_layer;
extern const struct layer_type global_avg_pool_layer; /* sets its own window */

/* Whether a layer with its offers is to have norm_unpools. The CPU's pool keeps its backward. */
static inline bool norm_may_unpool(const struct layer *layer, const struct device *device)
{
    const struct norm_fusions fusions = layer->offered[0].fusions;
    return layer->type == &max_pool_layer && device->kind == RONDO_DEVICE_CUDA &&
           fusions.prologue && fusions.epilogue;
}

#endif
