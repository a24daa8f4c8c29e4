/* Concatenation's definition and reference. */
#include "layers/concatenate/concatenate.h"

#include "layers/post_ops.h"

static rondo_status describe(struct layer *layer)
{
    const struct shape a = layer->inputs[0], b = layer->inputs[1];
    if (!shape_same_extents(a, b))
        return REFUSE("its inputs differ in depth, height or width: %s and %s",
                      format_sample(a).text, format_sample(b).text);
    layer->output = a;
    layer->output.c += b.c;
    return RONDO_OK;
}

/* Where element `index` of an input lies in the output. */
static int64_t joined(const struct layer *layer, int input, int64_t index)
{
    const int64_t channels = layer->inputs[input].c;
    return index / channels * layer->output.c + input * layer->inputs[0].c + index % channels;
}

static rondo_status reference_forward(const struct layer *layer, const struct layer_call *call)
{
    double *y = call->output;
    for (int input = 0; input < 2; input++) {
        for (int64_t i = 0; i < call->batch * shape_sample_elements(layer->inputs[input]); i++)
            y[joined(layer, input, i)] = ((const double *)call->inputs[input])[i];
    }
    return RONDO_OK;
}

static rondo_status reference_backward(const struct layer *layer, const struct layer_call *call)
{
    const double *dy = call->output_gradient;
    for (int input = 0; input < 2; input++) {
        for (int64_t i = 0; i < call->batch * shape_sample_elements(layer->inputs[input]); i++)
            reference_store_gradient(call, input, i, dy[joined(layer, input, i)]);
    }
    return RONDO_OK;
}

const struct layer_type concatenate_layer = {
    .name = "concatenate",
    .kernels = "concatenate",
    .describe = describe,
    .reference_forward = reference_forward,
    .reference_backward = reference_backward,
};
