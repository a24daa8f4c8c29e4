/* The activations' definitions and references. */
#include "layers/activation/activation.h"

#include "layers/post_ops.h"

#include <math.h>

static rondo_status describe(struct layer *layer)
{
    const bool relu = layer->type->as_post_op == POST_OP_RELU;
    *(enum activation *)layer->config = relu                         ? ACTIVATION_RELU
                                        : layer->type == &silu_layer ? ACTIVATION_SILU
                                                                     : ACTIVATION_SIGMOID;
    layer->output = layer->inputs[0];
    layer->backward_reads_output = relu;
    layer->backward_reads_input[0] = !relu; /* a saturated output has lost the slope */
    layer->gradient_in_place[0] = true;
    return RONDO_OK;
}

static double sigmoid(double x)
{
    return 1 / (1 + exp(-x));
}

static double value(enum activation kind, double x)
{
    if (kind == ACTIVATION_RELU)
        return x < 0 ? 0 : x;
    return sigmoid(x) * (kind == ACTIVATION_SILU ? x : 1);
}

static double gradient(enum activation kind, double x, double dy)
{
    if (kind == ACTIVATION_RELU)
        return x <= 0 ? 0 : dy;
    const double slope = sigmoid(x) * sigmoid(-x);
    return dy * (kind == ACTIVATION_SILU ? sigmoid(x) + x * slope : slope);
}

static rondo_status reference_forward(const struct layer *layer, const struct layer_call *call)
{
    const double *x = call->inputs[0];
    double *y = call->output;
    for (int64_t i = 0; i < call->batch * shape_sample_elements(layer->output); i++)
        y[i] = value(activation_of(layer), x[i]);
    return RONDO_OK;
}

static rondo_status reference_backward(const struct layer *layer, const struct layer_call *call)
{
    const double *x = activation_operand(layer, call), *dy = call->output_gradient;
    for (int64_t i = 0; i < call->batch * shape_sample_elements(layer->output); i++)
        reference_store_gradient(call, 0, i, gradient(activation_of(layer), x[i], dy[i]));
    return RONDO_OK;
}

#define ACTIVATION_FIELDS                                                                   \
    .kernels = "activation", .config_bytes = sizeof(enum activation), .describe = describe, \
    .reference_forward = reference_forward, .reference_backward = reference_backward
const struct layer_type relu_layer = {"relu", ACTIVATION_FIELDS, .as_post_op = POST_OP_RELU};
const struct layer_type sigmoid_layer = {"sigmoid", ACTIVATION_FIELDS};
const struct layer_type silu_layer = {"silu", ACTIVATION_FIELDS};
