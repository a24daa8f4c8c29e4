/* The activations on the GPU. */
#include "layers/cuda/vector.cuh"

extern "C" {
#include "layers/activation/activation.h"
}

struct sigmoid {
    float value, slope;
};

/* From exp(-|x|), which cannot overflow. */
static DEVICE struct sigmoid sigmoid_of(float x)
{
    const float small = expf(-fabsf(x)), upper = 1 / (1 + small);
    return {x < 0 ? small * upper : upper, small * upper * upper};
}

template <typename Vec>
static __global__ void activation_forward(int64_t vecs, enum activation kind, const Vec *inputs,
                                          Vec *y)
{
    const int64_t at = thread_item();
    if (at >= vecs)
        return;
    floats<Vec::N> x = widen(inputs[at]);
#pragma unroll
    for (int i = 0; i < Vec::N && kind != ACTIVATION_RELU; i++)
        x[i] = sigmoid_of(x[i]).value * (kind == ACTIVATION_SILU ? x[i] : 1);
    y[at] = narrow<Vec>(kind == ACTIVATION_RELU ? relu(x) : x);
}

template <typename Vec>
static __global__ void activation_backward(int64_t vecs, enum activation kind, const Vec *inputs,
                                           const Vec *dy, Vec *dx, bool accumulate)
{
    const int64_t at = thread_item();
    if (at >= vecs)
        return;
    const floats<Vec::N> x = widen(inputs[at]);
    floats<Vec::N> gradient = widen(dy[at]);
    if (kind == ACTIVATION_RELU) {
        store_gradient(dx + at, relu_gradient(gradient, x), accumulate);
        return;
    }
#pragma unroll
    for (int i = 0; i < Vec::N; i++) {
        const struct sigmoid s = sigmoid_of(x[i]);
        gradient[i] *= kind == ACTIVATION_SILU ? s.value + x[i] * s.slope : s.slope;
    }
    store_gradient(dx + at, gradient, accumulate);
}

template <typename Vec>
static rondo_status forward(const struct layer *layer, const struct layer_call *call)
{
    const int64_t vecs = call->batch * shape_sample_elements(layer->output) / Vec::N;
    return LAUNCH_ITEMS(activation_forward<Vec>, layer->device, call_bytes(layer, call), vecs,
                        activation_of(layer), (const Vec *)call->inputs[0], (Vec *)call->output);
}

template <typename Vec>
static rondo_status backward(const struct layer *layer, const struct layer_call *call)
{
    const int64_t vecs = call->batch * shape_sample_elements(layer->output) / Vec::N;
    return LAUNCH_ITEMS(activation_backward<Vec>, layer->device, call_bytes(layer, call), vecs,
                        activation_of(layer), (const Vec *)activation_operand(layer, call),
                        (const Vec *)call->output_gradient, (Vec *)call->input_gradients[0],
                        call->accumulate[0]);
}

extern "C" const struct layer_kernels activation_cuda =
    make_kernels(nullptr, PASS_FOR_VEC(forward), PASS_FOR_VEC(backward));
