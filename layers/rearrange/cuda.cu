/* Slices and permutations on the GPU: a thread moves one vector of the output. */
#include "layers/cuda/vector.cuh"

extern "C" {
#include "layers/rearrange/rearrange.h"
}

#include <numeric>

template <typename Vec> static __global__ void clear_gradient(int64_t vecs, Vec *dx)
{
    if (thread_item() < vecs)
        dx[thread_item()] = Vec{};
}

template <typename Vec, bool BACKWARD>
static __global__ void strided_copy(int64_t vecs, strided source, const Vec *from, Vec *to,
                                    bool accumulate)
{
    const int64_t out = thread_item();
    if (out >= vecs)
        return;
    const int64_t in = strided_source(&source, source.axes, out * Vec::N) / Vec::N;
    if (BACKWARD)
        store_gradient(to + in, widen(from[out]), accumulate);
    else
        to[out] = from[in];
}

template <typename Vec>
static rondo_status forward(const struct layer *layer, const struct layer_call *call)
{
    return LAUNCH_ITEMS(
        (strided_copy<Vec, false>), layer->device, 2 * batch_bytes(layer->output, call->batch),
        call->batch * shape_sample_elements(layer->output) / Vec::N, *strided_of(layer),
        (const Vec *)call->inputs[0], (Vec *)call->output, false);
}

template <typename Vec>
static rondo_status backward(const struct layer *layer, const struct layer_call *call)
{
    Vec *dx = (Vec *)call->input_gradients[0];
    if (rearrange_clears(layer, call))
        TRY(LAUNCH_ITEMS(clear_gradient<Vec>, layer->device,
                         batch_bytes(layer->inputs[0], call->batch),
                         call->batch * strided_of(layer)->input_elements / Vec::N, dx));
    const int64_t bytes = batch_bytes(layer->output, call->batch);
    return LAUNCH_ITEMS(
        (strided_copy<Vec, true>), layer->device, bytes + stored_bytes(bytes, call->accumulate[0]),
        call->batch * shape_sample_elements(layer->output) / Vec::N, *strided_of(layer),
        (const Vec *)call->output_gradient, dx, call->accumulate[0]);
}

/* Its channels are the most elements that always lie together, and aligned, on both sides. */
static shape common_run(const struct layer *layer)
{
    const strided *source = strided_of(layer);
    const int last = source->axes - 1;
    shape run = layer->output;
    run.c = source->strides[last] == 1 ? source->sizes[last] : 1;
    run.c = std::gcd(run.c, std::gcd(source->offset, source->input_elements));
    for (int axis = 0; axis < last; axis++)
        run.c = std::gcd(run.c, source->strides[axis]);
    return run;
}

template <bool BACKWARD>
static rondo_status pass(const struct layer *layer, const struct layer_call *call)
{
    const shape run = common_run(layer);
    return (BACKWARD ? FOR_VEC(run, backward) : FOR_VEC(run, forward))(layer, call);
}

extern "C" const struct layer_kernels rearrange_cuda =
    make_kernels(nullptr, pass<false>, pass<true>);
