/* The vector type that CPU kernels are written over. Files named cpu*.c are compiled once for each
 * instruction set, with SIMD_ISA as its name and SIMD_LANES floats in a vector. */
#ifndef CORE_SIMD_H
#define CORE_SIMD_H

#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* The lanes of the masked loads and stores, if there are any. ASan would not check them. */
#if !defined(__SANITIZE_ADDRESS__) && \
    ((SIMD_LANES == 16 && defined(__AVX512F__)) || (SIMD_LANES == 8 && defined(__AVX2__)))
#define SIMD_MASKS SIMD_LANES
#include <immintrin.h>
#else
#define SIMD_MASKS 0
#endif

/* Gives each compilation its own copy of an external name. */
#define PER_ISA(name) PER_ISA_JOIN(name, SIMD_ISA)
#define PER_ISA_JOIN(name, isa) PER_ISA_PASTE(name, isa)
#define PER_ISA_PASTE(name, isa) name##_##isa

/* For code whose loops must see their callers' constants. */
#define SIMD_INLINE static inline __attribute__((always_inline))
#ifdef __SANITIZE_ADDRESS__
/* With a check at each access, the copies would take minutes to compile. */
#define UNROLLED _Pragma("GCC unroll 1")
#else
#define UNROLLED _Pragma("GCC unroll 8")
#endif

enum { LANES = SIMD_LANES, CACHE_LINE_FLOATS = 16 };

typedef float vec __attribute__((vector_size(4 * SIMD_LANES)));
typedef int32_t ivec __attribute__((vector_size(4 * SIMD_LANES))); /* comparisons give 0 or -1 */
typedef float unaligned_vec __attribute__((vector_size(4 * SIMD_LANES), aligned(4)));

SIMD_INLINE vec vec_splat(float value)
{
    return value - (vec){0}; /* x - 0 is x for every x, so this compiles to a broadcast */
}

SIMD_INLINE vec vec_load(const float *from)
{
    return *(const unaligned_vec *)from;
}

SIMD_INLINE void vec_store(float *to, vec value)
{
    *(unaligned_vec *)to = value;
}

/* The "part" forms touch only the first `left` floats when fewer than a vector are left. */
SIMD_INLINE vec vec_load_part(const float *from, int64_t left)
{
    if (__builtin_expect(left >= LANES, 1))
        return vec_load(from);
#if SIMD_MASKS == 16
    return (vec)_mm512_maskz_loadu_ps((__mmask16)((1U << left) - 1), from);
#elif SIMD_MASKS == 8
    return (vec)_mm256_maskload_ps(from, (__m256i)((ivec){0, 1, 2, 3, 4, 5, 6, 7} < (int32_t)left));
#else
    float lanes[LANES] = {0};
    memcpy(lanes, from, (size_t)left * sizeof *lanes);
    return vec_load(lanes);
#endif
}

SIMD_INLINE void vec_store_part(float *to, int64_t left, vec value)
{
    if (__builtin_expect(left >= LANES, 1)) {
        vec_store(to, value);
        return;
    }
#if SIMD_MASKS == 16
    _mm512_mask_storeu_ps(to, (__mmask16)((1U << left) - 1), (__m512)value);
#elif SIMD_MASKS == 8
    _mm256_maskstore_ps(to, (__m256i)((ivec){0, 1, 2, 3, 4, 5, 6, 7} < (int32_t)left),
                        (__m256)value);
#else
    float lanes[LANES];
    vec_store(lanes, value);
    memcpy(to, lanes, (size_t)left * sizeof *lanes);
#endif
}

/* Stores, or adds to what is there. */
SIMD_INLINE void vec_put_part(float *to, int64_t left, vec value, bool accumulate)
{
    vec_store_part(to, left, accumulate ? value + vec_load_part(to, left) : value);
}

/* sum + a * b, in the sum's own register. Left to choose among the instruction's three forms, GCC
 * shuffles the sums of an unrolled loop between registers, which adds a tenth to its length. */
SIMD_INLINE vec vec_add_product(vec sum, vec a, vec b)
{
#if (SIMD_LANES == 8 && defined(__FMA__)) || (SIMD_LANES == 16 && defined(__AVX512F__))
    __asm__("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
#else
    return sum + a * b;
#endif
}

/* sum + *a * b, for an `a` that is used once. AVX-512 spreads it within the multiply-add. */
SIMD_INLINE vec vec_add_multiple(vec sum, const float *a, vec b)
{
#if SIMD_LANES == 16 && defined(__AVX512F__) && !defined(__SANITIZE_ADDRESS__)
    __asm__("vfmadd231ps %2%{1to16%}, %1, %0" : "+v"(sum) : "v"(b), "m"(*a));
    return sum;
#else
    return vec_add_product(sum, vec_splat(*a), b);
#endif
}

SIMD_INLINE vec vec_select(ivec mask, vec yes, vec no)
{
    return (vec)(((ivec)yes & mask) | ((ivec)no & ~mask));
}

SIMD_INLINE vec vec_zero_where(ivec mask, vec value)
{
    return (vec)((ivec)value & ~mask);
}

/* Keeps a NaN, as a max instruction might not. */
SIMD_INLINE vec vec_relu(vec value)
{
    return vec_zero_where(value < 0, value);
}

/* exp(x) for x <= 0, to 2 units in the last place: x = n ln 2 + r, and exp(r) by its series. */
SIMD_INLINE vec vec_exp_negative(vec x)
{
    const float round_by_adding = 0x1.8p23F, ln2_high = 0x1.62e4p-1F, ln2_low = 0x1.7f7d1cp-20F;
    const ivec underflows = x < -87;
    x = vec_zero_where(underflows, x);
    const vec shifted = x * (float)M_LOG2E + round_by_adding; /* holds n in its low bits */
    const vec n = shifted - round_by_adding;
    const vec r = x - n * ln2_high - n * ln2_low;
    vec series = vec_splat(1);
    UNROLLED
    for (int term = 7; term >= 1; term--)
        series = series * r * (1.0F / (float)term) + 1;
    const vec power_of_two = (vec)((((ivec)shifted + 127) & 0xff) << 23);
    return vec_zero_where(underflows, series * power_of_two);
}

/* Calls step(arguments..., i, left) for each vector of [0, count). Whole vectors get a constant
 * `left`, so an inlined step runs its part loads and stores without a test. */
#define FOR_EACH_VECTOR(count, step, ...)                           \
    do {                                                            \
        const int64_t vector_end = (count);                         \
        int64_t vector_at = 0;                                      \
        for (; vector_at + LANES <= vector_end; vector_at += LANES) \
            step(__VA_ARGS__, vector_at, LANES);                    \
        if (vector_at < vector_end)                                 \
            step(__VA_ARGS__, vector_at, vector_end - vector_at);   \
    } while (0)

#endif
