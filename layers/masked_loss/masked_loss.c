/* The masked loss's definition and reference. */
#include "layers/masked_loss/masked_loss.h"

#include "layers/post_ops.h"

static rondo_status describe(struct layer *layer)
{
    TRY(weighted_loss_describe(layer));
    const int64_t columns = layer->inputs[0].c;
    layer_declare(layer, vector_parameter("target_mean", PARAMETER_CONSTANT, columns, 0));
    layer_declare(layer, vector_parameter("target_std", PARAMETER_CONSTANT, columns, 1));
    return RONDO_OK;
}

static double reference_term(const struct layer *layer, const struct layer_call *call, int term,
                             int64_t i)
{
    const int64_t k = i % layer->inputs[0].c;
    const double *x = call->inputs[0], *targets = call->inputs[1];
    const double *mean = call->parameters[MASKED_MEAN], *std = call->parameters[MASKED_STD];
    const double *weights = call->parameters[WEIGHTED_CLASS_WEIGHTS];
    return *(const double *)call->parameters[WEIGHTED_SCALE] *
           masked_term_double(*(const struct masked_loss_config *)layer->config, term, x[i],
                              (targets[i] - mean[k]) / std[k], weights[k]);
}

static rondo_status reference_forward(const struct layer *layer, const struct layer_call *call)
{
    const int64_t length = shape_sample_elements(layer->inputs[0]);
    double *losses = call->output, *accumulator = call->gradients[WEIGHTED_TALLY];
    for (int64_t n = 0; n < call->batch; n++) {
        losses[n] = 0;
        for (int64_t i = n * length; i < (n + 1) * length; i++)
            losses[n] += reference_term(layer, call, LOSS_VALUE, i);
        accumulator[ACCUMULATOR_LOSS] += losses[n];
    }
    return RONDO_OK;
}

static rondo_status reference_backward(const struct layer *layer, const struct layer_call *call)
{
    const int64_t length = shape_sample_elements(layer->inputs[0]);
    const double *dy = call->output_gradient;
    for (int64_t i = 0; i < call->batch * length; i++)
        reference_store_gradient(call, 0, i,
                                 dy[i / length] * reference_term(layer, call, LOSS_BY_X, i));
    return RONDO_OK;
}

const struct layer_type masked_loss_layer = {
    .name = "masked_loss",
    .kernels = "masked_loss",
    .config_bytes = sizeof(struct masked_loss_config),
    .describe = describe,
    .reference_forward = reference_forward,
    .reference_backward = reference_backward,
};
