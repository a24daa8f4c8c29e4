/* The input conversion's definition and reference. */
#include "layers/normalize/normalize.h"

static rondo_status describe(struct layer *layer)
{
    layer->output = layer->inputs[0];
    layer->output.type = layer->activations;
    layer_declare(layer, vector_parameter("mean", PARAMETER_CONSTANT, layer->output.c, 0));
    layer_declare(layer, vector_parameter("std", PARAMETER_CONSTANT, layer->output.c, 1));
    return RONDO_OK;
}

static rondo_status reference_forward(const struct layer *layer, const struct layer_call *call)
{
    const double *mean = call->parameters[NORMALIZE_MEAN], *std = call->parameters[NORMALIZE_STD];
    double *y = call->output;
    for (int64_t i = 0; i < call->batch * shape_sample_elements(layer->output); i++) {
        const int64_t c = i % layer->output.c;
        const double x = layer->inputs[0].type == DTYPE_U8
                             ? ((const uint8_t *)call->inputs[0])[i] / 255.0
                             : ((const double *)call->inputs[0])[i];
        y[i] = (x - mean[c]) / std[c];
    }
    return RONDO_OK;
}

const struct layer_type normalize_layer = {
    .name = "normalize",
    .kernels = "normalize",
    .describe = describe,
    .reference_forward = reference_forward,
};
