/* Normalising sets of values within one sample, the same in training and inference. A set is a
 * group of channels over all pixels (group norm), one channel over all pixels (instance norm), or
 * all channels of one pixel (layer norm).
 *
 * With z = (x - mean) / deviation and g = weight dy, backward is
 * dx = (g - mean of g - z mean of g z) / deviation. */
#ifndef LAYERS_GROUP_NORM_GROUP_NORM_H
#define LAYERS_GROUP_NORM_GROUP_NORM_H

#include "layers/layer.h"

enum { GROUP_NORM_WEIGHT, GROUP_NORM_BIAS };

struct group_norm_config {
    int64_t groups; /* describe sets it for instance and layer norm */
    double epsilon;
    bool affine;    /* it has a weight and a bias for each channel */
    bool per_pixel; /* set by describe, for layer norm */
};

extern const struct layer_type group_norm_layer, instance_norm_layer, layer_norm_layer;

#endif
