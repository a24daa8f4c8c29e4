/* ReLU on its own: y = max(x, 0). */
#ifndef LAYERS_RELU_RELU_H
#define LAYERS_RELU_RELU_H

#include "layers/layer.h"

extern const struct layer_type relu_layer;

#endif
