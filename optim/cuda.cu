/* The optimiser's kernels on the GPU. A slice is whole 256-byte lines, so a thread takes a float4.
 */
#include "core/cuda_launch.cuh"

extern "C" {
#include "core/numeric.h"
#include "optim/kernels.h"
}

constexpr int THREADS = 256, VALUES_PER_THREAD = 4, VALUES_PER_BLOCK = THREADS * VALUES_PER_THREAD;

/* Launches kernel(...) over `count` values. */
#define LAUNCH_OVER(kernel, device, count, ...)                                             \
    ((count) == 0 ? RONDO_OK                                                                \
                  : LAUNCH(kernel, (unsigned)ceil_div(count, VALUES_PER_BLOCK), THREADS, 0, \
                           cuda_compute_stream(device), __VA_ARGS__))

static __global__ void flag_non_finite(const float *__restrict__ sums, int64_t count,
                                       int32_t *blocked)
{
    bool finite = true;
#pragma unroll
    for (int i = 0; i < VALUES_PER_THREAD; i++) {
        const int64_t at = (int64_t)blockIdx.x * VALUES_PER_BLOCK + i * THREADS + threadIdx.x;
        finite &= fabsf(at < count ? sums[at] : 0) < INFINITY;
    }
    if (!finite)
        atomicOr(blocked, 1);
}

/* Clears this thread's sums. Unless the slice is blocked, also gives their means and its index. */
static __device__ __forceinline__ bool take_means(const struct optimizer_slice &slice, int64_t *at,
                                                  float4 *means)
{
    *at = (int64_t)blockIdx.x * THREADS + threadIdx.x;
    if (*at * VALUES_PER_THREAD >= slice.count)
        return false;
    const bool blocked = *slice.blocked != 0;
    const float4 sums = ((float4 *)slice.sums)[*at];
    ((float4 *)slice.sums)[*at] = {0, 0, 0, 0};
    *means = {sums.x * slice.scale, sums.y * slice.scale, sums.z * slice.scale,
              sums.w * slice.scale};
    return !blocked;
}

static __global__ void sgd_update(struct optimizer_slice slice, float4 *velocities,
                                  struct sgd_settings settings)
{
    int64_t at;
    float4 gradients;
    if (!take_means(slice, &at, &gradients))
        return;
    float4 values = ((float4 *)slice.values)[at], speeds = velocities[at];
    const auto update = [&](float &value, float &velocity, float gradient) {
        velocity = settings.momentum * velocity + (gradient + settings.weight_decay * value);
        value -= settings.lr * velocity;
    };
    update(values.x, speeds.x, gradients.x);
    update(values.y, speeds.y, gradients.y);
    update(values.z, speeds.z, gradients.z);
    update(values.w, speeds.w, gradients.w);
    ((float4 *)slice.values)[at] = values;
    velocities[at] = speeds;
}

static __global__ void statistics_update(struct optimizer_slice slice, float momentum)
{
    int64_t at;
    float4 means;
    if (!take_means(slice, &at, &means))
        return;
    const float4 old = ((float4 *)slice.values)[at];
    ((float4 *)slice.values)[at] = {
        old.x + momentum * (means.x - old.x), old.y + momentum * (means.y - old.y),
        old.z + momentum * (means.z - old.z), old.w + momentum * (means.w - old.w)};
}

static rondo_status check_finite(struct device *device, const float *sums, int64_t count,
                                 int32_t *blocked)
{
    return LAUNCH_OVER(flag_non_finite, device, count, sums, count, blocked);
}

static rondo_status sgd(struct device *device, const struct optimizer_slice *slice, float *velocity,
                        struct sgd_settings settings)
{
    return LAUNCH_OVER(sgd_update, device, slice->count, *slice, (float4 *)velocity, settings);
}

static rondo_status move_statistics(struct device *device, const struct optimizer_slice *slice,
                                    float momentum)
{
    return LAUNCH_OVER(statistics_update, device, slice->count, *slice, momentum);
}

extern "C" const struct optimizer_kernels optimizer_cuda = {check_finite, sgd, move_statistics};
