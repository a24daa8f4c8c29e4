/* The vector type that CPU kernels are written over. Files named cpu*.c are compiled once for each
 * instruction set, with SIMD_ISA as its name and SIMD_LANES floats in a vector. */
#ifndef CORE_SIMD_H
#define CORE_SIMD_H

#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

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
#define UNROLLED _Pragma("GCC unroll 16")
#endif

/* The instruction set that the compiler was given, where it has the vectors' width. Its built-ins
 * are those behind <immintrin.h>, which would take longer to parse than most of the kernels. */
#if SIMD_LANES == 16 && defined(__AVX512F__)
#define SIMD_AVX512
#elif SIMD_LANES == 8 && defined(__AVX2__) && defined(__FMA__)
#define SIMD_AVX2
#elif SIMD_LANES == 4 && defined(__aarch64__)
#define SIMD_NEON
#endif

enum { LANES = SIMD_LANES, CACHE_LINE_FLOATS = 16 };

#if SIMD_LANES == 16 || defined(SIMD_NEON)
enum { VECTOR_REGISTERS = 32 };
#else
enum { VECTOR_REGISTERS = 16 };
#endif

typedef float vec __attribute__((vector_size(4 * SIMD_LANES)));
typedef int32_t ivec __attribute__((vector_size(4 * SIMD_LANES))); /* comparisons give 0 or -1 */
typedef uint32_t uvec __attribute__((vector_size(4 * SIMD_LANES)));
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

/* 0, 1, 2 and so on. */
SIMD_INLINE ivec lane_numbers(void)
{
    static const int32_t numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    ivec lanes;
    memcpy(&lanes, numbers, sizeof lanes);
    return lanes;
}

/* The "part" forms touch only the first `left` floats when fewer than a vector are left. ASan would
 * not check a masked access. */
SIMD_INLINE vec vec_load_part(const float *from, int64_t left)
{
    if (__builtin_expect(left >= LANES, 1))
        return vec_load(from);
#if defined(SIMD_AVX512) && !defined(__SANITIZE_ADDRESS__)
    return __builtin_ia32_loadups512_mask((const void *)from, (vec){0}, (1U << left) - 1);
#elif defined(SIMD_AVX2) && !defined(__SANITIZE_ADDRESS__)
    return __builtin_ia32_maskloadps256((const void *)from, lane_numbers() < (int32_t)left);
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
#if defined(SIMD_AVX512) && !defined(__SANITIZE_ADDRESS__)
    __builtin_ia32_storeups512_mask((void *)to, value, (1U << left) - 1);
#elif defined(SIMD_AVX2) && !defined(__SANITIZE_ADDRESS__)
    __builtin_ia32_maskstoreps256((void *)to, lane_numbers() < (int32_t)left, value);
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
#if defined(SIMD_AVX2) || defined(SIMD_AVX512)
    __asm__("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
#else
    return sum + a * b;
#endif
}

/* sum + *a * b, for an `a` that is used once. AVX-512 spreads it within the multiply-add. */
SIMD_INLINE vec vec_add_multiple(vec sum, const float *a, vec b)
{
#if defined(SIMD_AVX512) && !defined(__SANITIZE_ADDRESS__)
    __asm__("vfmadd231ps %2%{1to16%}, %1, %0" : "+v"(sum) : "v"(b), "m"(*a));
    return sum;
#else
    return vec_add_product(sum, vec_splat(*a), b);
#endif
}

/* The same address, in a register of its own. Intel's cores split an instruction whose operand has
 * an index in two. */
SIMD_INLINE const float *opaque_address(const float *address)
{
    __asm__("" : "+r"(address));
    return address;
}

/* Lane i is value[from[i]]. */
SIMD_INLINE vec vec_permute(vec value, ivec from)
{
#ifdef __clang__
    vec permuted;
    for (int lane = 0; lane < LANES; lane++)
        permuted[lane] = value[from[lane]];
    return permuted;
#else
    return __builtin_shuffle(value, from);
#endif
}

/* The same, from the lanes of `low` and then those of `high`. */
SIMD_INLINE vec vec_permute_two(vec low, vec high, ivec from)
{
#ifdef __clang__
    vec permuted;
    for (int lane = 0; lane < LANES; lane++)
        permuted[lane] = from[lane] < LANES ? low[from[lane]] : high[from[lane] - LANES];
    return permuted;
#else
    return __builtin_shuffle(low, high, from);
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

/* Keeps a NaN. x86's maximum gives its second operand then. */
SIMD_INLINE vec vec_relu(vec value)
{
#if defined(SIMD_AVX2) || defined(SIMD_AVX512)
    __asm__("vmaxps %1, %2, %0" : "=v"(value) : "v"(value), "v"((vec){0}));
    return value;
#elif defined(SIMD_NEON)
    __asm__("fmax %0.4s, %1.4s, %2.4s" : "=w"(value) : "w"(value), "w"((vec){0}));
    return value;
#else
    return vec_zero_where(value < 0, value);
#endif
}

/* exp(x) for x <= 0, to 2 units in the last place: x = n ln 2 + r, and exp(r) by its series. */
SIMD_INLINE vec vec_exp_negative(vec x)
{
    const float round_by_adding = 0x1.8p23F + 127, ln2_high = 0x1.62e4p-1F,
                ln2_low = 0x1.7f7d1cp-20F;
    const vec shifted = x * (float)M_LOG2E + round_by_adding; /* its low bits are n's exponent */
    const vec n = shifted - round_by_adding;
    const vec r = x - n * ln2_high - n * ln2_low;
    const vec high = 1.0F / 24 + r * (1.0F / 120 + r * (1.0F / 720 + r * (1.0F / 5040)));
    const vec series = 1 + r * (1 + r * (0.5F + r * (1.0F / 6 + r * high)));
    return vec_zero_where(x < -87, series * (vec)((uvec)shifted << 23));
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
