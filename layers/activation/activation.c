/* The activations' definitions and references. */
#include "layers/activation/activation.h"

#include "layers/post_ops.h"
#include "util/numeric.h"

#include <math.h>

static rondo_status describe(struct layer *layer)
{
    static const struct layer_type *const types[] = {[ACTIVATION_RELU] = &relu_layer,
                                                     [ACTIVATION_SIGMOID] = &sigmoid_layer,
                                                     [ACTIVATION_SILU] = &silu_layer};
    int kind = 0;
    while (types[kind] != layer->type) {
        if (++kind == COUNT_OF(types))
            return REFUSE("%s is not listed as an activation", layer->type->name);
    }
    *(enum activation *)layer->config = (enum activation)kind;
    const bool relu = kind == ACTIVATION_RELU;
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
    return kind == ACTIVATION_RELU      ? (x < 0 ? 0 : x)
           : kind == ACTIVATION_SIGMOID ? sigmoid(x)
           : kind == ACTIVATION_SILU    ? sigmoid(x) * x
                                        : NAN;
}

static double gradient(enum activation kind, double x, double dy)
{
    const double slope = sigmoid(x) * sigmoid(-x);
    return kind == ACTIVATION_RELU      ? (x <= 0 ? 0 : dy)
           : kind == ACTIVATION_SIGMOID ? dy * slope
           : kind == ACTIVATION_SILU    ? dy * (sigmoid(x) + x * slope)
                                        : NAN;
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
