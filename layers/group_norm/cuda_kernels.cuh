/* Group norm's kernels. Blocks sum bands channel by channel, and a team joins those into a group.
 * In layer norm a team does a whole pixel, whose later reads come from the cache. */
#ifndef LAYERS_GROUP_NORM_CUDA_KERNELS_CUH
#define LAYERS_GROUP_NORM_CUDA_KERNELS_CUH

#include "layers/cuda/arithmetic.cuh"
#include "layers/cuda/batch_stats.cuh"
#include "layers/cuda/launch_2d.cuh"

extern "C" {
#include "layers/group_norm/call.h"
}

template <int N> struct float_pair {
    floats<N> first, second;
};

/* From a [samples][2][channels]. */
template <int N>
static DEVICE float_pair<N> channel_pair(const group_norm_call &on, const float *table,
                                         int64_t sample, int64_t column)
{
    table += 2 * sample * on.channels;
    return {load_channels<N>(table, column), load_channels<N>(table + on.channels, column)};
}

template <int N> static DEVICE float_pair<N> pixel_stats(const group_norm_call &on, int64_t pixel)
{
    return {splat<N>(on.stats[2 * pixel]), splat<N>(on.stats[2 * pixel + 1])};
}

template <typename Vec>
static DEVICE floats<Vec::N> normalized(const group_norm_call &on, const float_pair<Vec::N> &stats,
                                        int64_t at)
{
    return (widen(((const Vec *)on.x)[at]) - stats.first) * stats.second;
}

template <typename Vec>
static DEVICE floats<Vec::N> weighted_dy(const group_norm_call &on, int64_t at, int64_t column)
{
    const floats<Vec::N> dy = widen(((const Vec *)on.dy)[at]);
    return on.weight ? dy * load_channels<Vec::N>(on.weight, column) : dy;
}

template <typename Vec>
static DEVICE void store_output(const group_norm_call &on, const float_pair<Vec::N> &stats,
                                int64_t at, int64_t column)
{
    floats<Vec::N> y = normalized<Vec>(on, stats, at);
    if (on.weight)
        y = y * load_channels<Vec::N>(on.weight, column) + load_channels<Vec::N>(on.bias, column);
    ((Vec *)on.result)[at] = narrow<Vec>(y);
}

template <typename Vec>
static DEVICE void store_dx(const group_norm_call &on, const float_pair<Vec::N> &stats,
                            const float_pair<Vec::N> &means, int64_t at, int64_t column)
{
    const floats<Vec::N> centred = weighted_dy<Vec>(on, at, column) - means.second -
                                   normalized<Vec>(on, stats, at) * means.first;
    store_gradient((Vec *)on.result + at, centred * stats.second, on.accumulate);
}

/* A thread's share of a launch that repeats `grid` for each sample. Its band and rows count through
 * the batch. */
static DEVICE struct share batch_share(const grid_2d &grid)
{
    struct share share = my_share(grid);
    const int base = share.band / grid.bands * grid.rows,
              top = share.band % grid.bands * grid.band_rows;
    share.first = base + top + (int)threadIdx.y;
    share.end = share.active ? base + min(top + grid.band_rows, grid.rows) : 0;
    return share;
}

/* From the first of the two arrays of partials to the second. */
static DEVICE int64_t partials_apart(const group_norm_call &on)
{
    return on.samples * on.bands * on.channels;
}

template <int N>
static DEVICE void store_partials(const group_norm_call &on, const struct share &share,
                                  const floats<2 * N> &values)
{
    float *to = on.partials + share.band * on.channels + share.column * N;
#pragma unroll
    for (int i = 0; i < N; i++) {
        to[i] = values[i];
        to[partials_apart(on) + i] = values[N + i];
    }
}

template <typename Vec>
static __global__ void __launch_bounds__(BLOCK_THREADS)
    measure_bands(grid_2d grid, group_norm_call on)
{
    constexpr int N = Vec::N;
    const struct share share = batch_share(grid);
    const Vec *x = (const Vec *)on.x;
    const int top = share.first - (int)threadIdx.y;
    const floats<N> pivot = widen(x[(int64_t)top * grid.columns + share.column]);
    floats<2 *N> sums = {}, stats;
    for_each_row(
        grid, share, [&](int64_t at) { return x[at]; },
        [&](int64_t, Vec vec) { add_deviations(sums, widen(vec), pivot); });
    sum_over_band<BLOCK_THREADS>(sums);
    if (!share.leads)
        return;
    store_band_stats(stats.at, N, 0, sums, pivot, share.end - top);
    store_partials<N>(on, share, stats);
}

template <typename Vec, bool PER_PIXEL>
static __global__ void __launch_bounds__(BLOCK_THREADS)
    sum_band_gradients(grid_2d grid, group_norm_call on)
{
    constexpr int N = Vec::N;
    const struct share share = batch_share(grid);
    float_pair<N> stats = {};
    if (!PER_PIXEL)
        stats = channel_pair<N>(on, on.stats, share.band / grid.bands, share.column);
    floats<2 *N> sums = {};
#pragma unroll 2
    for (int pixel = share.first; pixel < share.end; pixel += share.step) {
        const int64_t at = (int64_t)pixel * grid.columns + share.column;
        const floats<N> dy = widen(((const Vec *)on.dy)[at]);
        const floats<N> z = normalized<Vec>(on, PER_PIXEL ? pixel_stats<N>(on, pixel) : stats, at);
#pragma unroll
        for (int i = 0; i < N; i++) {
            sums[i] += dy[i] * z[i];
            sums[N + i] += dy[i];
        }
    }
    sum_over_band<BLOCK_THREADS>(sums);
    if (share.leads)
        store_partials<N>(on, share, sums);
}

