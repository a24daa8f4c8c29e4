/* Batch norm's arithmetic on one vector, for its own kernels and for those that do its jobs. */
#ifndef LAYERS_BATCH_NORM_CUDA_LINK_CUH
#define LAYERS_BATCH_NORM_CUDA_LINK_CUH

#include "layers/cuda/launch_2d.cuh"

extern "C" {
#include "layers/batch_norm/cuda_link.h"
#include "layers/cuda/reduce.h"
}

/* The constants of a thread's channels. */
template <int N> struct channel_norm {
    floats<N> mean, scale, bias;
};

template <int N> static DEVICE channel_norm<N> load_norm(const struct norm_link &link, int column)
{
    return {load_channels<N>(link.saved + SAVED_MEAN * link.channels, column),
            load_channels<N>(link.saved + SAVED_SCALE * link.channels, column),
            load_channels<N>(link.saved + SAVED_BIAS * link.channels, column)};
}

template <int N>
static DEVICE channel_norm<N> load_norm_if_any(const struct norm_link &link, int column)
{
    return link.saved ? load_norm<N>(link, column) : channel_norm<N>{};
}

/* The explicit fma gives the same bits in every kernel, so backward finds forward's ReLU mask. */
template <int N> static DEVICE floats<N> normalized(const channel_norm<N> &constants, floats<N> x)
{
#pragma unroll
    for (int i = 0; i < N; i++)
        x[i] = fmaf(x[i] - constants.mean[i], constants.scale[i], constants.bias[i]);
    return x;
}

/* What the norm would have stored for x, to the bit. */
template <typename Vec>
static DEVICE Vec apply_norm(const struct norm_link &link, const channel_norm<Vec::N> &constants,
                             Vec x)
{
    const floats<Vec::N> y = normalized(constants, widen(x));
    return narrow<Vec>(link.relu ? relu(y) : y);
}

template <int N> static DEVICE uint8_t relu_mask(const floats<N> &y)
{
    uint32_t mask = 0;
#pragma unroll
    for (int i = 0; i < N; i++)
        mask |= y[i] <= 0 ? 0 : 1U << i;
    return (uint8_t)mask;
}

/* What a gate reads for one vector of the gradient. */
template <typename Vec> struct gate_inputs {
    Vec x;
    uint32_t mask;
};

template <typename Vec>
static DEVICE gate_inputs<Vec> load_gate(const struct norm_link &link, int64_t at)
{
    return {((const Vec *)link.x)[at], link.mask ? link.mask[at] : 0U};
}

/* One thread's part of a gate: a column's constants, and its sums of g and of g (x - mean). */
template <typename Vec> struct gate {
    static constexpr int N = Vec::N;
    const struct norm_link &link;
    const channel_norm<N> constants;
    floats<2 *N> sums = {};

    DEVICE gate(const struct norm_link &to, int column)
        : link(to), constants(load_norm_if_any<N>(to, column))
    {
    }

    DEVICE floats<N> masked(floats<N> gradient, const gate_inputs<Vec> &inputs) const
    {
        if (link.mask) {
#pragma unroll
            for (int i = 0; i < N; i++)
                gradient[i] = inputs.mask >> i & 1 ? gradient[i] : 0;
        } else if (link.relu) {
            gradient = relu_gradient(gradient, normalized(constants, widen(inputs.x)));
        }
        return gradient;
    }

    DEVICE void count(const floats<N> &gradient, Vec x)
    {
        const floats<N> values = widen(x);
#pragma unroll
        for (int i = 0; i < N; i++) {
            sums[i] += gradient[i];
            sums[N + i] += gradient[i] * (values[i] - constants.mean[i]);
        }
    }

    /* Gives the vector to store when `own` is added to the `earlier` gradient. The sums are of that
     * vector as it was rounded, less what an earlier gate has counted. */
    DEVICE Vec pass(const floats<N> &own, Vec earlier, const gate_inputs<Vec> &inputs)
    {
        const Vec stored = narrow<Vec>(masked(own + widen(earlier), inputs));
        count(widen(stored) - widen(link.gated ? earlier : Vec{}), inputs.x);
        return stored;
    }

    /* Into partials[bands][2][channels], once the band's threads have added up their sums. */
    DEVICE void store(float *partials, int64_t band, int column) const
    {
#pragma unroll
        for (int i = 0; i < 2 * N; i++)
            partials[(2 * band + i / N) * link.channels + column * N + i % N] = sums[i];
    }

    /* Both of those steps, for all threads of a 2-D launch's block. */
    DEVICE void finish_band(float *partials, const struct share &share)
    {
        sum_over_band<BLOCK_THREADS>(sums);
        if (share.leads)
            store(partials, share.band, share.column);
    }
};

/* What load_norm reads, over all threads. */
static inline int64_t norm_bytes(const struct norm_link &link)
{
    return link.saved ? float_bytes(3 * (int64_t)link.channels) : 0;
}

/* What a gate, if there is one, reads for so many pixels and writes for so many bands. */
template <typename Vec>
static inline int64_t gate_bytes(const struct norm_link &link, int64_t pixels, int64_t bands)
{
    if (!link.saved)
        return 0;
    const int64_t vec_bytes = sizeof(Vec) + (link.mask ? 1 : 0);
    return norm_bytes(link) + pixels * link.channels / Vec::N * vec_bytes +
           float_bytes(2 * bands * link.channels);
}

/* Brings a gate's partial sums into the norm's. */
static inline rondo_status merge_gate(struct device *device, const struct norm_link &link,
                                      const float *partials, int64_t bands)
{
    return cuda_sum_rows(device, partials, bands, 2 * (int64_t)link.channels, link.sums,
                         link.gated);
}

#endif
