/* What max pooling saves on the GPU, and the gradient that follows from it: for the pool's own
 * backward, and for a batch norm that does it instead. */
#ifndef LAYERS_POOL_CUDA_WINNERS_CUH
#define LAYERS_POOL_CUDA_WINNERS_CUH

#include "layers/cuda_window.cuh"

/* The winning tap of each channel in a pack. */
template <int N> struct alignas(N) taps {
    uint8_t at[N];
};

/* With norm_unpools, `saved` has the winners' x before their taps. */
static inline int64_t winning_taps_offset(const struct layer *pool)
{
    return pool->norm_unpools ? round_up(shape_bytes(pool->output), TENSOR_ALIGNMENT) : 0;
}

static inline int64_t winning_taps_bytes(const struct layer *pool, int64_t batch)
{
    return pool->training ? batch * shape_sample_elements(pool->output) : 0;
}

static inline struct cuda_window pool_window(const struct layer *pool)
{
    return make_window((const rondo_window *)pool->config, NO_DILATION, pool->inputs[0],
                       pool->output);
}

template <typename Pack> struct max_gradient {
    struct cuda_window window;
    const Pack *dy;
    const taps<Pack::N> *winners;

    max_gradient(const struct layer *pool, const void *saved, const void *output_gradient)
        : window(pool_window(pool)), dy((const Pack *)output_gradient),
          winners((const taps<Pack::N> *)((const char *)saved + winning_taps_offset(pool)))
    {
    }

    /* Of one pack of an input pixel. */
    DEVICE floats<Pack::N> operator()(int pixel, int columns, int column) const
    {
        floats<Pack::N> sum = {};
        for_each_cover(window, pixel, [&](int64_t output, int tap) {
            const int64_t at = output * columns + column;
            const taps<Pack::N> winner = winners[at];
            const floats<Pack::N> gradient = widen(dy[at]);
#pragma unroll
            for (int i = 0; i < Pack::N; i++)
                sum[i] += winner.at[i] == tap ? gradient[i] : 0;
        });
        return sum;
    }
};

#endif
