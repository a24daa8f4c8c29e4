/* The masked loss on the GPU. Forward takes one warp a sample. */
#include "layers/cuda/vector.cuh"

extern "C" {
#include "layers/cuda/limits.h"
#include "layers/cuda/reduce.h"
#include "layers/masked_loss/masked_loss.h"
}

template <typename Element>
static __global__ void masked_loss_forward(int64_t lanes, int loss, int64_t columns,
                                           const Element *x, const struct weighted_target *targets,
                                           float *losses)
{
    if (thread_item() >= lanes)
        return;
    const int64_t n = thread_item() / WARP_THREADS;
    const int lane = (int)(threadIdx.x % WARP_THREADS);
    float sum = 0;
    for (int64_t i = n * columns + lane; i < (n + 1) * columns; i += WARP_THREADS)
        sum += weighted_term(loss, LOSS_VALUE, widen(x[i])[0], targets[i]);
    for (int distance = WARP_THREADS / 2; distance > 0; distance /= 2)
        sum += __shfl_xor_sync(0xffffffffU, sum, distance);
    if (lane == 0)
        losses[n] = sum;
}

template <typename Element>
static __global__ void masked_loss_backward(int64_t count, int loss, int64_t columns,
                                            const Element *x, const struct weighted_target *targets,
                                            const float *dy, Element *dx, bool accumulate)
{
    const int64_t i = thread_item();
    if (i >= count)
        return;
    const float slope = weighted_term(loss, LOSS_BY_X, widen(x[i])[0], targets[i]);
    store_gradient(dx + i, {{dy[i / columns] * slope}}, accumulate);
}

template <typename Element>
static rondo_status forward_as(const struct layer *layer, const struct layer_call *call)
{
    float *losses = (float *)call->output;
    TRY(LAUNCH_ITEMS(masked_loss_forward<Element>, layer->device, call_bytes(layer, call),
                     call->batch * WARP_THREADS, (int)loss_of(layer), layer->inputs[0].c,
                     (const Element *)call->inputs[0],
                     (const struct weighted_target *)call->inputs[1], losses));
    return cuda_sum_rows(layer->device, losses, call->batch, 1,
                         (float *)call->gradients[0] + ACCUMULATOR_LOSS, true);
}

template <typename Element>
static rondo_status backward_as(const struct layer *layer, const struct layer_call *call)
{
    const int64_t columns = layer->inputs[0].c;
    return LAUNCH_ITEMS(
        masked_loss_backward<Element>, layer->device, call_bytes(layer, call),
        call->batch * columns, (int)loss_of(layer), columns, (const Element *)call->inputs[0],
        (const struct weighted_target *)call->inputs[1], (const float *)call->output_gradient,
        (Element *)call->input_gradients[0], call->accumulate[0]);
}

static rondo_status forward(const struct layer *layer, const struct layer_call *call)
{
    return FOR_ELEMENT(layer->inputs[0].type, forward_as)(layer, call);
}

static rondo_status backward(const struct layer *layer, const struct layer_call *call)
{
    return FOR_ELEMENT(layer->inputs[0].type, backward_as)(layer, call);
}

extern "C" const struct layer_kernels masked_loss_cuda =
    make_kernels(cuda_check_counts, forward, backward);
