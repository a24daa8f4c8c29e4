/* Softmax cross-entropy's definition and reference. */
#include "layers/cross_entropy/cross_entropy.h"

#include "layers/post_ops.h"

#include <math.h>

static rondo_status describe(struct layer *layer)
{
    const struct shape logits = layer->inputs[0];
    if (shape_pixels(logits, 1) != 1)
        return REFUSE("logits must be 1x1 a class, not %s; end the network with a linear layer or "
                      "global pooling",
                      format_sample(logits).text);
    layer->output = (struct shape){DTYPE_F32, logits.n, 1, 1, 1, 1};
    layer_declare(layer, vector_parameter("tally", PARAMETER_ACCUMULATOR, ACCUMULATOR_COUNT, 0));
    layer->backward_reads_input[0] = layer->backward_reads_input[1] = true;
    return RONDO_OK;
}

static double log_sum_exp(const double *logits, int64_t classes)
{
    double largest = logits[0], sum = 0;
    for (int64_t k = 0; k < classes; k++)
        largest = fmax(largest, logits[k]);
    for (int64_t k = 0; k < classes; k++)
        sum += exp(logits[k] - largest);
    return largest + log(sum);
}

static struct target reference_target(const struct layer *layer, const struct layer_call *call,
                                      int64_t n)
{
    return target_of(*(const struct cross_entropy_config *)layer->config, call->inputs[1], n,
                     layer->inputs[0].c);
}

static rondo_status reference_forward(const struct layer *layer, const struct layer_call *call)
{
    const int64_t classes = layer->inputs[0].c;
    double *losses = call->output, *accumulator = call->gradients[0];
    for (int64_t n = 0; n < call->batch; n++) {
        const double *logits = (const double *)call->inputs[0] + n * classes;
        const struct target target = reference_target(layer, call, n);
        const double total = log_sum_exp(logits, classes);
        losses[n] = 0;
        for (int64_t k = 0; k < classes; k++)
            losses[n] += target_at(target, k) == 0 ? 0 : target_at(target, k) * (total - logits[k]);
        losses[n] *= target.scale;
        accumulator[ACCUMULATOR_LOSS] += losses[n];
    }
    return RONDO_OK;
}

static rondo_status reference_backward(const struct layer *layer, const struct layer_call *call)
{
    const int64_t classes = layer->inputs[0].c;
    const double *dy = call->output_gradient;
    for (int64_t n = 0; n < call->batch; n++) {
        const double *logits = (const double *)call->inputs[0] + n * classes;
        const struct target target = reference_target(layer, call, n);
        const double total = log_sum_exp(logits, classes);
        for (int64_t k = 0; k < classes; k++)
            reference_store_gradient(call, 0, n * classes + k,
                                     dy[n] * target.scale *
                                         (exp(logits[k] - total) - target_at(target, k)));
    }
    return RONDO_OK;
}

const struct layer_type cross_entropy_layer = {
    .name = "cross_entropy",
    .kernels = "cross_entropy",
    .config_bytes = sizeof(struct cross_entropy_config),
    .describe = describe,
    .reference_forward = reference_forward,
    .reference_backward = reference_backward,
};
