/* Flatten's definition and reference. */
#include "layers/flatten/flatten.h"

#include "layers/post_ops.h"

static rondo_status describe(struct layer *layer)
{
    const struct shape in = layer->inputs[0];
    layer->output = (struct shape){in.type, in.n, 1, 1, 1, shape_sample_elements(in)};
    return RONDO_OK;
}

/* Where element `index` of the input lies in the output. */
static int64_t flattened(struct shape in, int64_t index)
{
    const int64_t within = index % shape_sample_elements(in);
    return index - within + within % in.c * shape_pixels(in, 1) + within / in.c;
}

static rondo_status reference_forward(const struct layer *layer, const struct layer_call *call)
{
    const double *x = call->inputs[0];
    double *y = call->output;
    for (int64_t i = 0; i < call->batch * layer->output.c; i++)
        y[flattened(layer->inputs[0], i)] = x[i];
    return RONDO_OK;
}

static rondo_status reference_backward(const struct layer *layer, const struct layer_call *call)
{
    const double *dy = call->output_gradient;
    for (int64_t i = 0; i < call->batch * layer->output.c; i++)
        reference_store_gradient(call, 0, i, dy[flattened(layer->inputs[0], i)]);
    return RONDO_OK;
}

const struct layer_type flatten_layer = {
    .name = "flatten",
    .kernels = "flatten",
    .describe = describe,
    .reference_forward = reference_forward,
    .reference_backward = reference_backward,
};
