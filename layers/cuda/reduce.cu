#include "layers/cuda/batch_stats.cuh"
#include "layers/cuda/launch_2d.cuh"

extern "C" {
#include "layers/cuda/reduce.h"
}

template <typename Vec>
static __global__ void __launch_bounds__(BLOCK_THREADS, 4)
    sum_bands(struct grid_2d grid, const Vec *x, float *partials)
{
    constexpr int N = Vec::N;
    const struct share share = my_share(grid);
    floats<N> sums = {};
    for_each_row(
        grid, share, [&](int64_t at) { return x[at]; },
        [&](int64_t, Vec vec) { sums = sums + widen(vec); });
    store_band_sums(grid, share, sums, partials);
}

static __global__ void __launch_bounds__(GRID_MAX_THREADS)
    sum_rows(struct grid_2d grid, const float *partials, float *sums, bool accumulate)
{
    const struct share share = my_share(grid);
    const float sum = sum_column(grid, share, partials);
    if (share.leads)
        sums[share.column] = accumulate ? sums[share.column] + sum : sum;
}

template <typename Vec>
static __global__ void __launch_bounds__(BLOCK_THREADS, 4)
    take_band_stats(struct grid_2d grid, const Vec *x, float *partials)
{
    constexpr int N = Vec::N;
    const struct share share = my_share(grid);
    const int top = share.band * grid.band_rows, channels = grid.columns * N;
    const floats<N> pivot = widen(x[(int64_t)top * grid.columns + share.column]);
    floats<2 *N> sums = {};
    for_each_row(
        grid, share, [&](int64_t at) { return x[at]; },
        [&](int64_t, Vec vec) { add_deviations(sums, widen(vec), pivot); });
    sum_over_band<BLOCK_THREADS>(sums);
    if (share.leads)
        store_band_stats(partials + (int64_t)share.band * 2 * channels, channels, share.column,
                         sums, pivot, share.end - top);
}

/* The 2-D launch is over [bands][channels], and the pivot is the first band's mean. */
static __global__ void __launch_bounds__(GRID_MAX_THREADS)
    merge_stats(struct grid_2d grid, const float *__restrict__ partials, int pixels,
                int band_pixels, float *stats)
{
    const struct share share = my_share(grid);
    const floats<1> pivot = {{partials[share.column]}};
    floats<2> sums = {};
#pragma unroll 8
    for (int band = share.first; band < share.end; band += share.step) {
        const float *partial = partials + (int64_t)band * 2 * grid.columns + share.column;
        const float weight = (float)min(band_pixels, pixels - band * band_pixels);
        const float deviation = partial[0] - pivot[0];
        sums[0] += weight * deviation;
        sums[1] += weight * (deviation * deviation + partial[grid.columns]);
    }
    sum_over_band<GRID_MAX_THREADS>(sums);
    if (share.leads)
        store_band_stats(stats, grid.columns, share.column, sums, pivot, pixels);
}

template <typename Vec> static int64_t most_bands(struct device *device, struct shape shape)
{
    return grid_most_bands(device, shape_pixels(shape, shape.n), shape.c / Vec::N);
}

int64_t cuda_reduce_workspace(struct device *device, struct shape shape)
{
    const int64_t bands = FOR_VEC(shape, most_bands)(device, shape);
    return round_up(bands * 2 * shape.c * (int64_t)sizeof(float), TENSOR_ALIGNMENT);
}

rondo_status cuda_sum_rows(struct device *device, const float *partials, int64_t rows,
                           int64_t columns, float *sums, bool accumulate)
{
    const struct grid_2d grid = grid_whole_columns(rows, columns);
    return LAUNCH_2D(sum_rows, device,
                     grid_bytes<float>(grid) + stored_bytes(float_bytes(columns), accumulate), grid,
                     partials, sums, accumulate);
}

rondo_status cuda_merge_stats(struct device *device, const float *partials, int64_t pixels,
                              int64_t band_pixels, int64_t channels, float *stats)
{
    const struct grid_2d grid = grid_whole_columns(ceil_div(pixels, band_pixels), channels);
    return LAUNCH_2D(merge_stats, device, 2 * grid_bytes<float>(grid) + float_bytes(2 * channels),
                     grid, partials, (int)pixels, (int)band_pixels, stats);
}

