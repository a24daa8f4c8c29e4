#include "layers/cuda/batch_stats.cuh"
#include "layers/cuda/sweep.cuh"

extern "C" {
#include "layers/cuda/reduce.h"
}

template <typename Vec>
static __global__ void __launch_bounds__(BLOCK_THREADS, 4)
    sum_bands(struct sweep sweep, const Vec *x, float *partials)
{
    constexpr int N = Vec::N;
    const struct share share = my_share(sweep);
    floats<N> sums = {};
    for_each_row(
        sweep, share, [&](int64_t at) { return x[at]; },
        [&](int64_t, Vec vec) { sums = sums + widen(vec); });
    sum_over_band<BLOCK_THREADS>(sums);
    if (!share.leads)
        return;
#pragma unroll
    for (int i = 0; i < N; i++)
        partials[((int64_t)share.band * sweep.columns + share.column) * N + i] = sums[i];
}

static __global__ void __launch_bounds__(SWEEP_MAX_THREADS)
    sum_rows(struct sweep sweep, const float *partials, float *sums, bool accumulate)
{
    const struct share share = my_share(sweep);
    const float sum = sum_column(sweep, share, partials);
    if (share.leads)
        sums[share.column] = accumulate ? sums[share.column] + sum : sum;
}

template <typename Vec>
static __global__ void __launch_bounds__(BLOCK_THREADS, 4)
    take_band_stats(struct sweep sweep, const Vec *x, float *partials)
{
    constexpr int N = Vec::N;
    const struct share share = my_share(sweep);
    const int top = share.band * sweep.band_rows, channels = sweep.columns * N;
    const floats<N> pivot = widen(x[(int64_t)top * sweep.columns + share.column]);
    floats<2 *N> sums = {};
    for_each_row(
        sweep, share, [&](int64_t at) { return x[at]; },
        [&](int64_t, Vec vec) { add_deviations(sums, widen(vec), pivot); });
    sum_over_band<BLOCK_THREADS>(sums);
    if (share.leads)
        store_band_stats(partials + (int64_t)share.band * 2 * channels, channels, share.column,
                         sums, pivot, share.end - top);
}

/* The sweep is over [bands][channels], and the pivot is the first band's mean. */
static __global__ void __launch_bounds__(SWEEP_MAX_THREADS)
    merge_stats(struct sweep sweep, const float *__restrict__ partials, int pixels, int band_pixels,
                float *stats)
{
    const struct share share = my_share(sweep);
    const floats<1> pivot = {{partials[share.column]}};
    floats<2> sums = {};
#pragma unroll 8
    for (int band = share.first; band < share.end; band += share.step) {
        const float *partial = partials + (int64_t)band * 2 * sweep.columns + share.column;
        const float weight = (float)min(band_pixels, pixels - band * band_pixels);
        const float deviation = partial[0] - pivot[0];
        sums[0] += weight * deviation;
        sums[1] += weight * (deviation * deviation + partial[sweep.columns]);
    }
    sum_over_band<SWEEP_MAX_THREADS>(sums);
    if (share.leads)
        store_band_stats(stats, sweep.columns, share.column, sums, pivot, pixels);
}

template <typename Vec> static int64_t most_bands(struct device *device, struct shape shape)
{
    return sweep_most_bands(device, shape_pixels(shape, shape.n), shape.c / Vec::N);
}

int64_t cuda_reduce_workspace(struct device *device, struct shape shape)
{
    const int64_t bands = FOR_VEC(shape, most_bands)(device, shape);
    return round_up(bands * 2 * shape.c * (int64_t)sizeof(float), TENSOR_ALIGNMENT);
}

rondo_status cuda_sum_rows(struct device *device, const float *partials, int64_t rows,
                           int64_t columns, float *sums, bool accumulate)
{
    const struct sweep sweep = sweep_whole_columns(rows, columns);
    return LAUNCH_SWEEP(sum_rows, device,
                        sweep_bytes<float>(sweep) + stored_bytes(float_bytes(columns), accumulate),
                        sweep, partials, sums, accumulate);
}

rondo_status cuda_merge_stats(struct device *device, const float *partials, int64_t pixels,
                              int64_t band_pixels, int64_t channels, float *stats)
{
    const struct sweep sweep = sweep_whole_columns(ceil_div(pixels, band_pixels), channels);
    return LAUNCH_SWEEP(merge_stats, device,
                        2 * sweep_bytes<float>(sweep) + float_bytes(2 * channels), sweep, partials,
                        (int)pixels, (int)band_pixels, stats);
}

template <typename Vec>
static rondo_status add_channel_sums(struct device *device, int64_t pixels, int64_t channels,
                                     const void *x, float *partials, float *sums)
{
    const struct sweep sweep = sweep_in_bands(device, pixels, channels / Vec::N);
    TRY(LAUNCH_SWEEP(sum_bands<Vec>, device,
                     sweep_bytes<Vec>(sweep) + float_bytes(sweep.bands * channels), sweep,
                     (const Vec *)x, partials));
    return cuda_sum_rows(device, partials, sweep.bands, channels, sums, true);
}

rondo_status cuda_add_channel_sums(struct device *device, struct shape shape, int64_t batch,
                                   const void *x, void *workspace, float *sums)
{
    return FOR_VEC(shape, add_channel_sums)(device, shape_pixels(shape, batch), shape.c, x,
                                            (float *)workspace, sums);
}

template <typename Vec>
static rondo_status take_stats(struct device *device, int64_t pixels, int64_t channels,
                               const void *x, float *partials, float *stats)
{
    const struct sweep sweep = sweep_in_bands(device, pixels, channels / Vec::N);
    TRY(LAUNCH_SWEEP(take_band_stats<Vec>, device,
                     sweep_bytes<Vec>(sweep) + float_bytes(2 * channels * sweep.bands), sweep,
                     (const Vec *)x, partials));
    return cuda_merge_stats(device, partials, pixels, sweep.band_rows, channels, stats);
}

rondo_status cuda_take_stats(struct device *device, struct shape shape, int64_t batch,
                             const void *x, void *workspace, float *stats)
{
    return FOR_VEC(shape, take_stats)(device, shape_pixels(shape, batch), shape.c, x,
                                      (float *)workspace, stats);
}
