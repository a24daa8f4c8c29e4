#include "core/parallel.h"
#include "core/simd.h"
#include "layers/elementwise_loss/elementwise_loss.h"

SIMD_INLINE void forward_sample(int loss, const struct layer_call *call, int64_t n, int64_t length)
{
    const float *a = call->inputs[0], *b = call->inputs[1];
    double sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int64_t i = n * length; i < (n + 1) * length; i++)
        sum += loss_in_double(loss, LOSS_VALUE, a[i], b[i], a[i] - b[i]);
    ((float *)call->output)[n] = (float)(sum / (double)length);
}

SIMD_INLINE void backward_sample(int loss, const struct layer_call *call, int64_t n, int64_t length)
{
    const float *a = call->inputs[0], *b = call->inputs[1];
    const float scale = ((const float *)call->output_gradient)[n] / (float)length;
    for (int64_t i = n * length; i < (n + 1) * length; i += LANES) {
        const int64_t left = (n + 1) * length - i;
        const vec x = vec_load_part(a + i, left), t = vec_load_part(b + i, left), d = x - t;
#pragma GCC unroll 2
        for (int input = 0; input < 2; input++) {
            float *dx = call->input_gradients[input];
            if (!dx)
                continue;
            vec slope = d;
#pragma omp simd
            for (int lane = 0; lane < LANES; lane++)
                slope[lane] = loss_in_float(loss, input, x[lane], t[lane], d[lane]);
            vec_put_part(dx + i, left, slope * scale, call->accumulate[input]);
        }
    }
}

/* Each loss gets loops of its own, so that they vectorise. */
#define RUN_SAMPLE(name, ...)                                    \
    if (loss_of(layer) == LOSS_##name)                           \
        backward ? backward_sample(LOSS_##name, call, n, length) \
                 : forward_sample(LOSS_##name, call, n, length);

static rondo_status run(const struct layer *layer, const struct layer_call *call, bool backward)
{
    const int64_t length = shape_sample_elements(layer->inputs[0]);
    PARALLEL_FOR(layer->device->threads)
    for (int64_t n = 0; n < call->batch; n++) {
        FOR_EACH_ELEMENTWISE_LOSS(RUN_SAMPLE)
    }
    return RONDO_OK;
}

static rondo_status forward(const struct layer *layer, const struct layer_call *call)
{
    return run(layer, call, false);
}

static rondo_status backward(const struct layer *layer, const struct layer_call *call)
{
    return run(layer, call, true);
}

const struct layer_kernels PER_ISA(elementwise_loss_cpu) = {.forward = forward,
                                                            .backward = backward};
