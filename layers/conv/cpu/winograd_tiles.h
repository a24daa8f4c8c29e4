/* The transforms of Winograd's F(4x4, 3x3), which makes a 4x4 tile of outputs from a 6x6 tile of
 * inputs with 36 products in place of 144. With sums over channels between the brackets,
 *
 *     y  = A' [(G w G') * (B' x B)] A
 *     dw = G' [(A dy A') * (B' x B)] G
 *
 * A transformed tile has 36 *points*, and each point is one matrix product over channels.
 * F(3x3, 4x4) is the same with A and G exchanged. */
#ifndef LAYERS_CONV_CPU_WINOGRAD_TILES_H
#define LAYERS_CONV_CPU_WINOGRAD_TILES_H

#include "layers/conv/cpu/winograd_tiling.h"

#define tiles_from_source PER_ISA(tiles_from_source)
#define tiles_from_gradient PER_ISA(tiles_from_gradient)
#define tiles_to_result PER_ISA(tiles_to_result)

/* The transforms go down a whole row of tiles and then along it, through a *strip* of this size. */
static inline int64_t strip_floats(const struct tiling *tiling, int64_t channels)
{
    return INPUT_SIDE * spread_stride((tiling->tiles[1] * LONG_SIDE + 2) * channels);
}

/* B' x B. */
void tiles_from_source(const struct patches *patches, struct tile_rows rows, struct points to,
                       float *strip);

/* A dy A', for dy [batch][grid][outputs]. */
void tiles_from_gradient(const struct weight_gradient *task, struct tile_rows rows,
                         struct points to, float *strip);

/* A' m A, from plain matrices into the task's dense result. */
void tiles_to_result(const struct correlation *task, struct tile_rows rows, struct points from,
                     float *strip);

#endif