template <typename Vec>
static rondo_status add_channel_sums(struct device *device, int64_t pixels, int64_t channels,
                                     const void *x, float *partials, float *sums)
{
    const struct grid_2d grid = grid_in_bands(device, pixels, channels / Vec::N);
    TRY(LAUNCH_2D(sum_bands<Vec>, device,
                  grid_bytes<Vec>(grid) + float_bytes(grid.bands * channels), grid, (const Vec *)x,
                  partials));
    return cuda_sum_rows(device, partials, grid.bands, channels, sums, true);
}

rondo_status cuda_add_channel_sums(struct device *device, struct shape shape, int64_t batch,
                                   const void *x, void *workspace, float *sums)
{
    return FOR_VEC(shape, add_channel_sums)(device, shape_pixels(shape, batch), shape.c, x,
                                            (float *)workspace, sums);
}

template <typename Element>
static __global__ void finish_sample_sums(int64_t count, int channels, int bands, float scale,
                                          const float *partials, Element *result, bool accumulate)
{
    const int64_t at = thread_item();
    if (at >= count)
        return;
    partials += at / channels * bands * channels + at % channels;
    float sum = 0;
    for (int band = 0; band < bands; band++)
        sum += partials[band * channels];
    store_gradient(result + at, {{scale * sum}}, accumulate);
}

template <typename Element>
static rondo_status finish_as(struct device *device, int64_t channels, int64_t batch,
                              const float *partials, int64_t bands, float scale, void *result,
                              bool accumulate)
{
    const int64_t bytes = float_bytes(bands * channels) +
                          stored_bytes(batch * channels * (int64_t)sizeof(Element), accumulate);
    return LAUNCH_ITEMS(finish_sample_sums<Element>, device, bytes, batch * channels, (int)channels,
                        (int)(bands / batch), scale, partials, (Element *)result, accumulate);
}

rondo_status cuda_finish_sample_sums(struct device *device, struct shape shape, int64_t batch,
                                     const float *partials, int64_t bands, float scale,
                                     void *result, bool accumulate)
{
    return FOR_ELEMENT(shape.type, finish_as)(device, shape.c, batch, partials, bands, scale,
                                              result, accumulate);
}

template <typename Vec>
static rondo_status sample_means(struct device *device, struct shape shape, int64_t batch,
                                 const void *x, float *partials, void *means)
{
    const int64_t pixels = shape_pixels(shape, 1);
    const struct grid_2d grid =
        grid_by_samples(device, batch, pixels, shape.c / Vec::N, MOST_SAMPLE_BANDS);
    TRY(LAUNCH_2D(sum_bands<Vec>, device, grid_bytes<Vec>(grid) + float_bytes(grid.bands * shape.c),
                  grid, (const Vec *)x, partials));
    return cuda_finish_sample_sums(device, shape, batch, partials, grid.bands, 1 / (float)pixels,
                                   means, false);
}

rondo_status cuda_sample_means(struct device *device, struct shape shape, int64_t batch,
                               const void *x, void *workspace, void *means)
{
    return FOR_VEC(shape, sample_means)(device, shape, batch, x, (float *)workspace, means);
}

template <typename Vec>
static rondo_status take_stats(struct device *device, int64_t pixels, int64_t channels,
                               const void *x, float *partials, float *stats)
{
    const struct grid_2d grid = grid_in_bands(device, pixels, channels / Vec::N);
    TRY(LAUNCH_2D(take_band_stats<Vec>, device,
                  grid_bytes<Vec>(grid) + float_bytes(2 * channels * grid.bands), grid,
                  (const Vec *)x, partials));
    return cuda_merge_stats(device, partials, pixels, grid.band_rows, channels, stats);
}

rondo_status cuda_take_stats(struct device *device, struct shape shape, int64_t batch,
                             const void *x, void *workspace, float *stats)
{
    return FOR_VEC(shape, take_stats)(device, shape_pixels(shape, batch), shape.c, x,
                                      (float *)workspace, stats);
}
