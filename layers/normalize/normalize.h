/* Turns pixels, uint8 or fp32, into activations: y = (x / range - mean[c]) / std[c], where the
 * range is 255 for uint8 and otherwise 1. It has no backward. */
#ifndef LAYERS_NORMALIZE_NORMALIZE_H
#define LAYERS_NORMALIZE_NORMALIZE_H

#include "layers/layer.h"

enum { NORMALIZE_MEAN, NORMALIZE_STD };

extern const struct layer_type normalize_layer;

#endif
