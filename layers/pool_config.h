/* A pooling layer's config, which a batch norm that does some of the pool's work reads too. */
#ifndef LAYERS_POOL_CONFIG_H
#define LAYERS_POOL_CONFIG_H

#include "layers/layer.h"
#include "layers/window.h"

struct pool_config {
    struct window window;
    bool ceil_mode;
    bool count_include_pad; /* an average counts padding as zeros, but never what lies past it */
};

static inline const struct window *pool_window_of(const struct layer *layer)
{
    return &((const struct pool_config *)layer->config)->window;
}

/* Whether its one output pixel is over all of the input. */
static inline bool pool_is_global(const struct layer *layer)
{
    return window_covers_all(pool_window_of(layer), layer->inputs[0]);
}

#endif
