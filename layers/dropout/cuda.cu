/* Dropout on the GPU. */
#include "layers/cuda/vector.cuh"

extern "C" {
#include "layers/dropout/dropout.h"
}

template <typename Vec>
static __global__ void dropout(int64_t vecs, struct dropout_mask mask, const Vec *from, Vec *to,
                               bool accumulate)
{
    const int64_t at = thread_item();
    if (at >= vecs)
        return;
    floats<Vec::N> values = widen(from[at]);
#pragma unroll
    for (int i = 0; i < Vec::N; i++)
        values[i] *= dropout_factor(mask, at * Vec::N + i);
    store_gradient(to + at, values, accumulate);
}

template <typename Vec>
static rondo_status apply_mask(const struct layer *layer, const struct layer_call *call,
                               const void *from, void *to, bool accumulate)
{
    const int64_t vecs = call->batch * shape_sample_elements(layer->output) / Vec::N;
    return LAUNCH_ITEMS(dropout<Vec>, layer->device, call_bytes(layer, call), vecs,
                        dropout_mask_of(layer, call), (const Vec *)from, (Vec *)to, accumulate);
}

static rondo_status forward(const struct layer *layer, const struct layer_call *call)
{
    return FOR_VEC(layer->output, apply_mask)(layer, call, call->inputs[0], call->output, false);
}

static rondo_status backward(const struct layer *layer, const struct layer_call *call)
{
    return FOR_VEC(layer->output, apply_mask)(layer, call, call->output_gradient,
                                              call->input_gradients[0], call->accumulate[0]);
}

extern "C" const struct layer_kernels dropout_cuda = make_kernels(nullptr, forward, backward);
