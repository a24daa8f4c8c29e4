/* The element-wise losses on the GPU. Forward takes one block a sample. */
#include "layers/cuda/launch_2d.cuh"

extern "C" {
#include "layers/elementwise_loss/elementwise_loss.h"
}

template <typename Element>
static __global__ void __launch_bounds__(GRID_MAX_THREADS)
    loss_forward(int loss, int64_t length, const Element *a, const Element *b, float *losses)
{
    const int64_t first = blockIdx.x * length;
    floats<1> sum = {};
    for (int64_t i = first + threadIdx.y; i < first + length; i += blockDim.y) {
        const float x = widen(a[i])[0], t = widen(b[i])[0];
        sum[0] += loss_in_float(loss, LOSS_VALUE, x, t, x - t);
    }
    sum_over_band<GRID_MAX_THREADS>(sum);
    if (threadIdx.y == 0)
        losses[blockIdx.x] = sum[0] / (float)length;
}

template <typename Element>
static __global__ void loss_backward(int64_t count, int loss, int64_t length, const Element *a,
                                     const Element *b, const float *dy, Element *da,
                                     bool accumulate_a, Element *db, bool accumulate_b)
{
    const int64_t at = thread_item();
    if (at >= count)
        return;
    const float x = widen(a[at])[0], t = widen(b[at])[0], scale = dy[at / length] / (float)length;
    if (da)
        store_gradient(da + at, {{loss_in_float(loss, LOSS_BY_X, x, t, x - t) * scale}},
                       accumulate_a);
    if (db)
        store_gradient(db + at, {{loss_in_float(loss, LOSS_BY_TARGET, x, t, x - t) * scale}},
                       accumulate_b);
}

template <typename Element>
static rondo_status forward_as(const struct layer *layer, const struct layer_call *call)
{
    const int64_t length = shape_sample_elements(layer->inputs[0]);
    int threads = 1;
    while (threads * GRID_UNROLL < length && threads < GRID_MAX_THREADS)
        threads *= 2;
    return LAUNCH(loss_forward<Element>, (unsigned)call->batch, dim3(1, threads), 0,
                  cuda_stream_moving(layer->device, call_bytes(layer, call)), (int)loss_of(layer),
                  length, (const Element *)call->inputs[0], (const Element *)call->inputs[1],
                  (float *)call->output);
}

template <typename Element>
static rondo_status backward_as(const struct layer *layer, const struct layer_call *call)
{
    const int64_t length = shape_sample_elements(layer->inputs[0]);
    return LAUNCH_ITEMS(loss_backward<Element>, layer->device, call_bytes(layer, call),
                        call->batch * length, (int)loss_of(layer), length,
                        (const Element *)call->inputs[0], (const Element *)call->inputs[1],
                        (const float *)call->output_gradient, (Element *)call->input_gradients[0],
                        call->accumulate[0], (Element *)call->input_gradients[1],
                        call->accumulate[1]);
}

extern "C" const struct layer_kernels elementwise_loss_cuda =
    make_kernels(cuda_check_counts, PASS_FOR_ELEMENT(forward_as), PASS_FOR_ELEMENT(backward_as));
