/* Dropout's definition and reference. */
#include "layers/dropout/dropout.h"

#include "layers/post_ops.h"

static rondo_status describe(struct layer *layer)
{
    const struct dropout_config *config = layer->config;
    const double probability = config->probability;
    if ((unsigned)config->unit > DROP_SAMPLES)
        return REFUSE("it drops elements, channels or samples, and %d is none", (int)config->unit);
    if (!(probability >= 0 && probability < 1))
        return REFUSE("its probability must be at least 0 and below 1, not %g", probability);
    layer->output = layer->inputs[0];
    layer->gradient_in_place[0] = true;
    layer->never_captured = layer->training;
    return RONDO_OK;
}

static rondo_status reference_forward(const struct layer *layer, const struct layer_call *call)
{
    const struct dropout_mask mask = dropout_mask_of(layer, call);
    const double *x = call->inputs[0];
    double *y = call->output;
    for (int64_t i = 0; i < call->batch * shape_sample_elements(layer->output); i++)
        y[i] = x[i] * dropout_factor(mask, i);
    return RONDO_OK;
}

static rondo_status reference_backward(const struct layer *layer, const struct layer_call *call)
{
    const struct dropout_mask mask = dropout_mask_of(layer, call);
    const double *dy = call->output_gradient;
    for (int64_t i = 0; i < call->batch * shape_sample_elements(layer->output); i++)
        reference_store_gradient(call, 0, i, dy[i] * dropout_factor(mask, i));
    return RONDO_OK;
}

const struct layer_type dropout_layer = {
    .name = "dropout",
    .kernels = "dropout",
    .config_bytes = sizeof(struct dropout_config),
    .describe = describe,
    .reference_forward = reference_forward,
    .reference_backward = reference_backward,
};
