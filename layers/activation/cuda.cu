/* The activations on the GPU. */
#include "layers/activation/cuda.cuh"

template <typename Vec, typename Function>
static __global__ void activation_forward(int64_t vecs, float a, float b, const Vec *inputs, Vec *y)
{
    const int64_t at = thread_item();
    if (at >= vecs)
        return;
    floats<Vec::N> x = widen(inputs[at]);
#pragma unroll
    for (int i = 0; i < Vec::N; i++)
        x[i] = Function::value(x[i], a, b);
    y[at] = narrow<Vec>(x);
}

template <typename Vec, typename Function>
static __global__ void activation_backward(int64_t vecs, float a, float b, const Vec *inputs,
                                           const Vec *dy, Vec *dx, bool accumulate)
{
    const int64_t at = thread_item();
    if (at >= vecs)
        return;
    const floats<Vec::N> x = widen(inputs[at]);
    floats<Vec::N> gradient = widen(dy[at]);
#pragma unroll
    for (int i = 0; i < Vec::N; i++)
        gradient[i] = Function::gradient(x[i], gradient[i], a, b);
    store_gradient(dx + at, gradient, accumulate);
}

#define FORWARD_ROW(name, y, dx) activation_forward<Vec, name##_function>,
#define BACKWARD_ROW(name, y, dx) activation_backward<Vec, name##_function>,

template <typename Vec>
static rondo_status forward(const struct layer *layer, const struct layer_call *call)
{
    void (*const activation[])(int64_t, float, float, const Vec *,
                               Vec *) = {FOR_EACH_ACTIVATION(FORWARD_ROW)};
    const struct activation_config *config = activation_of(layer);
    const int64_t vecs = call->batch * shape_sample_elements(layer->output) / Vec::N;
    return LAUNCH_ITEMS(activation[config->kind], layer->device, call_bytes(layer, call), vecs,
                        (float)config->a, (float)config->b, (const Vec *)call->inputs[0],
                        (Vec *)call->output);
}

template <typename Vec>
static rondo_status backward(const struct layer *layer, const struct layer_call *call)
{
    void (*const activation_gradient[])(int64_t, float, float, const Vec *, const Vec *, Vec *,
                                        bool) = {FOR_EACH_ACTIVATION(BACKWARD_ROW)};
    const struct activation_config *config = activation_of(layer);
    const int64_t vecs = call->batch * shape_sample_elements(layer->output) / Vec::N;
    return LAUNCH_ITEMS(
        activation_gradient[config->kind], layer->device, call_bytes(layer, call), vecs,
        (float)config->a, (float)config->b, (const Vec *)activation_operand(layer, call),
        (const Vec *)call->output_gradient, (Vec *)call->input_gradients[0], call->accumulate[0]);
}

extern "C" const struct layer_kernels activation_cuda =
    make_kernels(nullptr, PASS_FOR_VEC(forward), PASS_FOR_VEC(backward));
