/* The type conversion's definition and reference. */
#include "layers/convert/convert.h"

#include "layers/post_ops.h"

static bool to_fp32(const struct layer *layer)
{
    return ((const struct convert_config *)layer->config)->to_fp32;
}

static enum dtype input_type(const struct layer *layer)
{
    return to_fp32(layer) ? layer->activations : DTYPE_F32;
}

static rondo_status describe(struct layer *layer)
{
    layer->output = layer->inputs[0];
    layer->output.type = to_fp32(layer) ? DTYPE_F32 : layer->activations;
    return RONDO_OK;
}

static rondo_status reference_forward(const struct layer *layer, const struct layer_call *call)
{
    memcpy(call->output, call->inputs[0],
           (size_t)(call->batch * shape_sample_elements(layer->output)) * sizeof(double));
    return RONDO_OK;
}

static rondo_status reference_backward(const struct layer *layer, const struct layer_call *call)
{
    for (int64_t i = 0; i < call->batch * shape_sample_elements(layer->output); i++)
        reference_store_gradient(call, 0, i, ((const double *)call->output_gradient)[i]);
    return RONDO_OK;
}

const struct layer_type convert_layer = {
    .name = "convert",
    .kernels = "convert",
    .config_bytes = sizeof(struct convert_config),
    .input_type = input_type,
    .describe = describe,
    .reference_forward = reference_forward,
    .reference_backward = reference_backward,
};
