/* Add on the GPU. */
#include "layers/cuda/vector.cuh"

template <typename Vec>
static __global__ void add_forward(int64_t vecs, const Vec *a, const Vec *b, Vec *y)
{
    const int64_t at = thread_item();
    if (at < vecs)
        y[at] = narrow<Vec>(widen(a[at]) + widen(b[at]));
}

template <typename Vec>
static __global__ void add_backward(int64_t vecs, const Vec *dy, Vec *da, bool accumulate_a,
                                    Vec *db, bool accumulate_b)
{
    const int64_t at = thread_item();
    if (at >= vecs)
        return;
    const floats<Vec::N> gradient = widen(dy[at]);
    if (da)
        store_gradient(da + at, gradient, accumulate_a);
    if (db)
        store_gradient(db + at, gradient, accumulate_b);
}

template <typename Vec>
static rondo_status forward(const struct layer *layer, const struct layer_call *call)
{
    const int64_t vecs = call->batch * shape_sample_elements(layer->output) / Vec::N;
    return LAUNCH_ITEMS(add_forward<Vec>, layer->device, call_bytes(layer, call), vecs,
                        (const Vec *)call->inputs[0], (const Vec *)call->inputs[1],
                        (Vec *)call->output);
}

template <typename Vec>
static rondo_status backward(const struct layer *layer, const struct layer_call *call)
{
    const int64_t vecs = call->batch * shape_sample_elements(layer->output) / Vec::N;
    return LAUNCH_ITEMS(add_backward<Vec>, layer->device, call_bytes(layer, call), vecs,
                        (const Vec *)call->output_gradient, (Vec *)call->input_gradients[0],
                        call->accumulate[0], (Vec *)call->input_gradients[1], call->accumulate[1]);
}

extern "C" const struct layer_kernels add_cuda =
    make_kernels(nullptr, PASS_FOR_VEC(forward), PASS_FOR_VEC(backward));
