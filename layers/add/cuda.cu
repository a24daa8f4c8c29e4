/* Add on the GPU. */
#include "layers/cuda/pack.cuh"

template <typename Pack>
static __global__ void add_forward(int64_t packs, const Pack *a, const Pack *b, Pack *y)
{
    const int64_t at = thread_item();
    if (at < packs)
        y[at] = narrow<Pack>(widen(a[at]) + widen(b[at]));
}

template <typename Pack>
static __global__ void add_backward(int64_t packs, const Pack *dy, Pack *da, bool accumulate_a,
                                    Pack *db, bool accumulate_b)
{
    const int64_t at = thread_item();
    if (at >= packs)
        return;
    const floats<Pack::N> gradient = widen(dy[at]);
    if (da)
        store_gradient(da + at, gradient, accumulate_a);
    if (db)
        store_gradient(db + at, gradient, accumulate_b);
}

template <typename Pack>
static rondo_status forward(const struct layer *layer, const struct layer_call *call)
{
    const int64_t packs = call->batch * shape_sample_elements(layer->output) / Pack::N;
    return LAUNCH_ITEMS(add_forward<Pack>, layer->device, call_bytes(layer, call), packs,
                        (const Pack *)call->inputs[0], (const Pack *)call->inputs[1],
                        (Pack *)call->output);
}

template <typename Pack>
static rondo_status backward(const struct layer *layer, const struct layer_call *call)
{
    const int64_t packs = call->batch * shape_sample_elements(layer->output) / Pack::N;
    return LAUNCH_ITEMS(add_backward<Pack>, layer->device, call_bytes(layer, call), packs,
                        (const Pack *)call->output_gradient, (Pack *)call->input_gradients[0],
                        call->accumulate[0], (Pack *)call->input_gradients[1], call->accumulate[1]);
}

extern "C" const struct layer_kernels add_cuda =
    make_kernels(nullptr, PASS_FOR_PACK(forward), PASS_FOR_PACK(backward));
