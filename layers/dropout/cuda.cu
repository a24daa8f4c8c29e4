/* Dropout on the GPU. */
#include "layers/cuda/pack.cuh"

extern "C" {
#include "layers/dropout/dropout.h"
}

template <typename Pack>
static __global__ void dropout(int64_t packs, struct dropout_mask mask, const Pack *from, Pack *to,
                               bool accumulate)
{
    const int64_t at = thread_item();
    if (at >= packs)
        return;
    floats<Pack::N> values = widen(from[at]);
#pragma unroll
    for (int i = 0; i < Pack::N; i++)
        values[i] *= dropout_factor(mask, at * Pack::N + i);
    store_gradient(to + at, values, accumulate);
}

template <typename Pack>
static rondo_status apply_mask(const struct layer *layer, const struct layer_call *call,
                               const void *from, void *to, bool accumulate)
{
    const int64_t packs = call->batch * shape_sample_elements(layer->output) / Pack::N;
    return LAUNCH_ITEMS(dropout<Pack>, layer->device, call_bytes(layer, call), packs,
                        dropout_mask_of(layer, call), (const Pack *)from, (Pack *)to, accumulate);
}

static rondo_status forward(const struct layer *layer, const struct layer_call *call)
{
    return FOR_PACK(layer->output, apply_mask)(layer, call, call->inputs[0], call->output, false);
}

static rondo_status backward(const struct layer *layer, const struct layer_call *call)
{
    return FOR_PACK(layer->output, apply_mask)(layer, call, call->output_gradient,
                                               call->input_gradients[0], call->accumulate[0]);
}

extern "C" const struct layer_kernels dropout_cuda = make_kernels(nullptr, forward, backward);
