/* Mean squared error's definition and reference. */
#include "layers/mse/mse.h"

#include "layers/post_ops.h"

#include <math.h>

static rondo_status describe(struct layer *layer)
{
    TRY(layer_check_inputs_alike(layer));
    layer->output = (struct shape){DTYPE_F32, layer->inputs[0].n, 1, 1, 1, 1};
    layer->backward_reads_input[0] = layer->backward_reads_input[1] = true;
    return RONDO_OK;
}

static rondo_status reference_forward(const struct layer *layer, const struct layer_call *call)
{
    const int64_t length = shape_sample_elements(layer->inputs[0]);
    const double *a = call->inputs[0], *b = call->inputs[1];
    double *losses = call->output;
    for (int64_t n = 0; n < call->batch; n++) {
        losses[n] = 0;
        for (int64_t i = n * length; i < (n + 1) * length; i++)
            losses[n] += pow(a[i] - b[i], 2) / (double)length;
    }
    return RONDO_OK;
}

static rondo_status reference_backward(const struct layer *layer, const struct layer_call *call)
{
    const int64_t length = shape_sample_elements(layer->inputs[0]);
    const double *a = call->inputs[0], *b = call->inputs[1], *dy = call->output_gradient;
    for (int64_t i = 0; i < call->batch * length; i++) {
        const double gradient = 2 * (a[i] - b[i]) / (double)length * dy[i / length];
        reference_store_gradient(call, 0, i, gradient);
        reference_store_gradient(call, 1, i, -gradient);
    }
    return RONDO_OK;
}

const struct layer_type mse_layer = {
    .name = "mse",
    .kernels = "mse",
    .describe = describe,
    .reference_forward = reference_forward,
    .reference_backward = reference_backward,
};
