/* ReLU on the GPU. */
#include "layers/cuda/pack.cuh"

template <typename Pack> static __global__ void relu_forward(int64_t packs, const Pack *x, Pack *y)
{
    const int64_t at = thread_item();
    if (at < packs)
        y[at] = narrow<Pack>(relu(widen(x[at])));
}

template <typename Pack>
static __global__ void relu_backward(int64_t packs, const Pack *y, const Pack *dy, Pack *dx,
                                     bool accumulate)
{
    const int64_t at = thread_item();
    if (at < packs)
        store_gradient(dx + at, relu_gradient(widen(dy[at]), widen(y[at])), accumulate);
}

template <typename Pack>
static rondo_status forward(const struct layer *layer, const struct layer_call *call)
{
    const int64_t packs = call->batch * shape_sample_elements(layer->output) / Pack::N;
    return LAUNCH_ITEMS(relu_forward<Pack>, layer->device, call_bytes(layer, call), packs,
                        (const Pack *)call->inputs[0], (Pack *)call->output);
}

template <typename Pack>
static rondo_status backward(const struct layer *layer, const struct layer_call *call)
{
    const int64_t packs = call->batch * shape_sample_elements(layer->output) / Pack::N;
    return LAUNCH_ITEMS(relu_backward<Pack>, layer->device, call_bytes(layer, call), packs,
                        (const Pack *)call->output, (const Pack *)call->output_gradient,
                        (Pack *)call->input_gradients[0], call->accumulate[0]);
}

extern "C" const struct layer_kernels relu_cuda =
    make_kernels(nullptr, PASS_FOR_PACK(forward), PASS_FOR_PACK(backward));
