/* Max and average pooling. Both take a rondo_window as their config.
 *
 * Max pooling ignores padding, and sends a tie's gradient to the first tap, as PyTorch does.
 * Average pooling counts padding as zeros. */
#ifndef LAYERS_POOL_POOL_H
#define LAYERS_POOL_POOL_H

#include "layers/layer.h"
#include "layers/window.h"

/* Kernels remember each maximum's tap in a byte. */
enum { MAX_POOL_MAX_TAPS = 256 };

extern const struct layer_type max_pool_layer;
extern const struct layer_type avg_pool_layer;
extern const struct layer_type global_avg_pool_layer; /* sets its own window, and takes volumes */

/* Whether a layer with its offers is to have norm_unpools. The CPU's pool keeps its backward. */
static inline bool norm_may_unpool(const struct layer *layer, const struct device *device)
{
    const struct norm_fusions fusions = layer->offered[0].fusions;
    return layer->type == &max_pool_layer && device->kind == RONDO_DEVICE_CUDA &&
           fusions.prologue && fusions.epilogue;
}

#endif
