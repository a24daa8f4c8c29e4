/* The sum of two values of one shape. They may be the same value, and so share a gradient: backward
 * stores the first input's gradient before the second's, element by element. */
#ifndef LAYERS_ADD_ADD_H
#define LAYERS_ADD_ADD_H

#include "layers/layer.h"

extern const struct layer_type add_layer;

#endif
