/* Winograd's F(4, 3) along one axis. The polynomials are evaluated at 0, +-a, +-b and infinity,
 * with a = 1/sqrt(2) and b = sqrt(2). These points lose several times fewer digits than the
 * customary 1 and 2, at the same cost. */
#ifndef LAYERS_CONV_CPU_WINOGRAD_LINES_H
#define LAYERS_CONV_CPU_WINOGRAD_LINES_H

#include "core/simd.h"

enum { OUTPUT_SIDE = 4, INPUT_SIDE = 6, POINTS = INPUT_SIDE * INPUT_SIDE };

static const float A = 0.70710678118654752F, B = 1.41421356237309505F;

/* The Lagrange denominators at +-a and +-b, which G carries. */
static const float OVER_A = -2.0F / 3, OVER_B = 1.0F / 6;

SIMD_INLINE void source_line(const vec x[6], vec to[6])
{
    const vec even_a = x[4] - x[2] * 2, odd_a = x[3] - x[1] * 2;
    const vec even_b = x[4] - x[2] * 0.5F, odd_b = x[3] - x[1] * 0.5F;
    to[0] = x[0] + x[4] - x[2] * 2.5F;
    to[1] = even_a + odd_a * A;
    to[2] = even_a - odd_a * A;
    to[3] = even_b + odd_b * B;
    to[4] = even_b - odd_b * B;
    to[5] = x[1] + x[5] - x[3] * 2.5F;
}

SIMD_INLINE void gradient_line(const vec dy[4], vec to[6])
{
    const vec even_a = dy[0] + dy[2] * 0.5F, odd_a = dy[1] + dy[3] * 0.5F;
    const vec even_b = dy[0] + dy[2] * 2, odd_b = dy[1] + dy[3] * 2;
    to[0] = dy[0];
    to[1] = even_a + odd_a * A;
    to[2] = even_a - odd_a * A;
    to[3] = even_b + odd_b * B;
    to[4] = even_b - odd_b * B;
    to[5] = dy[3];
}

SIMD_INLINE void result_line(const vec m[6], vec y[4])
{
    const vec even_a = m[1] + m[2], odd_a = (m[1] - m[2]) * A;
    const vec even_b = m[3] + m[4], odd_b = (m[3] - m[4]) * B;
    y[0] = m[0] + even_a + even_b;
    y[1] = odd_a + odd_b;
    y[2] = even_a * 0.5F + even_b * 2;
    y[3] = m[5] + odd_a * 0.5F + odd_b * 2;
}

SIMD_INLINE void filter_line(const vec w[3], vec to[6])
{
    const vec even_a = (w[0] + w[2] * 0.5F) * OVER_A, even_b = (w[0] + w[2] * 2) * OVER_B;
    to[0] = w[0];
    to[1] = even_a + w[1] * (A * OVER_A);
    to[2] = even_a - w[1] * (A * OVER_A);
    to[3] = even_b + w[1] * (B * OVER_B);
    to[4] = even_b - w[1] * (B * OVER_B);
    to[5] = w[2];
}

SIMD_INLINE void filter_gradient_line(const vec m[6], vec dw[3])
{
    const vec even_a = (m[1] + m[2]) * OVER_A, even_b = (m[3] + m[4]) * OVER_B;
    dw[0] = m[0] + even_a + even_b;
    dw[1] = (m[1] - m[2]) * (A * OVER_A) + (m[3] - m[4]) * (B * OVER_B);
    dw[2] = m[5] + even_a * 0.5F + even_b * 2;
}

#endif
