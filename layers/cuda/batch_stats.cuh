/* Batch statistics of a band of pixels, for any kernel that has its values at hand.
 *
 * The mean of squares less the squared mean would lose the variance when the mean is large. So
 * values are summed as deviations from a pivot, which is the band's own first pixel. */
#ifndef LAYERS_CUDA_BATCH_STATS_CUH
#define LAYERS_CUDA_BATCH_STATS_CUH

#include "layers/cuda/vector.cuh"

/* `sums` holds N sums of deviations, then N sums of their squares. */
template <int N>
static DEVICE void add_deviations(floats<2 * N> &sums, const floats<N> &x, const floats<N> &pivot)
{
#pragma unroll
    for (int i = 0; i < N; i++) {
        const float deviation = x[i] - pivot[i];
        sums[i] += deviation;
        sums[N + i] += deviation * deviation;
    }
}

/* Stores the mean and the biased variance of vector `column` into a band's [2][channels]. */
template <int N>
static DEVICE void store_band_stats(float *stats, int channels, int column,
                                    const floats<2 * N> &sums, const floats<N> &pivot, int pixels)
{
    const float each = 1 / (float)pixels;
#pragma unroll
    for (int i = 0; i < N; i++) {
        const float offset = sums[i] * each, variance = sums[N + i] * each - offset * offset;
        stats[column * N + i] = pivot[i] + offset;
        stats[channels + column * N + i] = variance < 0 ? 0 : variance;
    }
}

#endif
