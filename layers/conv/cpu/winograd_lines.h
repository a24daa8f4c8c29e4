/* Winograd's F(4, 3) along one axis. The polynomials are evaluated at 0, +-a, +-b and infinity,
 * with a = 1/sqrt(2) and b = sqrt(2). These points lose several times fewer digits than the
 * customary 1 and 2, at the same cost.
 *
 * The taps and the outputs enter the products alike, so the same transforms with their roles
 * exchanged are F(3, 4). Each is therefore known by its length: 3, 4 or 6. */
#ifndef LAYERS_CONV_CPU_WINOGRAD_LINES_H
#define LAYERS_CONV_CPU_WINOGRAD_LINES_H

#include "core/simd.h"

enum { LONG_SIDE = 4, SHORT_SIDE = 3, INPUT_SIDE = 6, POINTS = INPUT_SIDE * INPUT_SIDE };

static const float A = 0.70710678118654752F, B = 1.41421356237309505F;

/* The Lagrange denominators at +-a and +-b, which G carries. */
static const float OVER_A = -2.0F / 3, OVER_B = 1.0F / 6;

SIMD_INLINE void spread_6(const vec x[6], vec to[6])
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

SIMD_INLINE void spread_4(const vec dy[4], vec to[6])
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

SIMD_INLINE void gather_4(const vec m[6], vec y[4])
{
    const vec even_a = m[1] + m[2], odd_a = (m[1] - m[2]) * A;
    const vec even_b = m[3] + m[4], odd_b = (m[3] - m[4]) * B;
    y[0] = m[0] + even_a + even_b;
    y[1] = odd_a + odd_b;
    y[2] = even_a * 0.5F + even_b * 2;
    y[3] = m[5] + odd_a * 0.5F + odd_b * 2;
}

SIMD_INLINE void spread_3(const vec w[3], vec to[6])
{
    const vec even_a = (w[0] + w[2] * 0.5F) * OVER_A, even_b = (w[0] + w[2] * 2) * OVER_B;
    to[0] = w[0];
    to[1] = even_a + w[1] * (A * OVER_A);
    to[2] = even_a - w[1] * (A * OVER_A);
    to[3] = even_b + w[1] * (B * OVER_B);
    to[4] = even_b - w[1] * (B * OVER_B);
    to[5] = w[2];
}

SIMD_INLINE void gather_3(const vec m[6], vec dw[3])
{
    const vec even_a = (m[1] + m[2]) * OVER_A, even_b = (m[3] + m[4]) * OVER_B;
    dw[0] = m[0] + even_a + even_b;
    dw[1] = (m[1] - m[2]) * (A * OVER_A) + (m[3] - m[4]) * (B * OVER_B);
    dw[2] = m[5] + even_a * 0.5F + even_b * 2;
}

/* From `side` pixels or taps to the points. */
SIMD_INLINE void spread_line(int side, const vec *line, vec points[INPUT_SIDE])
{
    if (side == INPUT_SIDE)
        spread_6(line, points);
    else if (side == LONG_SIDE)
        spread_4(line, points);
    else
        spread_3(line, points);
}

/* Its transpose, for a side of 3 or 4. */
SIMD_INLINE void gather_line(int side, const vec points[INPUT_SIDE], vec *line)
{
    if (side == LONG_SIDE)
        gather_4(points, line);
    else
        gather_3(points, line);
}

/* Calls step(side, ...) with that side as a constant. */
#define FOR_SIDE(side, step, ...) \
    ((side) == LONG_SIDE ? step(LONG_SIDE, __VA_ARGS__) : step(SHORT_SIDE, __VA_ARGS__))

#endif
