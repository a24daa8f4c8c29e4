#include "layers/conv/cpu/pairs.h"

#ifdef SIMD_BF16

SIMD_INLINE vec round_in_turn(vec low, vec high)
{
    __asm__("vcvtne2ps2bf16 %1, %2, %0" : "=v"(low) : "v"(low), "v"(high));
    return low;
}

SIMD_INLINE vec round_and_interleave(vec first, vec second)
{
    const ivec order = lane_numbers() | (lane_numbers() + LANES) << 16;
    __asm__("vpermw %1, %2, %0" : "=v"(first) : "v"(round_in_turn(first, second)), "v"(order));
    return first;
}

#else

/* To the high half, as VCVTNE2PS2BF16: ties go to even, a NaN stays one, and denormals become 0. */
SIMD_INLINE uvec rounded(vec value)
{
    const uvec bits = (uvec)value, magnitude = bits & 0x7fffffffU;
    const vec nearest = (vec)(bits + 0x7fffU + (bits >> 16 & 1U));
    const vec kept = vec_select(magnitude > 0x7f800000U, (vec)(bits | 0x400000U), nearest);
    return (uvec)vec_zero_where(magnitude < 0x800000U, kept) & 0xffff0000U;
}

SIMD_INLINE vec round_and_interleave(vec first, vec second)
{
    return (vec)(rounded(first) >> 16 | rounded(second));
}

SIMD_INLINE vec round_in_turn(vec low, vec high)
{
    return round_and_interleave(vec_permute_two(low, high, 2 * lane_numbers()),
                                vec_permute_two(low, high, 2 * lane_numbers() + 1));
}

#endif

void pair_along(const float *from, int64_t floats, float *to)
{
    const int64_t both = 2 * (int64_t)LANES;
    for (; floats >= both; floats -= both, from += both, to += LANES)
        vec_store(to, round_in_turn(vec_load(from), vec_load(from + LANES)));
    if (floats > 0)
        vec_store(to, round_in_turn(vec_load_part(from, floats),
                                    floats > LANES ? vec_load_part(from + LANES, floats - LANES)
                                                   : (vec){0}));
}

SIMD_INLINE void pair_step(const float *first, const float *second, float *to, int64_t at,
                           int64_t left)
{
    vec_store(to + at, round_and_interleave(vec_load_part(first + at, left),
                                            second ? vec_load_part(second + at, left) : (vec){0}));
}

void pair_rows(const float *first, const float *second, int64_t floats, float *to)
{
    FOR_EACH_VECTOR(floats, pair_step, first, second, to);
}
