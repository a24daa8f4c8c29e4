/* The kernels of batch norm + add + ReLU. */
#ifndef LAYERS_BATCH_NORM_CUDA_KERNELS_CUH
#define LAYERS_BATCH_NORM_CUDA_KERNELS_CUH

#include "layers/batch_norm/cuda_link.cuh"

extern "C" {
#include "layers/batch_norm/batch_norm.h"
}

/* Per-channel fp32 vectors. */
struct norm_vectors {
    const float *mean, *variance, *weight, *bias;
};

static DEVICE float inverse_std(float variance)
{
    return rsqrtf(variance + (float)NORM_EPSILON);
}

template <int N>
static DEVICE channel_norm<N> derive_norm(const struct norm_vectors &vectors, int column)
{
    channel_norm<N> constants = {load_channels<N>(vectors.mean, column),
                                 load_channels<N>(vectors.weight, column),
                                 load_channels<N>(vectors.bias, column)};
    const floats<N> variance = load_channels<N>(vectors.variance, column);
#pragma unroll
    for (int i = 0; i < N; i++)
        constants.scale[i] *= inverse_std(variance[i]);
    return constants;
}

/* Where a training forward leaves the batch's moments. All NULL for inference. */
struct statistics {
    float *saved, *mean_sums, *variance_sums;
    float mean_weight, variance_weight;
};

static DEVICE void record_channel(const struct statistics &to, const struct norm_vectors &from,
                                  int channels, int c)
{
    const channel_norm<1> constants = derive_norm<1>(from, c);
    const float mean = constants.mean[0], variance = from.variance[c];
    to.saved[SAVED_MEAN * channels + c] = mean;
    to.saved[SAVED_SCALE * channels + c] = constants.scale[0];
    to.saved[SAVED_BIAS * channels + c] = constants.bias[0];
    to.saved[SAVED_VARIANCE * channels + c] = variance;
    to.mean_sums[c] += to.mean_weight * mean;
    to.variance_sums[c] += to.variance_weight * variance;
}

/* All of forward, for a norm that its reader applies. */
static __global__ void batch_norm_record(int64_t channels, struct norm_vectors vectors,
                                         struct statistics statistics)
{
    if (thread_item() < channels)
        record_channel(statistics, vectors, (int)channels, (int)thread_item());
}

template <typename Pack> struct forward_tensors {
    const Pack *x, *residual;
    struct norm_link residual_norm;
    bool with_relu;
    Pack *y;
    uint8_t *mask; /* or NULL */
};

template <typename Pack>
static __global__ void __launch_bounds__(BLOCK_THREADS, 2)
    batch_norm_forward(struct sweep sweep, struct norm_vectors vectors,
                       struct statistics statistics, const forward_tensors<Pack> tensors)
{
    constexpr int N = Pack::N;
    struct row {
        Pack x, residual;
    };
    const struct share share = my_share(sweep);
    const struct norm_link &link = tensors.residual_norm;
    const channel_norm<N> constants = derive_norm<N>(vectors, share.column);
    const channel_norm<N> of_residual = load_norm_if_any<N>(link, share.column);
    for_each_row(
        sweep, share,
        [&](int64_t at) {
            return row{tensors.x[at], tensors.residual ? tensors.residual[at] : Pack{}};
        },
        [&](int64_t at, const row &loaded) {
            floats<N> value = normalized(constants, widen(loaded.x));
            if (tensors.residual)
                value = value + widen(link.saved ? apply_norm(link, of_residual, loaded.residual)
                                                 : loaded.residual);
            tensors.y[at] = narrow<Pack>(tensors.with_relu ? relu(value) : value);
            if (tensors.mask)
                tensors.mask[at] = relu_mask(value);
        });
    if (!statistics.saved || share.band > 0 || !share.active)
        return;
    for (int i = (int)threadIdx.y; i < N; i += sweep.depth)
        record_channel(statistics, vectors, sweep.columns * N, share.column * N + i);
}

/* Each row is two or three loads, so fewer rows keep as many bytes in flight. */
constexpr int BACKWARD_UNROLL = 2;

