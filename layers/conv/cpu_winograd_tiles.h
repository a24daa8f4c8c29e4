/* The transforms of Winograd's F(4x4, 3x3), which makes a 4x4 tile of outputs from a 6x6 tile of
 * inputs with 36 products in place of 144. With sums over channels between the brackets,
 *
 *     y  = A' [(G w G') * (B' x B)] A
 *     dw = G' [(A dy A') * (B' x B)] G
 *
 * A transformed tile has 36 *points*, and each point is one matrix product over channels.
 *
 * Along each axis, point 0 reaches only a tile's first output, and point 5 only its last. A tile
 * that hangs over the image's edge therefore leaves those points out, which saves a sixth of the
 * products on 7x7 and 14x14 images. */
#ifndef LAYERS_CONV_CPU_WINOGRAD_TILES_H
#define LAYERS_CONV_CPU_WINOGRAD_TILES_H

#include "layers/conv/cpu_conv.h"
#include "layers/conv/cpu_winograd_lines.h"

#define tiling_of PER_ISA(tiling_of)
#define tiles_at_point PER_ISA(tiles_at_point)
#define tiles_from_source PER_ISA(tiles_from_source)
#define tiles_from_gradient PER_ISA(tiles_from_gradient)
#define tiles_to_result PER_ISA(tiles_to_result)

/* How tiles cover a grid. Pairs are {height, width}. */
struct tiling {
    int64_t tiles[2];   /* in one image */
    int64_t lead[2];    /* 1 if the first tile begins before the image, else 0 */
    int64_t trail[2];   /* 1 if the last tile ends past it, else 0 */
    int64_t rows;       /* of tiles, counted through the batch */
    int64_t block_rows; /* that are transformed at a time */
};

struct tiling tiling_of(const struct patches *patches);

/* The first line of pixels, counted through a batch of images of `height`, of a row of tiles. */
static inline int64_t first_line(const struct tiling *tiling, int64_t height, int64_t row)
{
    const int64_t top = row % tiling->tiles[0] * OUTPUT_SIDE - tiling->lead[0];
    return row / tiling->tiles[0] * height + min64(height, max64(0, top));
}

/* The part of a batch [height][line_floats] under the rows of tiles [first, first + count). */
static inline struct lookahead under_tiles(const struct tiling *tiling, const float *batch,
                                           int64_t height, int64_t line_floats, int64_t first,
                                           int64_t count)
{
    const int64_t begin = first_line(tiling, height, min64(first, tiling->rows));
    const int64_t end = first_line(tiling, height, min64(first + count, tiling->rows));
    return (struct lookahead){batch + begin * line_floats, 1, (end - begin) * line_floats, 0};
}

/* Some channels of some rows of tiles. */
struct tile_rows {
    const struct tiling *tiling;
    int64_t first, count;
    int64_t first_channel, channels;
};

/* How many of those tiles have a point. */
int64_t tiles_at_point(struct tile_rows rows, int64_t point);

/* One matrix for each point, with a row for each tile that has it. Element (row, c) is
 * data[point * point_step + row * row_step + c / PANEL * panel_step + c % PANEL]. */
struct points {
    float *data;
    int64_t point_step, row_step, panel_step;
};

/* Plain matrices. From 64 columns, a column of unpadded rows would crowd a few cache sets. */
static inline struct points points_in_rows(int64_t rows, int64_t columns)
{
    const int64_t row_step = columns < 64 ? columns : spread_stride(columns);
    return (struct points){NULL, spread_stride(rows * row_step), row_step, PANEL};
}

static inline struct points points_in_panels(int64_t rows, int64_t columns)
{
    return (struct points){NULL, spread_stride(panels_floats(rows, columns)), PANEL,
                           panel_step(rows)};
}

/* The transforms go down a whole row of tiles and then along it, through a *strip* of this size. */
static inline int64_t strip_floats(const struct tiling *tiling, int64_t channels)
{
    return INPUT_SIDE * spread_stride((tiling->tiles[1] * OUTPUT_SIDE + 2) * channels);
}

/* B' x B. */
void tiles_from_source(const struct patches *patches, struct tile_rows rows, struct points to,
                       float *strip);

/* A dy A', for dy [batch][grid][outputs]. */
void tiles_from_gradient(const struct weight_gradient *job, struct tile_rows rows, struct points to,
                         float *strip);

/* A' m A, from plain matrices into the job's dense result. */
void tiles_to_result(const struct correlation *job, struct tile_rows rows, struct points from,
                     float *strip);

#endif
