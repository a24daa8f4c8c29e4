/* ReLU's definition and reference. */
#include "layers/relu/relu.h"

#include "layers/post_ops.h"

static rondo_status describe(struct layer *layer)
{
    layer->output = layer->inputs[0];
    layer->backward_reads_output = true;
    layer->gradient_in_place[0] = true;
    return RONDO_OK;
}

static rondo_status reference_forward(const struct layer *layer, const struct layer_call *call)
{
    const double *x = call->inputs[0];
    double *y = call->output;
    for (int64_t i = 0; i < call->batch * shape_sample_elements(layer->output); i++)
        y[i] = x[i] < 0 ? 0 : x[i];
    return RONDO_OK;
}

static rondo_status reference_backward(const struct layer *layer, const struct layer_call *call)
{
    const double *y = call->output, *dy = call->output_gradient;
    for (int64_t i = 0; i < call->batch * shape_sample_elements(layer->output); i++)
        reference_store_gradient(call, 0, i, y[i] <= 0 ? 0 : dy[i]);
    return RONDO_OK;
}

const struct layer_type relu_layer = {
    .name = "relu",
    .kernels = "relu",
    .as_post_op = POST_OP_RELU,
    .describe = describe,
    .reference_forward = reference_forward,
    .reference_backward = reference_backward,
};
