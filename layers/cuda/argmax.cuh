/* What max pooling saves on the GPU, and the gradient that follows from it: for the pool's own
 * backward, and for a batch norm that does it instead. */
#ifndef LAYERS_CUDA_ARGMAX_CUH
#define LAYERS_CUDA_ARGMAX_CUH

#include "layers/cuda/window.cuh"

extern "C" {
#include "layers/pool_config.h"
}

#include <type_traits>

/* Four bits for each channel of a vector. */
template <int N>
using nibbles = std::conditional_t<N == 8, uint32_t, std::conditional_t<N == 4, uint16_t, uint8_t>>;

template <int N> static DEVICE uint32_t in_each_nibble(int value)
{
    return (value & 15) * (0x11111111U >> 4 * (8 - N));
}

/* The winning tap of each of the output's elements. The high halves of those bytes lie in a plane
 * of their own, which a window of up to 16 taps does without. */
template <typename Vec> struct winning_taps {
    static constexpr int N = Vec::N;
    nibbles<N> *low, *high;

    DEVICE void store(int64_t at, const int (&taps)[N]) const
    {
        uint32_t lows = 0, highs = 0;
#pragma unroll
        for (int i = 0; i < N; i++) {
            lows |= (uint32_t)(taps[i] & 15) << 4 * i;
            highs |= (uint32_t)(taps[i] >> 4) << 4 * i;
        }
        low[at] = (nibbles<N>)lows;
        if (high)
            high[at] = (nibbles<N>)highs;
    }

    /* Nibble i is zero if `tap` won in channel i. */
    DEVICE uint32_t compare(int64_t at, int tap) const
    {
        return (low[at] ^ in_each_nibble<N>(tap)) |
               (high ? high[at] ^ in_each_nibble<N>(tap >> 4) : 0);
    }
};

static inline int tap_planes(const struct layer *pool)
{
    return !pool->training ? 0 : window_taps(pool_window_of(pool)) > 16 ? 2 : 1;
}

template <typename Vec> static int64_t winning_taps_bytes(const struct layer *pool, int64_t batch)
{
    const int64_t vecs = batch * shape_sample_elements(pool->output) / Vec::N;
    return tap_planes(pool) * vecs * (int64_t)sizeof(nibbles<Vec::N>);
}

/* With norm_unpools, `saved` has the winners' x before their taps. */
static inline int64_t winning_taps_offset(const struct layer *pool)
{
    return pool->norm_unpools ? round_up(shape_bytes(pool->output), TENSOR_ALIGNMENT) : 0;
}

/* All NULL in inference. */
template <typename Vec>
static winning_taps<Vec> winning_taps_of(const struct layer *pool, const void *saved)
{
    if (!pool->training)
        return {};
    auto *const low = (nibbles<Vec::N> *)((char *)saved + winning_taps_offset(pool));
    const int64_t vecs = pool->output.n * shape_sample_elements(pool->output) / Vec::N;
    return {low, tap_planes(pool) == 2 ? low + vecs : nullptr};
}

static inline struct volume_window pool_window(const struct layer *pool)
{
    return make_volume_window(pool_window_of(pool), pool->inputs[0], pool->output);
}

template <typename Vec> struct max_gradient {
    struct volume_window window;
    const Vec *dy;
    winning_taps<Vec> winners;

    max_gradient(const struct layer *pool, const void *saved, const void *output_gradient)
        : window(pool_window(pool)), dy((const Vec *)output_gradient),
          winners(winning_taps_of<Vec>(pool, saved))
    {
    }

    /* Of one vector of an input pixel. */
    DEVICE floats<Vec::N> operator()(int pixel, int columns, int column) const
    {
        floats<Vec::N> sum = {};
        for_each_cover(window, pixel, [&](int64_t output, int tap) {
            const int64_t at = output * columns + column;
            const uint32_t losers = winners.compare(at, tap);
            const floats<Vec::N> gradient = widen(dy[at]);
#pragma unroll
            for (int i = 0; i < Vec::N; i++)
                sum[i] += losers >> 4 * i & 15 ? 0 : gradient[i];
        });
        return sum;
    }
};

#endif
