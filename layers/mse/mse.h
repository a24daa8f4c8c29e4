/* Mean squared error: two values of one shape give each sample's mean of (a - b)^2, as fp32
 * [N,1,1,1]. Backward stores the first input's gradient before the second's, element by element. */
#ifndef LAYERS_MSE_MSE_H
#define LAYERS_MSE_MSE_H

#include "layers/layer.h"

extern const struct layer_type mse_layer;

#endif
