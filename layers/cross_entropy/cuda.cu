/* Softmax cross-entropy on the GPU, one warp a sample. */
#include "layers/cuda/warp.cuh"

extern "C" {
#include "layers/cross_entropy/cross_entropy.h"
#include "layers/cuda/limits.h"
#include "layers/cuda/reduce.h"
}

/* The probability of class k is exp(logits[k] - largest) / sum. */
struct softmax {
    float largest, sum;
};

template <typename Element>
static DEVICE struct softmax warp_softmax(const Element *logits, int classes, int lane)
{
    float largest = -INFINITY, sum = 0;
    for (int k = lane; k < classes; k += WARP_THREADS)
        largest = fmaxf(largest, widen(logits[k])[0]);
    for (int distance = WARP_THREADS / 2; distance > 0; distance /= 2)
        largest = fmaxf(largest, __shfl_xor_sync(WHOLE_WARP, largest, distance));
    for (int k = lane; k < classes; k += WARP_THREADS)
        sum += expf(widen(logits[k])[0] - largest);
    return {largest, warp_sum(sum)};
}

template <typename Element>
static __global__ void cross_entropy_forward(int64_t lanes, int classes, const Element *logits,
                                             struct cross_entropy_config config, const void *labels,
                                             float *losses)
{
    if (thread_item() >= lanes)
        return;
    const int64_t n = thread_item() / WARP_THREADS;
    const int lane = (int)(threadIdx.x % WARP_THREADS);
    const struct target target = target_of(config, labels, n, classes);
    logits += n * classes;
    const struct softmax softmax = warp_softmax(logits, classes, lane);
    float shortfall = 0; /* of the target's mean logit, below the largest */
    for (int k = lane; k < classes; k += WARP_THREADS) {
        if (target_at(target, k) != 0)
            shortfall += target_at(target, k) * (softmax.largest - widen(logits[k])[0]);
    }
    shortfall = warp_sum(shortfall);
    if (lane == 0)
        losses[n] = target.scale * (shortfall + logf(softmax.sum));
}

template <typename Element>
static __global__ void cross_entropy_backward(int64_t lanes, int classes, const Element *logits,
                                              struct cross_entropy_config config,
                                              const void *labels, const float *dy, Element *dx,
                                              bool accumulate)
{
    if (thread_item() >= lanes)
        return;
    const int64_t n = thread_item() / WARP_THREADS;
    const int lane = (int)(threadIdx.x % WARP_THREADS);
    const struct target target = target_of(config, labels, n, classes);
    logits += n * classes;
    const struct softmax softmax = warp_softmax(logits, classes, lane);
    for (int k = lane; k < classes; k += WARP_THREADS) {
        const float probability = expf(widen(logits[k])[0] - softmax.largest) / softmax.sum;
        store_gradient(dx + n * classes + k,
                       {{dy[n] * target.scale * (probability - target_at(target, k))}}, accumulate);
    }
}

template <typename Element>
static rondo_status forward_as(const struct layer *layer, const struct layer_call *call)
{
    float *losses = (float *)call->output;
    TRY(LAUNCH_ITEMS(cross_entropy_forward<Element>, layer->device, call_bytes(layer, call),
                     call->batch * WARP_THREADS, (int)layer->inputs[0].c,
                     (const Element *)call->inputs[0],
                     *(const struct cross_entropy_config *)layer->config, call->inputs[1], losses));
    return cuda_sum_rows(layer->device, losses, call->batch, 1,
                         (float *)call->gradients[0] + ACCUMULATOR_LOSS, true);
}

template <typename Element>
static rondo_status backward_as(const struct layer *layer, const struct layer_call *call)
{
    return LAUNCH_ITEMS(cross_entropy_backward<Element>, layer->device, call_bytes(layer, call),
                        call->batch * WARP_THREADS, (int)layer->inputs[0].c,
                        (const Element *)call->inputs[0],
                        *(const struct cross_entropy_config *)layer->config, call->inputs[1],
                        (const float *)call->output_gradient, (Element *)call->input_gradients[0],
                        call->accumulate[0]);
}

extern "C" const struct layer_kernels cross_entropy_cuda =
    make_kernels(cuda_check_counts, PASS_FOR_ELEMENT(forward_as), PASS_FOR_ELEMENT(backward_as));
