/* The transforms of Winograd's F(4x4, 3x3), which makes a 4x4 tile of outputs from a 6x6 tile of
 * inputs with 36 products in place of 144. With sums over channels between the brackets,
 *
 *     y  = A' [(G w G') * (B' x B)] A
 *     dw = G' [(A dy A') * (B' x B)] G
 *
 * A transformed tile has 36 *points*, and each point is one matrix product over channels. */
#ifndef LAYERS_CONV_CPU_WINOGRAD_TILES_H
#define LAYERS_CONV_CPU_WINOGRAD_TILES_H

#include "layers/conv/cpu_conv.h"

#define tiles_from_source PER_ISA(tiles_from_source)
#define tiles_from_gradient PER_ISA(tiles_from_gradient)
#define tiles_to_result PER_ISA(tiles_to_result)
#define points_from_filter PER_ISA(points_from_filter)
#define points_to_filter PER_ISA(points_to_filter)

enum { OUTPUT_SIDE = 4, INPUT_SIDE = 6, POINTS = INPUT_SIDE * INPUT_SIDE };

/* One matrix for each point: element (row, column) is data[point * point_step + row * row_step +
 * column]. */
struct points {
    float *data;
    int64_t point_step, row_step;
};

/* Some channels of some rows of tiles, which are counted through the whole batch. */
struct tile_rows {
    int64_t first, count;
    int64_t down, across; /* tiles in one image */
    int64_t first_channel, channels;
};

/* The transforms go down a whole row of tiles and then along it, through a *strip* of this size. */
static inline int64_t strip_floats(int64_t across, int64_t channels)
{
    return INPUT_SIDE * spread_stride((across * OUTPUT_SIDE + 2) * channels);
}

/* B' x B, with one row of `to` for each tile. */
void tiles_from_source(const struct patches *patches, struct tile_rows rows, struct points to,
                       float *strip);

/* A dy A', for dy [batch][grid][outputs]. */
void tiles_from_gradient(const struct weight_gradient *job, struct tile_rows rows, struct points to,
                         float *strip);

/* A' m A, into the job's dense result. */
void tiles_to_result(const struct correlation *job, struct tile_rows rows, struct points from,
                     float *strip);

/* G w G' for `floats` floats of each tap, from [9][tap_step] to to[point * point_step]. */
void points_from_filter(const float *filter, int64_t tap_step, int64_t floats, float *to,
                        int64_t point_step);

/* G' m G, the reverse journey. */
void points_to_filter(const float *from, int64_t point_step, int64_t floats, float *filter,
                      int64_t tap_step, bool accumulate);

#endif
