/* A layer whose description and kernels are the caller's: rondo/layer.h on struct layer_type. */
#ifndef LAYERS_CUSTOM_CUSTOM_H
#define LAYERS_CUSTOM_CUSTOM_H

#include "layers/layer.h"

#include <rondo/layer.h>

enum { CUSTOM_NAME_BYTES = 32 };

/* What a describe said that no later one may change, since memory was laid out by it. */
struct custom_outline {
    int64_t output[3], elements[LAYER_MAX_PARAMETERS];
    char names[LAYER_MAX_PARAMETERS][CUSTOM_NAME_BYTES];
};

struct custom_config {
    rondo_layer_type type;
    struct custom_outline outline; /* all zeros before the first describe */
    _Alignas(max_align_t) unsigned char given[RONDO_LAYER_MAX_CONFIG_BYTES];
};

extern const struct layer_type custom_layer;

/* A shape as the public API gives it, with no data. */
rondo_tensor tensor_of_shape(struct shape shape);

#endif
