/* bf16 products. Two values that are neighbours in depth share the place of one float, the first in
 * its low half, so a product of *pairs* is laid out as one of floats with half the depth. Where the
 * instruction set lacks the instructions, they are emulated. */
#ifndef LAYERS_CONV_CPU_PAIRS_H
#define LAYERS_CONV_CPU_PAIRS_H

#include "core/simd.h"

#define pair_along PER_ISA(pair_along)
#define pair_rows PER_ISA(pair_rows)

#if defined(SIMD_AVX512) && defined(HAVE_BF16_INSTRUCTIONS)
#define SIMD_BF16
enum { HAS_PAIRS = true };
#else
enum { HAS_PAIRS = false }; /* then speed is no aim */
#endif

/* sum + the products of both halves, as VDPBF16PS: the high ones first. */
SIMD_INLINE vec vec_add_pairs(vec sum, vec a, vec b)
{
#ifdef SIMD_BF16
    __asm__("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
#else
    sum += (vec)((uvec)a & 0xffff0000U) * (vec)((uvec)b & 0xffff0000U);
    return sum + (vec)((uvec)a << 16) * (vec)((uvec)b << 16);
#endif
}

/* A pair may look like a signalling NaN, which arithmetic would change. */
SIMD_INLINE vec vec_splat_pair(const float *pair)
{
    uint32_t bits;
    memcpy(&bits, pair, sizeof bits);
    return (vec)((uvec){0} + bits);
}

/* Rounds a run of floats to pairs. It writes whole vectors, with zeros past the end. */
void pair_along(const float *from, int64_t floats, float *to);

/* Pairs two runs, of which the second is zeros if NULL. `to` may be either, and is written in whole
 * vectors. */
void pair_rows(const float *first, const float *second, int64_t floats, float *to);

#endif
