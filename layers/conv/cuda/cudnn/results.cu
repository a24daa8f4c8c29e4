#include "layers/cuda/batch_stats.cuh"

extern "C" {
#include "layers/conv/cuda/cudnn/results.h"
}

template <typename Element>
static __global__ void add_gradient(int64_t count, const Element *gradient, float *sums)
{
    if (thread_item() < count)
        sums[thread_item()] += widen(gradient[thread_item()])[0];
}

template <typename Element>
static rondo_status add_as(const struct conv_problem *problem, const void *gradient, float *sums)
{
    const int64_t count = problem->y.c * conv_patch(problem);
    return LAUNCH_ITEMS(add_gradient<Element>, problem->device,
                        conv_weight_bytes(problem) + stored_bytes(float_bytes(count), true), count,
                        (const Element *)gradient, sums);
}

rondo_status cudnn_add_weight_gradient(const struct conv_problem *problem, const void *gradient,
                                       float *sums)
{
    return FOR_ELEMENT(problem->x.type, add_as)(problem, gradient, sums);
}

static __global__ void stats_from_sums(int64_t channels, int pixels, const float *sums,
                                       float *stats)
{
    const int64_t k = thread_item();
    if (k < channels)
        store_band_stats<1>(stats, (int)channels, (int)k, {{sums[k], sums[channels + k]}}, {},
                            pixels);
}

rondo_status cudnn_store_stats(const struct conv_problem *problem, const float *sums, float *stats)
{
    const struct shape y = problem->y;
    return LAUNCH_ITEMS(stats_from_sums, problem->device, 2 * float_bytes(2 * y.c), y.c,
                        (int)shape_pixels(y, y.n), sums, stats);
}
