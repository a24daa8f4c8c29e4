/* The sigmoid, y = 1 / (1 + exp(-x)), and SiLU, which is x times that. */
#ifndef LAYERS_SIGMOID_SIGMOID_H
#define LAYERS_SIGMOID_SIGMOID_H

#include "layers/layer.h"

extern const struct layer_type sigmoid_layer, silu_layer;

#endif
