/* Changes a value's type between fp32 and that of the activations. */
#ifndef LAYERS_CONVERT_CONVERT_H
#define LAYERS_CONVERT_CONVERT_H

#include "layers/layer.h"

struct convert_config {
    bool to_fp32;
};

extern const struct layer_type convert_layer;

#endif
