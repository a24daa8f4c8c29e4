/* Grouped layers as dense products. The channels that one tile makes read only a *span* of the
 * other side's, which is as wide for every tile. Each call spreads the weights over those spans,
 * with zeros between groups. That wastes products, but narrow groups are bound by memory anyway. */
#ifndef LAYERS_CONV_CUDA_MMA_GROUPS_CUH
#define LAYERS_CONV_CUDA_MMA_GROUPS_CUH

#include "layers/conv/cuda/mma/tile.cuh"
#include "layers/cuda/window.cuh"

extern "C" {
#include "layers/conv/cuda/algorithm.h"
}

struct group_spans {
    struct divisor made; /* channels in each group, on the side that the tiles make */
    int read;            /* and on the other */
    int vecs, last;      /* of a span, and where the last may begin */

    /* Where the span begins of the tile whose first channel is `left`. */
    DEVICE int first_vec(int left) const
    {
        return min(divide(left, made).quotient * read / VEC, last);
    }
};

/* Without groups, the one span has all channels. */
static inline struct group_spans group_spans_of(const struct conv_problem *problem,
                                                enum conv_pass pass, int64_t tile)
{
    const bool backward = pass == CONV_DGRAD;
    const int64_t channels = (backward ? problem->x : problem->y).c,
                  other = (backward ? problem->y : problem->x).c;
    const int64_t made = channels / problem->groups, read = other / problem->groups;
    int64_t vecs = 0;
    for (int64_t left = 0; left < channels; left += tile) {
        const int64_t end = ceil_div(min64(left + tile, channels), made) * read;
        vecs = max64(vecs, ceil_div(end, VEC) - left / made * read / VEC);
    }
    return {make_divisor(made), (int)read, (int)vecs, (int)(other / VEC - vecs)};
}

struct spreading {
    struct group_spans spans;
    int tile, taps, channels; /* the last on the side that the tiles make */
};

/* Forward's become [K][taps][span], and dgrad's [span][taps][C]. */
template <bool BACKWARD>
static __global__ void spread_weights(int64_t count, const struct spreading to, const uint16_t *w,
                                      uint16_t *spread)
{
    if (thread_item() >= count)
        return;
    const int at = (int)thread_item(), inner = BACKWARD ? to.channels : to.spans.vecs * VEC;
    const int outer = at / inner / to.taps, tap = at / inner % to.taps;
    const int channel = BACKWARD ? at % inner : outer;
    const int other =
        to.spans.first_vec(channel / to.tile * to.tile) * VEC + (BACKWARD ? outer : at % inner);
    const struct division own = divide(channel, to.spans.made);
    const int within = other - own.quotient * to.spans.read;
    if (within < 0 || within >= to.spans.read)
        spread[at] = 0;
    else if (BACKWARD)
        spread[at] = w[((int64_t)other * to.taps + tap) * to.spans.made.value + own.remainder];
    else
        spread[at] = w[((int64_t)channel * to.taps + tap) * to.spans.read + within];
}

/* Adds each weight's part of partials[splits][K][taps][span] to its gradient. */
static __global__ void gather_weight_gradients(int64_t count, const struct spreading from,
                                               int splits, const float *partials, float *dw)
{
    if (thread_item() >= count)
        return;
    const int at = (int)thread_item(), row = at / from.spans.read, k = row / from.taps;
    const int other = divide(k, from.spans.made).quotient * from.spans.read + at % from.spans.read;
    const int64_t span = from.spans.vecs * VEC;
    partials += row * span + other - from.spans.first_vec(k / from.tile * from.tile) * VEC;
    float sum = 0;
    for (int split = 0; split < splits; split++)
        sum += partials[split * span * from.taps * from.channels];
    dw[at] += sum;
}

static inline struct spreading spreading_of(const struct conv_problem *problem, enum conv_pass pass,
                                            int tile)
{
    return {group_spans_of(problem, pass, tile), tile, (int)conv_taps(problem),
            (int)(pass == CONV_DGRAD ? problem->x : problem->y).c};
}

/* The weights that the product takes. */
static inline int64_t spread_count(const struct spreading &spreading)
{
    return (int64_t)spreading.channels * spreading.taps * spreading.spans.vecs * VEC;
}

/* They begin the workspace of forward and dgrad. */
static inline int64_t spread_bytes(const struct conv_problem *problem,
                                   const struct spreading &spreading)
{
    return problem->groups > 1 ? round_up(2 * spread_count(spreading), TENSOR_ALIGNMENT) : 0;
}

/* Points the operands at the spread weights, and at the workspace after those. */
static inline rondo_status spread_operands(const struct conv_problem *problem, enum conv_pass pass,
                                           const struct spreading &spreading,
                                           struct conv_operands *operands)
{
    if (problem->groups == 1)
        return RONDO_OK;
    const int64_t count = spread_count(spreading);
    const auto spread_kernel = pass == CONV_DGRAD ? spread_weights<true> : spread_weights<false>;
    TRY(LAUNCH_ITEMS(spread_kernel, problem->device, conv_weight_bytes(problem) + 2 * count, count,
                     spreading, (const uint16_t *)operands->w, (uint16_t *)operands->workspace));
    operands->w = operands->workspace;
    operands->workspace = (char *)operands->workspace + spread_bytes(problem, spreading);
    return RONDO_OK;
}

#endif
