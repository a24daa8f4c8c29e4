/* The optimiser's kernels on the GPU. A chunk is one block's, and a thread moves float4s. */
#include "core/cuda/launch.cuh"

#define RULE static __device__ __forceinline__

extern "C" {
#include "optim/kernels.h"
#include "util/numeric.h"
}
#include "optim/rules.h"

constexpr int THREADS = 256, VALUES_PER_THREAD = 4, VALUES_PER_BLOCK = THREADS * VALUES_PER_THREAD;

/* The kernel reads or writes so many 32-bit `words`. */
#define LAUNCH_BLOCKS(kernel, device, words, blocks, ...)           \
    ((blocks) == 0 ? RONDO_OK                                       \
                   : LAUNCH(kernel, (unsigned)(blocks), THREADS, 0, \
                            cuda_stream_moving(device, 4 * (words)), __VA_ARGS__))

/* For a kernel that calls for_each_value. */
#define LAUNCH_OVER(kernel, device, words, count, ...) \
    LAUNCH_BLOCKS(kernel, device, words, ceil_div(count, VALUES_PER_BLOCK), __VA_ARGS__)

template <typename Use> RULE void for_each_value(int64_t count, Use use)
{
#pragma unroll
    for (int i = 0; i < VALUES_PER_THREAD; i++) {
        const int64_t at = (int64_t)blockIdx.x * VALUES_PER_BLOCK + i * THREADS + threadIdx.x;
        if (at < count)
            use(at);
    }
}

/* Calls use(index) for this thread's float4s of its block's chunk. */
template <typename Use> RULE void for_each_four(const struct optimizer_chunk &chunk, Use use)
{
    for (int i = (int)threadIdx.x; i < chunk.count / 4; i += THREADS)
        use(chunk.begin / 4 + i);
}

/* Every thread of the block calls it, and gets the sum. */
RULE double sum_over_block(double own)
{
    __shared__ double gradients[THREADS];
    __syncthreads();
    gradients[threadIdx.x] = own;
    for (unsigned half = THREADS / 2; half > 0; half /= 2) {
        __syncthreads();
        if (threadIdx.x < half)
            gradients[threadIdx.x] += gradients[threadIdx.x + half];
    }
    __syncthreads();
    return gradients[0];
}

static __global__ void flag_non_finite(const float *__restrict__ gradients, int64_t count,
                                       int32_t *found_inf)
{
    bool finite = true;
    for_each_value(count, [&](int64_t at) { finite &= fabsf(gradients[at]) < INFINITY; });
    if (!finite)
        atomicOr(found_inf, 1);
}

RULE double sum_squares(float4 x)
{
    return (double)x.x * x.x + (double)x.y * x.y + (double)x.z * x.z + (double)x.w * x.w;
}

static __global__ void square_chunks(struct optimizer_arrays arrays, double scale)
{
    double gradient = 0, value = 0;
    for_each_four(arrays.chunks[blockIdx.x], [&](int64_t at) {
        gradient += sum_squares(((const float4 *)arrays.gradients)[at]);
        value += sum_squares(((const float4 *)arrays.values)[at]);
    });
    gradient = sum_over_block(gradient);
    value = sum_over_block(value);
    if (threadIdx.x == 0)
        arrays.squares[blockIdx.x] = {gradient * scale * scale, value};
}

/* One block. */
static __global__ void find_factors(struct optimizer_arrays arrays, struct update_settings settings)
{
    double all = 0;
    for (int i = (int)threadIdx.x; i < arrays.chunk_count; i += THREADS)
        all += arrays.squares[i].gradient;
    all = sum_over_block(all);
    if (threadIdx.x == 0)
        block_unless_finite(all, arrays.found_inf);
    for (int i = (int)threadIdx.x; i < arrays.tensor_count; i += THREADS)
        set_factors(&arrays.tensors[i], arrays.squares, all, settings);
}

RULE uint2 round_four(float4 x)
{
    const __nv_bfloat162_raw low = __floats2bfloat162_rn(x.x, x.y);
    const __nv_bfloat162_raw high = __floats2bfloat162_rn(x.z, x.w);
    return {low.x | (uint32_t)low.y << 16, high.x | (uint32_t)high.y << 16};
}

static __global__ void round_values(const float4 *__restrict__ values, uint2 *bf16_copy,
                                    int64_t fours)
{
    for_each_value(fours, [&](int64_t at) { bf16_copy[at] = round_four(values[at]); });
}

