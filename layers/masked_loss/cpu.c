/* A sample has few outputs, so plain loops serve. */
#include "core/simd.h"
#include "layers/masked_loss/masked_loss.h"

static rondo_status forward(const struct layer *layer, const struct layer_call *call)
{
    const int64_t columns = layer->inputs[0].c;
    const float *x = call->inputs[0];
    const struct weighted_target *targets = call->inputs[1];
    double total = 0;
    for (int64_t n = 0; n < call->batch; n++) {
        double sum = 0;
        for (int64_t i = n * columns; i < (n + 1) * columns; i++)
            sum += weighted_term(loss_of(layer), LOSS_VALUE, x[i], targets[i]);
        ((float *)call->output)[n] = (float)sum;
        total += sum;
    }
    ((float *)call->gradients[0])[ACCUMULATOR_LOSS] += (float)total;
    return RONDO_OK;
}

static rondo_status backward(const struct layer *layer, const struct layer_call *call)
{
    const int64_t columns = layer->inputs[0].c;
    const float *x = call->inputs[0], *dy = call->output_gradient;
    const struct weighted_target *targets = call->inputs[1];
    float *dx = call->input_gradients[0];
    for (int64_t i = 0; i < call->batch * columns; i++)
        dx[i] = (call->accumulate[0] ? dx[i] : 0) +
                dy[i / columns] * weighted_term(loss_of(layer), LOSS_BY_X, x[i], targets[i]);
    return RONDO_OK;
}

const struct layer_kernels PER_ISA(masked_loss_cpu) = {.forward = forward, .backward = backward};
