#include "core/parallel.h"
#include "core/simd.h"
#include "layers/mse/mse.h"

static rondo_status forward(const struct layer *layer, const struct layer_call *call)
{
    const int64_t length = shape_sample_elements(layer->inputs[0]);
    const float *a = call->inputs[0], *b = call->inputs[1];
    float *losses = call->output;
    PARALLEL_FOR(layer->device->threads)
    for (int64_t n = 0; n < call->batch; n++) {
        double sum = 0;
#pragma omp simd reduction(+ : sum)
        for (int64_t i = n * length; i < (n + 1) * length; i++)
            sum += (double)(a[i] - b[i]) * (a[i] - b[i]);
        losses[n] = (float)(sum / (double)length);
    }
    return RONDO_OK;
}

static rondo_status backward(const struct layer *layer, const struct layer_call *call)
{
    const int64_t length = shape_sample_elements(layer->inputs[0]);
    const float *a = call->inputs[0], *b = call->inputs[1], *dy = call->output_gradient;
    PARALLEL_FOR(layer->device->threads)
    for (int64_t n = 0; n < call->batch; n++) {
        const float scale = 2 * dy[n] / (float)length;
        for (int64_t i = n * length; i < (n + 1) * length; i += LANES) {
            const int64_t left = (n + 1) * length - i;
            const vec gradient = (vec_load_part(a + i, left) - vec_load_part(b + i, left)) * scale;
            for (int input = 0; input < 2; input++) {
                float *dx = call->input_gradients[input];
                if (dx)
                    vec_put_part(dx + i, left, input ? -gradient : gradient,
                                 call->accumulate[input]);
            }
        }
    }
    return RONDO_OK;
}

const struct layer_kernels PER_ISA(mse_cpu) = {.forward = forward, .backward = backward};
