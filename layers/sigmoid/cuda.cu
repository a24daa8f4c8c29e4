/* The sigmoid and SiLU on the GPU. */
#include "layers/cuda/pack.cuh"

struct sigmoid {
    float value, slope;
};

/* From exp(-|x|), which cannot overflow. */
static DEVICE struct sigmoid sigmoid_of(float x)
{
    const float small = expf(-fabsf(x)), upper = 1 / (1 + small);
    return {x < 0 ? small * upper : upper, small * upper * upper};
}

template <typename Pack>
static __global__ void sigmoid_forward(int64_t packs, bool silu, const Pack *inputs, Pack *y)
{
    const int64_t at = thread_item();
    if (at >= packs)
        return;
    floats<Pack::N> x = widen(inputs[at]);
#pragma unroll
    for (int i = 0; i < Pack::N; i++)
        x[i] = sigmoid_of(x[i]).value * (silu ? x[i] : 1);
    y[at] = narrow<Pack>(x);
}

template <typename Pack>
static __global__ void sigmoid_backward(int64_t packs, bool silu, const Pack *inputs,
                                        const Pack *dy, Pack *dx, bool accumulate)
{
    const int64_t at = thread_item();
    if (at >= packs)
        return;
    const floats<Pack::N> x = widen(inputs[at]);
    floats<Pack::N> gradient = widen(dy[at]);
#pragma unroll
    for (int i = 0; i < Pack::N; i++) {
        const struct sigmoid s = sigmoid_of(x[i]);
        gradient[i] *= silu ? s.value + x[i] * s.slope : s.slope;
    }
    store_gradient(dx + at, gradient, accumulate);
}

static bool is_silu(const struct layer *layer)
{
    return strcmp(layer->type->kernels, "silu") == 0;
}

template <typename Pack>
static rondo_status forward(const struct layer *layer, const struct layer_call *call)
{
    const int64_t packs = call->batch * shape_sample_elements(layer->output) / Pack::N;
    return LAUNCH_ITEMS(sigmoid_forward<Pack>, layer->device, call_bytes(layer, call), packs,
                        is_silu(layer), (const Pack *)call->inputs[0], (Pack *)call->output);
}

template <typename Pack>
static rondo_status backward(const struct layer *layer, const struct layer_call *call)
{
    const int64_t packs = call->batch * shape_sample_elements(layer->output) / Pack::N;
    return LAUNCH_ITEMS(sigmoid_backward<Pack>, layer->device, call_bytes(layer, call), packs,
                        is_silu(layer), (const Pack *)call->inputs[0],
                        (const Pack *)call->output_gradient, (Pack *)call->input_gradients[0],
                        call->accumulate[0]);
}

extern "C" const struct layer_kernels sigmoid_cuda =
    make_kernels(nullptr, PASS_FOR_PACK(forward), PASS_FOR_PACK(backward));
extern "C" const struct layer_kernels silu_cuda =
    make_kernels(nullptr, PASS_FOR_PACK(forward), PASS_FOR_PACK(backward));
