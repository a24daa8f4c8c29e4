#include "core/parallel.h"
#include "core/simd.h"
#include "layers/concatenate/concatenate.h"

SIMD_INLINE void put(float *to, const float *from, bool accumulate, int64_t i, int64_t left)
{
    vec_put_part(to + i, left, vec_load_part(from + i, left), accumulate);
}

static rondo_status forward(const struct layer *layer, const struct layer_call *call)
{
    const struct shape out = layer->output;
    PARALLEL_FOR(layer->device->threads)
    for (int64_t pixel = 0; pixel < shape_pixels(out, call->batch); pixel++) {
        for (int input = 0; input < layer->input_count; input++) {
            const int64_t channels = layer->inputs[input].c;
            float *y = (float *)call->output + pixel * out.c + concatenate_first(layer, input);
            if (call->inputs[input])
                FOR_EACH_VECTOR(channels, put, y,
                                (const float *)call->inputs[input] + pixel * channels, false);
        }
    }
    return RONDO_OK;
}

static rondo_status backward(const struct layer *layer, const struct layer_call *call)
{
    const struct shape out = layer->output;
    PARALLEL_FOR(layer->device->threads)
    for (int64_t pixel = 0; pixel < shape_pixels(out, call->batch); pixel++) {
        for (int input = 0; input < layer->input_count; input++) {
            const int64_t channels = layer->inputs[input].c;
            const float *dy = (const float *)call->output_gradient + pixel * out.c +
                              concatenate_first(layer, input);
            float *dx = call->input_gradients[input];
            if (dx)
                FOR_EACH_VECTOR(channels, put, dx + pixel * channels, dy, call->accumulate[input]);
        }
    }
    return RONDO_OK;
}

const struct layer_kernels PER_ISA(concatenate_cpu) = {.forward = forward, .backward = backward};
