/* ReLU on the GPU. */
#include "layers/cuda/vector.cuh"

template <typename Vec> static __global__ void relu_forward(int64_t vecs, const Vec *x, Vec *y)
{
    const int64_t at = thread_item();
    if (at < vecs)
        y[at] = narrow<Vec>(relu(widen(x[at])));
}

template <typename Vec>
static __global__ void relu_backward(int64_t vecs, const Vec *y, const Vec *dy, Vec *dx,
                                     bool accumulate)
{
    const int64_t at = thread_item();
    if (at < vecs)
        store_gradient(dx + at, relu_gradient(widen(dy[at]), widen(y[at])), accumulate);
}

template <typename Vec>
static rondo_status forward(const struct layer *layer, const struct layer_call *call)
{
    const int64_t vecs = call->batch * shape_sample_elements(layer->output) / Vec::N;
    return LAUNCH_ITEMS(relu_forward<Vec>, layer->device, call_bytes(layer, call), vecs,
                        (const Vec *)call->inputs[0], (Vec *)call->output);
}

template <typename Vec>
static rondo_status backward(const struct layer *layer, const struct layer_call *call)
{
    const int64_t vecs = call->batch * shape_sample_elements(layer->output) / Vec::N;
    return LAUNCH_ITEMS(relu_backward<Vec>, layer->device, call_bytes(layer, call), vecs,
                        (const Vec *)call->output, (const Vec *)call->output_gradient,
                        (Vec *)call->input_gradients[0], call->accumulate[0]);
}

extern "C" const struct layer_kernels relu_cuda =
    make_kernels(nullptr, PASS_FOR_VEC(forward), PASS_FOR_VEC(backward));
