/* Each pixel's channels from the first input, then from the second. The two may be the same value,
 * and so share a gradient: backward stores the first input's gradient before the second's. */
#ifndef LAYERS_CONCATENATE_CONCATENATE_H
#define LAYERS_CONCATENATE_CONCATENATE_H

#include "layers/layer.h"

extern const struct layer_type concatenate_layer;

#endif
