/* Add's definition and reference. */
#include "layers/add/add.h"

#include "layers/post_ops.h"

static rondo_status describe(struct layer *layer)
{
    TRY(layer_check_inputs_alike(layer));
    layer->output = layer->inputs[0];
    return RONDO_OK;
}

static rondo_status reference_forward(const struct layer *layer, const struct layer_call *call)
{
    const double *a = call->inputs[0], *b = call->inputs[1];
    double *y = call->output;
    for (int64_t i = 0; i < call->batch * shape_sample_elements(layer->output); i++)
        y[i] = a[i] + b[i];
    return RONDO_OK;
}

static rondo_status reference_backward(const struct layer *layer, const struct layer_call *call)
{
    const double *dy = call->output_gradient;
    for (int64_t i = 0; i < call->batch * shape_sample_elements(layer->output); i++) {
        reference_store_gradient(call, 0, i, dy[i]);
        reference_store_gradient(call, 1, i, dy[i]);
    }
    return RONDO_OK;
}

const struct layer_type add_layer = {
    .name = "add",
    .kernels = "add",
    .as_post_op = POST_OP_ADD,
    .describe = describe,
    .reference_forward = reference_forward,
    .reference_backward = reference_backward,
};
