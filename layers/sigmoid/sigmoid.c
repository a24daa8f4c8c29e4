/* The definitions and references of the sigmoid and SiLU. */
#include "layers/sigmoid/sigmoid.h"

#include "layers/post_ops.h"

#include <math.h>

static rondo_status describe(struct layer *layer)
{
    layer->output = layer->inputs[0];
    layer->backward_reads_input[0] = true; /* a saturated output has lost the slope */
    layer->gradient_in_place[0] = true;
    return RONDO_OK;
}

static double sigmoid(double x)
{
    return 1 / (1 + exp(-x));
}

static rondo_status reference_forward(const struct layer *layer, const struct layer_call *call)
{
    const double *x = call->inputs[0];
    double *y = call->output;
    for (int64_t i = 0; i < call->batch * shape_sample_elements(layer->output); i++)
        y[i] = sigmoid(x[i]) * (layer->type == &silu_layer ? x[i] : 1);
    return RONDO_OK;
}

static rondo_status reference_backward(const struct layer *layer, const struct layer_call *call)
{
    const double *x = call->inputs[0], *dy = call->output_gradient;
    for (int64_t i = 0; i < call->batch * shape_sample_elements(layer->output); i++) {
        const double slope = sigmoid(x[i]) * sigmoid(-x[i]);
        reference_store_gradient(
            call, 0, i,
            dy[i] * (layer->type == &silu_layer ? sigmoid(x[i]) + x[i] * slope : slope));
    }
    return RONDO_OK;
}

const struct layer_type sigmoid_layer = {
    .name = "sigmoid",
    .kernels = "sigmoid",
    .describe = describe,
    .reference_forward = reference_forward,
    .reference_backward = reference_backward,
};

const struct layer_type silu_layer = {
    .name = "silu",
    .kernels = "silu",
    .describe = describe,
    .reference_forward = reference_forward,
    .reference_backward = reference_backward,
};
