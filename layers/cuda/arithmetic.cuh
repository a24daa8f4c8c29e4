/* Products of a thread's floats, and sums over a team: neighbouring threads of a warp, a power of
 * two in number. */
#ifndef LAYERS_CUDA_ARITHMETIC_CUH
#define LAYERS_CUDA_ARITHMETIC_CUH

#include "layers/cuda/vector.cuh"

template <int N> static DEVICE floats<N> splat(float value)
{
    floats<N> all;
#pragma unroll
    for (int i = 0; i < N; i++)
        all[i] = value;
    return all;
}

template <int N> static DEVICE floats<N> operator*(floats<N> a, const floats<N> &b)
{
#pragma unroll
    for (int i = 0; i < N; i++)
        a[i] *= b[i];
    return a;
}

template <int N> static DEVICE float sum_of(const floats<N> &values)
{
    float sum = values[0];
#pragma unroll
    for (int i = 1; i < N; i++)
        sum += values[i];
    return sum;
}

/* The smallest team with a thread for each of `items`, or else a warp. */
static inline int team_for(int64_t items)
{
    int team = 1;
    while (team < items && team < WARP_THREADS)
        team *= 2;
    return team;
}

/* The whole warp calls it, and each thread gets its team's sum. */
static DEVICE float team_sum(float value, int team)
{
    for (int flip = team / 2; flip > 0; flip /= 2)
        value += __shfl_xor_sync(~0U, value, flip);
    return value;
}

/* This thread's place in a launch of `threads`, with a team for each item. A thread past the end
 * gets item 0 and a rank past any count, so it only takes part in the sums. */
struct member {
    int64_t item;
    int rank;
};

static DEVICE struct member my_team(int64_t threads, int team)
{
    const int64_t at = thread_item();
    return at < threads ? member{at / team, (int)at & (team - 1)} : member{0, INT32_MAX};
}

#endif
