/* Sums across the lanes of a CPU vector. */
#ifndef LAYERS_CPU_LANES_H
#define LAYERS_CPU_LANES_H

#include "core/simd.h"

/* Quarter by quarter, which keeps the chain of additions short. */
SIMD_INLINE float vec_sum(vec value)
{
    float four[4] = {value[0], value[1], value[2], value[3]};
    for (int i = 4; i < LANES; i += 4) {
        for (int j = 0; j < 4; j++)
            four[j] += value[i + j];
    }
    return (four[0] + four[2]) + (four[1] + four[3]);
}

/* Zeroes the lanes from `left` on. */
SIMD_INLINE vec vec_first(vec value, int64_t left)
{
    for (int64_t i = left; i < LANES; i++)
        value[i] = 0;
    return value;
}

#endif
