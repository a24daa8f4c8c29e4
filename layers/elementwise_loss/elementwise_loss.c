/* The element-wise losses' definition and reference. */
#include "layers/elementwise_loss/elementwise_loss.h"

#include "layers/post_ops.h"

static rondo_status describe(struct layer *layer)
{
    TRY(layer_check_inputs_alike(layer));
    *(enum elementwise_loss *)layer->config = layer->type - elementwise_loss_layers;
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
            losses[n] += loss_in_double(loss_of(layer), LOSS_VALUE, a[i], b[i], a[i] - b[i]) /
                         (double)length;
    }
    return RONDO_OK;
}

static rondo_status reference_backward(const struct layer *layer, const struct layer_call *call)
{
    const int64_t length = shape_sample_elements(layer->inputs[0]);
    const double *a = call->inputs[0], *b = call->inputs[1], *dy = call->output_gradient;
    for (int64_t i = 0; i < call->batch * length; i++) {
        for (int input = 0; input < 2; input++) {
            const double slope = loss_in_double(loss_of(layer), input, a[i], b[i], a[i] - b[i]);
            reference_store_gradient(call, input, i, slope / (double)length * dy[i / length]);
        }
    }
    return RONDO_OK;
}

#define LOSS_LAYER(loss, ...)                       \
    {.name = #loss,                                 \
     .kernels = "elementwise_loss",                 \
     .config_bytes = sizeof(enum elementwise_loss), \
     .describe = describe,                          \
     .reference_forward = reference_forward,        \
     .reference_backward = reference_backward},
const struct layer_type elementwise_loss_layers[] = {FOR_EACH_ELEMENTWISE_LOSS(LOSS_LAYER)};
