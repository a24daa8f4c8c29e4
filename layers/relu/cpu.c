#include "core/parallel.h"
#include "core/simd.h"
#include "layers/relu/relu.h"

static rondo_status forward(const struct layer *layer, const struct layer_call *call)
{
    const int64_t count = call->batch * shape_sample_elements(layer->output);
    const float *x = call->inputs[0];
    float *y = call->output;
    PARALLEL_FOR(layer->device->threads)
    for (int64_t i = 0; i < count; i += LANES)
        vec_store_part(y + i, count - i, vec_relu(vec_load_part(x + i, count - i)));
    return RONDO_OK;
}

static rondo_status backward(const struct layer *layer, const struct layer_call *call)
{
    const int64_t count = call->batch * shape_sample_elements(layer->output);
    const float *y = call->output, *dy = call->output_gradient;
    float *dx = call->input_gradients[0];
    PARALLEL_FOR(layer->device->threads)
    for (int64_t i = 0; i < count; i += LANES) {
        const int64_t left = count - i;
        const vec passed =
            vec_zero_where(vec_load_part(y + i, left) <= 0, vec_load_part(dy + i, left));
        vec_put_part(dx + i, left, passed, call->accumulate[0]);
    }
    return RONDO_OK;
}

const struct layer_kernels PER_ISA(relu_cpu) = {.forward = forward, .backward = backward};
