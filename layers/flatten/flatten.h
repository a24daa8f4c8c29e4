/* Turns [N,H,W,C] into [N,1,1,C*H*W], channel by channel, as PyTorch's flatten does. */
#ifndef LAYERS_FLATTEN_FLATTEN_H
#define LAYERS_FLATTEN_FLATTEN_H

#include "layers/layer.h"

extern const struct layer_type flatten_layer;

#endif
