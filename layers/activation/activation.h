/* ReLU, y = max(x, 0); the sigmoid, y = 1 / (1 + exp(-x)); and SiLU, which is x times that. */
#ifndef LAYERS_ACTIVATION_ACTIVATION_H
#define LAYERS_ACTIVATION_ACTIVATION_H

#include "layers/layer.h"

/* The config, which describe sets. */
enum activation { ACTIVATION_RELU, ACTIVATION_SIGMOID, ACTIVATION_SILU };

extern const struct layer_type relu_layer, sigmoid_layer, silu_layer;

static inline enum activation activation_of(const struct layer *layer)
{
    return *(const enum activation *)layer->config;
}

/* What backward takes the slope from. */
static inline const void *activation_operand(const struct layer *layer,
                                             const struct layer_call *call)
{
    return layer->backward_reads_output ? call->output : call->inputs[0];
}

#endif
