/* How Winograd's tiles cover a batch, and where their points lie.
 *
 * Along each axis, point 0 reaches only a tile's first output, and point 5 only its last. A tile
 * that hangs over the image's edge therefore leaves those points out, which saves a sixth of the
 * products on 7x7 and 14x14 images. */
#ifndef LAYERS_CONV_CPU_WINOGRAD_TILING_H
#define LAYERS_CONV_CPU_WINOGRAD_TILING_H

#include "layers/conv/cpu/conv.h"
#include "layers/conv/cpu/winograd_lines.h"

enum {
    BLOCK_TILES = 64,        /* enough to pay for reading the filter */
    NARROW_BLOCK_TILES = 48, /* few enough that the next block's images fit the cache too */
    LAST_POINT = INPUT_SIDE - 1,
};

/* Pairs are {height, width}. */
struct tiling {
    int64_t side;       /* a tile's outputs each way: 4 with 3 taps, or 3 with 4 */
    int64_t tiles[2];   /* in one image */
    int64_t lead[2];    /* 1 if the first tile begins before the image, else 0 */
    int64_t trail[2];   /* 1 if the last tile ends past it, else 0 */
    int64_t rows;       /* of tiles, counted through the batch */
    int64_t block_rows; /* that are transformed at a time */
};

static inline struct tiling tiling_of(const struct patches *patches)
{
    struct tiling tiling = {.side = INPUT_SIDE + 1 - patches->taps[0]};
    for (int axis = 0; axis < 2; axis++) {
        tiling.tiles[axis] = ceil_div(patches->grid[axis], tiling.side);
        const int64_t spare = tiling.tiles[axis] * tiling.side - patches->grid[axis];
        tiling.lead[axis] = spare >= 2;
        tiling.trail[axis] = spare >= 1;
    }
    tiling.rows = patches->batch * tiling.tiles[0];
    const int64_t block_tiles = patches->channels <= 16 ? NARROW_BLOCK_TILES : BLOCK_TILES;
    tiling.block_rows = min64(tiling.rows, max64(1, block_tiles / tiling.tiles[1]));
    return tiling;
}

/* The first line of pixels, counted through a batch of images of `height`, of a row of tiles. */
static inline int64_t first_line(const struct tiling *tiling, int64_t height, int64_t row)
{
    const int64_t top = row % tiling->tiles[0] * tiling->side - tiling->lead[0];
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

/* Likewise of the source. In a volume, that is roughly so, and for the last tap in depth. */
static inline struct lookahead source_under_tiles(const struct tiling *tiling,
                                                  const struct patches *x, int64_t first,
                                                  int64_t count)
{
    const int64_t ahead = x->depth.origin + (x->depth.taps - 1) * x->depth.dilation;
    return under_tiles(tiling, x->source, x->extent[0], x->extent[1] * x->plane_channels,
                       first + max64(0, ahead) * tiling->tiles[0], count);
}

/* Some channels of some rows of tiles. */
struct tile_rows {
    const struct tiling *tiling;
    int64_t first, count;
    int64_t first_channel, channels;
};

/* How many of the rows of tiles before `row` have line i of the points. */
static inline int64_t rows_with_line(const struct tiling *tiling, int64_t row, int64_t i)
{
    if (i == 0 && tiling->lead[0])
        return row - ceil_div(row, tiling->tiles[0]);
    return i == LAST_POINT && tiling->trail[0] ? row - row / tiling->tiles[0] : row;
}

/* How many of the tiles have a point. */
static inline int64_t tiles_at_point(struct tile_rows rows, int64_t point)
{
    const struct tiling *tiling = rows.tiling;
    const int64_t i = point / INPUT_SIDE, j = point % INPUT_SIDE;
    const int64_t missing = j == 0 ? tiling->lead[1] : j == LAST_POINT ? tiling->trail[1] : 0;
    return (rows_with_line(tiling, rows.first + rows.count, i) -
            rows_with_line(tiling, rows.first, i)) *
           (tiling->tiles[1] - missing);
}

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

/* Where one line of points of one row of tiles lies. A point that a tile lacks borrows the place of
 * the next tile's: what is stored there is overwritten, and what is loaded reaches no output. */
struct line_places {
    float *first, *middle, *last; /* points 0, 1 and 5 */
    bool first_waits;
};

/* Returns false if the row lacks line i. */
SIMD_INLINE bool find_places(struct tile_rows rows, int64_t row, int64_t i, struct points points,
                             struct line_places *places)
{
    const struct tiling *tiling = rows.tiling;
    const int64_t so_far = rows_with_line(tiling, row, i), across = tiling->tiles[1];
    const int64_t step = (so_far - rows_with_line(tiling, rows.first, i)) * points.row_step;
    float *line = points.data + i * INPUT_SIDE * points.point_step;
    *places = (struct line_places){
        .first = line + step * (across - tiling->lead[1]),
        .middle = line + points.point_step + step * across,
        .last = line + LAST_POINT * points.point_step + step * (across - tiling->trail[1]),
        .first_waits = tiling->lead[1],
    };
    return rows_with_line(tiling, row + 1, i) > so_far;
}

SIMD_INLINE float *place_of(struct line_places places, struct points points, int j)
{
    if (j == 0 || j == LAST_POINT)
        return j == 0 ? places.first : places.last;
    return places.middle + (j - 1) * points.point_step;
}

SIMD_INLINE void next_tile(struct line_places *places, struct points points)
{
    places->first += places->first_waits ? 0 : points.row_step;
    places->middle += points.row_step;
    places->last += points.row_step;
    places->first_waits = false;
}

#endif