static __global__ void update_chunks(struct optimizer_arrays arrays,
                                     struct update_settings settings)
{
    const struct optimizer_chunk chunk = arrays.chunks[blockIdx.x];
    const struct optimizer_tensor tensor = arrays.tensors[chunk.tensor];
    const bool found_inf = *arrays.found_inf != 0;
    const auto move = [&](float &value, float &first, float &second, float sum) {
        const struct moving moved =
            apply_rule(settings.rule, {value, first, second}, sum, tensor, settings);
        value = moved.value;
        first = moved.first;
        second = moved.second;
    };
    for_each_four(chunk, [&](int64_t at) {
        const float4 gradients = ((float4 *)arrays.gradients)[at];
        float4 values = ((float4 *)arrays.values)[at], first = ((float4 *)arrays.first)[at];
        float4 second = arrays.second ? ((float4 *)arrays.second)[at] : float4{};
        ((float4 *)arrays.gradients)[at] = {};
        if (found_inf)
            return;
        move(values.x, first.x, second.x, gradients.x);
        move(values.y, first.y, second.y, gradients.y);
        move(values.z, first.z, second.z, gradients.z);
        move(values.w, first.w, second.w, gradients.w);
        ((float4 *)arrays.values)[at] = values;
        if (arrays.bf16_copy)
            ((uint2 *)arrays.bf16_copy)[at] = round_four(values);
        ((float4 *)arrays.first)[at] = first;
        if (arrays.second)
            ((float4 *)arrays.second)[at] = second;
    });
}

static __global__ void average_values(struct average job)
{
    if (*job.found_inf == 0)
        for_each_value(job.count, [&](int64_t at) {
            job.values[at] = apply_average(job.values[at], job.sources[at], job);
        });
}

static __global__ void fix_sums(struct fixed_slice slice, float limit)
{
    bool in_range = true;
    for_each_value(slice.count, [&](int64_t at) { in_range &= fix_sum(slice, at, limit); });
    if (!in_range)
        atomicOr((unsigned long long *)slice.spoiled, 1ULL);
}

static __global__ void unfix_totals(struct fixed_slice slice)
{
    const bool spoiled = *slice.spoiled != 0;
    for_each_value(slice.count, [&](int64_t at) { unfix_total(slice, at, spoiled); });
}

static rondo_status check_finite(struct device *device, const float *gradients, int64_t count,
                                 int32_t *found_inf)
{
    return LAUNCH_OVER(flag_non_finite, device, count, count, gradients, count, found_inf);
}

static rondo_status measure(struct device *device, const struct optimizer_arrays *arrays,
                            struct update_settings settings)
{
    TRY(LAUNCH_BLOCKS(square_chunks, device, 2 * arrays->floats, arrays->chunk_count, *arrays,
                      (double)settings.scale));
    return LAUNCH_BLOCKS(find_factors, device,
                         arrays->chunk_count * (int64_t)(sizeof(struct squares) / sizeof(float)), 1,
                         *arrays, settings);
}

static rondo_status update(struct device *device, const struct optimizer_arrays *arrays,
                           struct update_settings settings)
{
    const int64_t words = 2 * (arrays->second ? 4 : 3) * arrays->floats +
                          (arrays->bf16_copy ? arrays->floats / 2 : 0);
    return LAUNCH_BLOCKS(update_chunks, device, words, arrays->chunk_count, *arrays, settings);
}

static rondo_status move_average(struct device *device, struct average job)
{
    return LAUNCH_OVER(average_values, device, 3 * job.count, job.count, job);
}

static rondo_status fix(struct device *device, struct fixed_slice slice, float limit)
{
    return LAUNCH_OVER(fix_sums, device, 6 * slice.count, slice.count, slice, limit);
}

static rondo_status unfix(struct device *device, struct fixed_slice slice)
{
    return LAUNCH_OVER(unfix_totals, device, 5 * slice.count, slice.count, slice);
}

static rondo_status round_all(struct device *device, const float *values, uint16_t *bf16_copy,
                              int64_t count)
{
    return LAUNCH_OVER(round_values, device, count + count / 2, count / 4, (const float4 *)values,
                       (uint2 *)bf16_copy, count / 4);
}

extern "C" const struct optimizer_kernels optimizer_cuda = {
    check_finite, measure, update, move_average, fix, unfix, round_all};
