/* Concatenation's definition and reference. */
#include "layers/concatenate/concatenate.h"

#include "layers/post_ops.h"

static rondo_status describe(struct layer *layer)
{
    const struct shape first = layer->inputs[0];
    for (int i = 1; i < layer->input_count; i++) {
        if (!shape_same_extents(first, layer->inputs[i]))
            return REFUSE("its inputs differ in depth, height or width: %s and %s",
                          format_sample(first).text, format_sample(layer->inputs[i]).text);
    }
    layer->output = first;
    layer->output.c = concatenate_first(layer, layer->input_count);
    return RONDO_OK;
}

/* Where element `index` of an input lies in the output. */
static int64_t joined(const struct layer *layer, int input, int64_t index)
{
    const int64_t channels = layer->inputs[input].c;
    return index / channels * layer->output.c + concatenate_first(layer, input) + index % channels;
}

static rondo_status reference_forward(const struct layer *layer, const struct layer_call *call)
{
    double *y = call->output;
    for (int input = 0; input < layer->input_count; input++) {
        for (int64_t i = 0; i < call->batch * shape_sample_elements(layer->inputs[input]); i++)
            y[joined(layer, input, i)] = ((const double *)call->inputs[input])[i];
    }
    return RONDO_OK;
}

static rondo_status reference_backward(const struct layer *layer, const struct layer_call *call)
{
    const double *dy = call->output_gradient;
    for (int input = 0; input < layer->input_count; input++) {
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
