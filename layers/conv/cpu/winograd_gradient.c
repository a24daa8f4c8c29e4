/* Winograd convolution's gradient of the weights. A block of dw is summed over tiles while it is
 * still 36 points, and transformed back once. */
#include "layers/conv/cpu/winograd.h"

enum {
    GRADIENT_CHANNELS = 128, /* each way, in a block of dw */
    SPLIT_TILES = 256,
    FETCH_AHEAD = 3 * CACHE_LINE_FLOATS,
};

/* A thread's scratch: three sets of points, then the other places. */
struct layout {
    struct points x, dy, sums;
    int64_t strip, tile_table, output_table, floats;
};

static struct layout lay_out(const struct tiling *tiling, int64_t outputs, int64_t channels)
{
    const int64_t tiles = tiling->block_rows * tiling->tiles[1];
    struct layout at = {
        .x = points_in_panels(tiles, channels),
        .dy = points_in_rows(tiles, outputs),
        .sums = points_in_rows(outputs, channels),
    };
    at.strip = POINTS * (at.x.point_step + at.dy.point_step + at.sums.point_step);
    at.tile_table = at.strip + strip_floats(tiling, max64(outputs, channels));
    at.output_table = at.tile_table + table_floats(tiles);
    at.floats = at.output_table + table_floats(outputs);
    return at;
}

/* Its terms are rows of tiles. */
struct gradient_cut winograd_cut_gradient(const struct weight_gradient *task)
{
    const struct tiling tiling = tiling_of(&task->patches);
    struct gradient_cut cut = {
        .outputs = even_part(task->outputs, GRADIENT_CHANNELS, LANES),
        .channels = even_part(task->patches.channels, GRADIENT_CHANNELS, LANES),
        .terms = tiling.rows,
        .split_terms = ceil_div(SPLIT_TILES, tiling.tiles[1]),
    };
    cut.thread_floats = lay_out(&tiling, cut.outputs, cut.channels).floats;
    return cut;
}

/* G' m G for `floats` floats of each point, into [side][side][tap_step]. Both sides are far from
 * the cache, in more streams than the processor foresees. */
SIMD_INLINE void points_to_filter(int side, const float *from, int64_t point_step, int64_t floats,
                                  float *filter, int64_t tap_step, bool accumulate)
{
    for (int64_t at = 0; at < floats; at += LANES) {
        vec rows[INPUT_SIDE][LONG_SIDE], points[INPUT_SIDE], taps[LONG_SIDE];
        UNROLLED
        for (int64_t i = 0; i < INPUT_SIDE; i++) {
            UNROLLED
            for (int j = 0; j < INPUT_SIDE; j++) {
                const float *point = from + (i * INPUT_SIDE + j) * point_step + at;
                __builtin_prefetch(point + FETCH_AHEAD);
                points[j] = vec_load(point);
            }
            gather_line(side, points, rows[i]);
        }
        UNROLLED
        for (int s = 0; s < side; s++) {
            UNROLLED
            for (int i = 0; i < INPUT_SIDE; i++)
                points[i] = rows[i][s];
            gather_line(side, points, taps);
            UNROLLED
            for (int64_t r = 0; r < side; r++) {
                float *tap = filter + (r * side + s) * tap_step + at;
                __builtin_prefetch(tap + tap_step * side * side, 1);
                vec_put_part(tap, LANES, taps[r], accumulate);
            }
        }
    }
}

void winograd_sum_gradient(const struct weight_gradient *task, struct gradient_item item,
                           float *scratch)
{
    const struct patches *x = &task->patches;
    const struct tiling tiling = tiling_of(x);
    struct layout at = lay_out(&tiling, item.outputs, item.channels);
    at.x.data = scratch;
    at.dy.data = at.x.data + POINTS * at.x.point_step;
    at.sums.data = at.dy.data + POINTS * at.dy.point_step;
    const int64_t step = even_part(item.end - item.begin, tiling.block_rows, 1);
    struct gemm gemm = {
        .rows = item.outputs,
        .columns = item.channels,
        .a = at.dy.data,
        .a_at = table_of_steps(scratch + at.tile_table, step * tiling.tiles[1], at.dy.row_step),
        .a_transposed = true,
        .b = at.x.data,
        .b_panel = at.x.panel_step,
        .c = at.sums.data,
        .c_at = table_of_steps(scratch + at.output_table, item.outputs, at.sums.row_step),
    };
    for (int64_t row = item.begin; row < item.end; row += step, gemm.accumulate = true) {
        const int64_t count = min64(step, item.end - row);
        const struct tile_rows of_x = {&tiling, row, count, item.first_channel, item.channels};
        const struct tile_rows of_dy = {&tiling, row, count, item.first_output, item.outputs};
        tiles_from_source(x, of_x, at.x, scratch + at.strip);
        tiles_from_gradient(task, of_dy, at.dy, scratch + at.strip);
        const struct lookahead images[] = {source_under_tiles(&tiling, x, row + count, count),
                                           under_tiles(&tiling, task->dy, x->grid[0],
                                                       x->grid[1] * task->outputs, row + count,
                                                       count)};
        multiply_points(gemm, of_x,
                        (int64_t[]){at.dy.point_step, at.x.point_step, at.sums.point_step}, images);
    }
    for (int64_t k = 0; k < item.outputs; k++)
        FOR_SIDE(x->taps[0], points_to_filter, at.sums.data + k * at.sums.row_step,
                 at.sums.point_step, item.channels, item.dw + k * patches_columns(x), x->channels,
                 item.accumulate);
}