/* The gate's sums, where no reader took that job. It leaves the gradient as it is. */
template <typename Pack>
static __global__ void __launch_bounds__(BLOCK_THREADS, 2)
    batch_norm_sum_bands(struct sweep sweep, struct norm_link link, const Pack *dy, float *partials)
{
    struct row {
        Pack dy;
        gate_inputs<Pack> inputs;
    };
    const struct share share = my_share(sweep);
    gate<Pack> own(link, share.column);
    for_each_row<BACKWARD_UNROLL>(
        sweep, share,
        [&](int64_t at) {
            return row{dy[at], load_gate<Pack>(link, at)};
        },
        [&](int64_t, const row &loaded) {
            own.count(own.masked(widen(loaded.dy), loaded.inputs), loaded.inputs.x);
        });
    own.finish_band(partials, share);
}

/* Adds the parameters' gradients to their sums, and leaves in line[2][channels] the offset and the
 * slope by which dx = scale (g - offset - slope (x - mean)). */
static __global__ void __launch_bounds__(SWEEP_MAX_THREADS)
    batch_norm_merge_bands(struct sweep sweep, const float *__restrict__ partials,
                           const float *variance, float pixels, float *weight_sums,
                           float *bias_sums, float *line)
{
    const struct share share = my_share(sweep);
    const int c = share.column;
    floats<2> sums = {};
#pragma unroll 8
    for (int band = share.first; band < share.end; band += share.step) {
        const float *partial = partials + (int64_t)band * 2 * sweep.columns + c;
        sums[0] += partial[0];
        sums[1] += partial[sweep.columns];
    }
    sum_over_band<SWEEP_MAX_THREADS>(sums);
    if (!share.leads)
        return;
    const float inverse = inverse_std(variance[c]), weight_gradient = sums[1] * inverse;
    bias_sums[c] += sums[0];
    weight_sums[c] += weight_gradient;
    line[c] = sums[0] / pixels;
    line[sweep.columns + c] = weight_gradient * inverse / pixels;
}

template <typename Pack> struct backward_tensors {
    struct norm_link own; /* without its ReLU, if a reader has gated dy */
    const Pack *dy;
    const float *line;
    Pack *dx, *dresidual; /* either may be NULL */
    bool accumulate_x, accumulate_residual;
    /* A norm with no ReLU before the residual, whose gate is then only its sums. */
    struct norm_link residual_norm;
    float *partials;
};

template <typename Pack, bool GATES>
static __global__ void __launch_bounds__(BLOCK_THREADS, 2)
    batch_norm_backward(struct sweep sweep, const backward_tensors<Pack> tensors)
{
    constexpr int N = Pack::N;
    struct row {
        Pack dy, residual_x;
        gate_inputs<Pack> inputs;
    };
    const struct share share = my_share(sweep);
    const gate<Pack> own(tensors.own, share.column);
    gate<Pack> residual(tensors.residual_norm, share.column);
    const floats<N> offset = load_channels<N>(tensors.line, share.column);
    const floats<N> slope = load_channels<N>(tensors.line, sweep.columns + share.column);
    for_each_row<BACKWARD_UNROLL>(
        sweep, share,
        [&](int64_t at) {
            return row{tensors.dy[at], GATES ? ((const Pack *)residual.link.x)[at] : Pack{},
                       load_gate<Pack>(own.link, at)};
        },
        [&](int64_t at, const row &loaded) {
            const floats<N> x = widen(loaded.inputs.x);
            floats<N> gradient = own.masked(widen(loaded.dy), loaded.inputs), result;
#pragma unroll
            for (int i = 0; i < N; i++)
                result[i] = own.constants.scale[i] *
                            (gradient[i] - offset[i] - slope[i] * (x[i] - own.constants.mean[i]));
            if (tensors.dx)
                store_gradient(tensors.dx + at, result, tensors.accumulate_x);
            if (tensors.dresidual)
                gradient = widen(
                    store_gradient(tensors.dresidual + at, gradient, tensors.accumulate_residual));
            if (GATES)
                residual.count(gradient, loaded.residual_x);
        });
    if constexpr (GATES)
        residual.finish_band(tensors.partials, share);
}

static __global__ void batch_norm_join_shares(int64_t channels, struct layer_shares shares,
                                              bool moments, float *joined)
{
    if (thread_item() < channels)
        batch_norm_join(shares, channels, thread_item(), moments, joined);
}

#endif
