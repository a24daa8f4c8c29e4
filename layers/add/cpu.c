#include "core/parallel.h"
#include "core/simd.h"
#include "layers/add/add.h"

static rondo_status forward(const struct layer *layer, const struct layer_call *call)
{
    const int64_t count = call->batch * shape_sample_elements(layer->output);
    const float *a = call->inputs[0], *b = call->inputs[1];
    float *y = call->output;
    PARALLEL_FOR(layer->device->threads)
    for (int64_t i = 0; i < count; i += LANES) {
        const int64_t left = count - i;
        vec_store_part(y + i, left, vec_load_part(a + i, left) + vec_load_part(b + i, left));
    }
    return RONDO_OK;
}

static rondo_status backward(const struct layer *layer, const struct layer_call *call)
{
    const int64_t count = call->batch * shape_sample_elements(layer->output);
    const float *dy = call->output_gradient;
    PARALLEL_FOR(layer->device->threads)
    for (int64_t i = 0; i < count; i += LANES) {
        const vec gradient = vec_load_part(dy + i, count - i);
        for (int input = 0; input < 2; input++) {
            float *dx = call->input_gradients[input];
            if (dx)
                vec_put_part(dx + i, count - i, gradient, call->accumulate[input]);
        }
    }
    return RONDO_OK;
}

const struct layer_kernels PER_ISA(add_cpu) = {.forward = forward, .backward = backward};
