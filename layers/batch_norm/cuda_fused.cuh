/* Batch norm's arithmetic on one vector, for its own kernels and for those that do its fusions. */
#ifndef LAYERS_BATCH_NORM_CUDA_FUSED_CUH
#define LAYERS_BATCH_NORM_CUDA_FUSED_CUH

#include "layers/cuda/launch_2d.cuh"

extern "C" {
#include "layers/batch_norm/cuda_fused.h"
#include "layers/cuda/reduce.h"
}

/* The constants of a thread's channels. */
template <int N> struct channel_norm {
    floats<N> mean, scale, bias;
};

template <int N> static DEVICE channel_norm<N> load_norm(const struct fused_norm &fused, int column)
{
    return {load_channels<N>(fused.saved + SAVED_MEAN * fused.channels, column),
            load_channels<N>(fused.saved + SAVED_SCALE * fused.channels, column),
            load_channels<N>(fused.saved + SAVED_BIAS * fused.channels, column)};
}

template <int N>
static DEVICE channel_norm<N> load_norm_if_any(const struct fused_norm &fused, int column)
{
    return fused.saved ? load_norm<N>(fused, column) : channel_norm<N>{};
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
static DEVICE Vec apply_norm(const struct fused_norm &fused, const channel_norm<Vec::N> &constants,
                             Vec x)
{
    const floats<Vec::N> y = normalized(constants, widen(x));
    return narrow<Vec>(fused.relu ? relu(y) : y);
}

template <int N> static DEVICE uint8_t relu_mask(const floats<N> &y)
{
    uint32_t mask = 0;
#pragma unroll
    for (int i = 0; i < N; i++)
        mask |= y[i] <= 0 ? 0 : 1U << i;
    return (uint8_t)mask;
}

/* What a dReLU reads for one vector of the gradient. */
template <typename Vec> struct drelu_inputs {
    Vec x;
    uint32_t mask;
};

template <typename Vec>
static DEVICE drelu_inputs<Vec> load_drelu(const struct fused_norm &fused, int64_t at)
{
    return {((const Vec *)fused.x)[at], fused.mask ? fused.mask[at] : 0U};
}

/* One thread's part of a dReLU: a column's constants, and its sums of g and of g (x - mean). */
template <typename Vec> struct drelu {
    static constexpr int N = Vec::N;
    const struct fused_norm &fused;
    const channel_norm<N> constants;
    floats<2 *N> sums = {};

    DEVICE drelu(const struct fused_norm &to, int column)
        : fused(to), constants(load_norm_if_any<N>(to, column))
    {
    }

    DEVICE floats<N> masked(floats<N> gradient, const drelu_inputs<Vec> &inputs) const
    {
        if (fused.mask) {
#pragma unroll
            for (int i = 0; i < N; i++)
                gradient[i] = inputs.mask >> i & 1 ? gradient[i] : 0;
        } else if (fused.relu) {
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
     * vector as it was rounded, less what an earlier dReLU has counted. */
    DEVICE Vec pass(const floats<N> &own, Vec earlier, const drelu_inputs<Vec> &inputs)
    {
        const Vec stored = narrow<Vec>(masked(own + widen(earlier), inputs));
        count(widen(stored) - widen(fused.drelu_done ? earlier : Vec{}), inputs.x);
        return stored;
    }

    /* Into partials[bands][2][channels], once the band's threads have added up their sums. */
    DEVICE void store(float *partials, int64_t band, int column) const
    {
#pragma unroll
        for (int i = 0; i < 2 * N; i++)
            partials[(2 * band + i / N) * fused.channels + column * N + i % N] = sums[i];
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
static inline int64_t norm_bytes(const struct fused_norm &fused)
{
    return fused.saved ? float_bytes(3 * (int64_t)fused.channels) : 0;
}

/* What a dReLU, if there is one, reads for so many pixels and writes for so many bands. */
template <typename Vec>
static inline int64_t drelu_bytes(const struct fused_norm &fused, int64_t pixels, int64_t bands)
{
    if (!fused.saved)
        return 0;
    const int64_t vec_bytes = sizeof(Vec) + (fused.mask ? 1 : 0);
    return norm_bytes(fused) + pixels * fused.channels / Vec::N * vec_bytes +
           float_bytes(2 * bands * fused.channels);
}

/* Brings a dReLU's partial sums into the norm's. */
static inline rondo_status merge_drelu(struct device *device, const struct fused_norm &fused,
                                       const float *partials, int64_t bands)
{
    return cuda_sum_rows(device, partials, bands, 2 * (int64_t)fused.channels, fused.sums,
                         fused.drelu_done);
}

#endif