/* A team for each group of each sample. */
struct group {
    int64_t sample, first; /* channel */
    int team, rank;
};

static DEVICE group my_group(const group_norm_call &on, int64_t threads, int team)
{
    const member me = my_team(threads, team);
    const int64_t channel = me.item * on.group_channels;
    return {channel / on.channels, channel % on.channels, team, me.rank};
}

/* The sum of term(band, channel, first partial, second partial), over the group's value count. */
template <typename Term>
static DEVICE float group_mean(const group_norm_call &on, const group &own, Term term)
{
    float sum = 0;
    for (int64_t i = own.rank; i < on.bands * on.group_channels; i += own.team) {
        const int64_t band = i / on.group_channels, c = own.first + i % on.group_channels;
        const float *partial = on.partials + (own.sample * on.bands + band) * on.channels + c;
        sum += term(band, c, partial[0], partial[partials_apart(on)]);
    }
    return team_sum(sum, own.team) / (float)(on.pixels * on.group_channels);
}

/* Gives each channel of the group the pair, in a [samples][2][channels]. */
static DEVICE void spread(const group_norm_call &on, const group &own, float *table, float a,
                          float b)
{
    table += 2 * own.sample * on.channels + own.first;
    for (int64_t i = own.rank; i < on.group_channels; i += own.team) {
        table[i] = a;
        table[on.channels + i] = b;
    }
}

static __global__ void join_stats(int64_t threads, int team, group_norm_call on)
{
    const group own = my_group(on, threads, team);
    const auto pixels = [&](int64_t band) {
        return (float)min(on.band_pixels, on.pixels - band * on.band_pixels);
    };
    const float pivot = on.partials[own.sample * on.bands * on.channels + own.first];
    const float mean = pivot + group_mean(on, own, [&](int64_t band, int64_t, float part, float) {
                           return pixels(band) * (part - pivot);
                       });
    const float variance =
        group_mean(on, own, [&](int64_t band, int64_t, float part, float within) {
            return pixels(band) * ((part - mean) * (part - mean) + within);
        });
    spread(on, own, on.stats, mean, 1 / sqrtf(variance + on.epsilon));
}

static __global__ void join_gradients(int64_t threads, int team, group_norm_call on)
{
    const group own = my_group(on, threads, team);
    const auto weight = [&](int64_t c) { return on.weight ? on.weight[c] : 1.0F; };
    const float gz = group_mean(
        on, own, [&](int64_t, int64_t c, float dy_z, float) { return weight(c) * dy_z; });
    const float g =
        group_mean(on, own, [&](int64_t, int64_t c, float, float dy) { return weight(c) * dy; });
    spread(on, own, on.means, gz, g);
}

template <typename Vec, bool BACKWARD>
static __global__ void apply_groups(int64_t vecs, group_norm_call on)
{
    constexpr int N = Vec::N;
    const int64_t at = thread_item(), columns = on.channels / N;
    if (at >= vecs)
        return;
    const int64_t sample = at / (on.pixels * columns), column = at % columns;
    const float_pair<N> stats = channel_pair<N>(on, on.stats, sample, column);
    if (BACKWARD)
        store_dx<Vec>(on, stats, channel_pair<N>(on, on.means, sample, column), at, column);
    else
        store_output<Vec>(on, stats, at, column);
}

/* The mean over a pixel's channels of term(vector's offset, column). */
template <int N, typename Term>
static DEVICE float pixel_mean(const group_norm_call &on, member me, int team, Term term)
{
    const int columns = (int)on.channels / N;
    float sum = 0;
    for (int column = me.rank; column < columns; column += team)
        sum += sum_of(term(me.item * columns + column, column));
    return team_sum(sum, team) / (float)on.channels;
}

template <typename Vec>
static __global__ void pixels_forward(int64_t threads, int team, group_norm_call on)
{
    constexpr int N = Vec::N;
    const member me = my_team(threads, team);
    const int columns = (int)on.channels / N;
    const Vec *x = (const Vec *)on.x;
    const float pivot = widen(x[me.item * columns])[0];
    const float mean = pivot + pixel_mean<N>(on, me, team, [&](int64_t at, int) {
                           return widen(x[at]) - splat<N>(pivot);
                       });
    const float variance = pixel_mean<N>(on, me, team, [&](int64_t at, int) {
        const floats<N> offset = widen(x[at]) - splat<N>(mean);
        return offset * offset;
    });
    const float scale = 1 / sqrtf(variance + on.epsilon);
    if (me.rank == 0) {
        on.stats[2 * me.item] = mean;
        on.stats[2 * me.item + 1] = scale;
    }
    for (int column = me.rank; column < columns; column += team)
        store_output<Vec>(on, {splat<N>(mean), splat<N>(scale)}, me.item * columns + column,
                          column);
}

template <typename Vec>
static __global__ void pixels_backward(int64_t threads, int team, group_norm_call on)
{
    constexpr int N = Vec::N;
    const member me = my_team(threads, team);
    const int columns = (int)on.channels / N;
    const float_pair<N> stats = pixel_stats<N>(on, me.item);
    const float gz = pixel_mean<N>(on, me, team, [&](int64_t at, int column) {
        return weighted_dy<Vec>(on, at, column) * normalized<Vec>(on, stats, at);
    });
    const float g = pixel_mean<N>(
        on, me, team, [&](int64_t at, int column) { return weighted_dy<Vec>(on, at, column); });
    for (int column = me.rank; column < columns; column += team)
        store_dx<Vec>(on, stats, {splat<N>(gz), splat<N>(g)}, me.item * columns + column, column);
}

#endif
