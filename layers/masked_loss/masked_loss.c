/* The masked loss's definition and reference. */
#include "layers/masked_loss/masked_loss.h"

#include "layers/post_ops.h"

static rondo_status describe(struct layer *layer)
{
    const struct shape outputs = layer->inputs[0];
    if (shape_pixels(outputs, 1) != 1)
        return REFUSE("outputs must be 1x1 a target, not %s; end the network with a linear layer "
                      "or global pooling",
                      format_sample(outputs).text);
    layer->output = (struct shape){DTYPE_F32, outputs.n, 1, 1, 1, 1};
    layer_declare(layer, vector_parameter("tally", PARAMETER_ACCUMULATOR, ACCUMULATOR_COUNT, 0));
    layer->backward_reads_input[0] = layer->backward_reads_input[1] = true;
    return RONDO_OK;
}

static double reference_term(const struct layer *layer, const struct layer_call *call, int term,
                             int64_t i)
{
    const double x = ((const double *)call->inputs[0])[i];
    const double *target = (const double *)call->inputs[1] + 2 * i;
    return target[1] * loss_in_double(loss_of(layer), term, x, target[0], x - target[0]);
}

static rondo_status reference_forward(const struct layer *layer, const struct layer_call *call)
{
    const int64_t columns = layer->inputs[0].c;
    double *losses = call->output, *accumulator = call->gradients[0];
    for (int64_t n = 0; n < call->batch; n++) {
        losses[n] = 0;
        for (int64_t i = n * columns; i < (n + 1) * columns; i++)
            losses[n] += reference_term(layer, call, LOSS_VALUE, i);
        accumulator[ACCUMULATOR_LOSS] += losses[n];
    }
    return RONDO_OK;
}

static rondo_status reference_backward(const struct layer *layer, const struct layer_call *call)
{
    const int64_t columns = layer->inputs[0].c;
    const double *dy = call->output_gradient;
    for (int64_t i = 0; i < call->batch * columns; i++)
        reference_store_gradient(call, 0, i,
                                 dy[i / columns] * reference_term(layer, call, LOSS_BY_X, i));
    return RONDO_OK;
}

const struct layer_type masked_loss_layer = {
    .name = "masked_loss",
    .kernels = "masked_loss",
    .config_bytes = sizeof(enum elementwise_loss),
    .describe = describe,
    .reference_forward = reference_forward,
    .reference_backward = reference_backward,
};
