/* Each pixel's channels from each input in turn. Inputs may be the same value, and so share a
 * gradient: backward stores their gradients in order. An input that its producer wrote in place is
 * NULL, and so is its gradient. */
#ifndef LAYERS_CONCATENATE_CONCATENATE_H
#define LAYERS_CONCATENATE_CONCATENATE_H

#include "layers/layer.h"

extern const struct layer_type concatenate_layer;

/* The output's channel at which an input begins. */
static inline int64_t concatenate_first(const struct layer *layer, int input)
{
    int64_t first = 0;
    for (int i = 0; i < input; i++)
        first += layer->inputs[i].c;
    return first;
}

#endif
