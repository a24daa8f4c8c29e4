/* Winograd convolution's correlations. Each thread takes a block of whole rows of tiles through
 * transform, product and inverse, so that no transformed image ever exists outside the cache. */
#include "layers/conv/cpu/winograd.h"

#include "core/parallel.h"

enum {
    NEAR_POINT_FLOATS = 16384, /* of a point's A and B; all 36 then stay near the core */
    SHARED_FILTER_FLOATS = POINTS * 256 * 256, /* the largest transformed filter made whole */
    SLAB_OUTPUTS = 64,
};

void multiply_points(struct gemm gemm, struct tile_rows rows, const int64_t step[3],
                     const struct lookahead images[2])
{
    const int64_t floats[] = {step[0], ceil_div(gemm.columns, PANEL) * gemm.b_panel};
    const bool far = floats[0] + floats[1] > NEAR_POINT_FLOATS;
    for (int64_t point = 0; point < POINTS;
         point++, gemm.a += step[0], gemm.b += step[1], gemm.c += step[2]) {
        *(gemm.a_transposed ? &gemm.depth : &gemm.rows) = tiles_at_point(rows, point);
        const float *operands[] = {gemm.a, gemm.b};
        for (int i = 0; i < 2; i++) {
            const int64_t part = images[i].floats / POINTS;
            gemm.next[i] =
                far ? (struct lookahead){operands[i] + step[i], point + 1 < POINTS, floats[i], 0}
                    : (struct lookahead){images[i].data + point * part, 1, part, 0};
        }
        gemm_run(&gemm);
    }
}

/* How a correlation is cut. Its outputs are made a *slab* at a time. A filter whose points would
 * not stay in the cache is transformed by each thread, slab by slab, just before use. */
struct plan {
    struct tiling tiling;
    int64_t blocks; /* of rows of tiles; set only for running */
    int64_t channels, outputs;
    bool shared_filter;
    int64_t slab;
    int64_t filter_step; /* between points of the transformed filter, or slab of it */
    struct points tiles; /* with no data: the layout of a block's tiles and of their products */
    /* Places in a thread's scratch, which starts with products and tiles. */
    int64_t strip_at, table_at, filter_at, thread_floats;
};

static struct plan plan_of(const struct correlation *task)
{
    struct plan plan = {
        .tiling = tiling_of(&task->patches),
        .channels = task->filter.channels,
        .outputs = task->filter.outputs,
    };
    plan.shared_filter =
        task->keeps_filter || POINTS * plan.channels * plan.outputs <= SHARED_FILTER_FLOATS;
    plan.slab = plan.shared_filter ? plan.outputs : min64(plan.outputs, SLAB_OUTPUTS);
    plan.filter_step = spread_stride(panels_floats(plan.channels, plan.slab));
    const int64_t widest = max64(plan.channels, plan.slab);
    const int64_t tiles = plan.tiling.block_rows * plan.tiling.tiles[1];
    plan.tiles = points_in_rows(tiles, widest);
    /* With one slab, each point's product replaces the spent tiles of the point before. */
    plan.strip_at = (POINTS + (plan.slab == plan.outputs ? 1 : POINTS)) * plan.tiles.point_step;
    plan.table_at = plan.strip_at + strip_floats(&plan.tiling, widest);
    plan.filter_at = plan.table_at + table_floats(tiles);
    plan.thread_floats = plan.filter_at + (plan.shared_filter ? 0 : POINTS * plan.filter_step);
    return plan;
}

/* The prepared filter is the packed one, followed by its points if they are shared. */
static int64_t filter_floats(const struct correlation *task)
{
    const struct plan plan = plan_of(task);
    return direct_algorithm.filter_floats(task) +
           (plan.shared_filter ? POINTS * plan.filter_step : 0);
}

/* G w G' for one panel of the packed filter. */
SIMD_INLINE void transform_taps(int side, const struct plan *plan, const float *packed,
                                int64_t panel, float *to)
{
    const int64_t floats = plan->channels * PANEL, point_step = plan->filter_step;
    packed += panel * panel_step(plan->channels * side * side);
    for (int64_t at = 0; at < floats; at += LANES) {
        vec columns[LONG_SIDE][INPUT_SIDE], line[LONG_SIDE], points[INPUT_SIDE];
        UNROLLED
        for (int64_t s = 0; s < side; s++) {
            UNROLLED
            for (int64_t r = 0; r < side; r++)
                line[r] = vec_load(packed + (side * s + r) * floats + at);
            spread_line(side, line, columns[s]);
        }
        UNROLLED
        for (int64_t i = 0; i < INPUT_SIDE; i++) {
            UNROLLED
            for (int s = 0; s < side; s++)
                line[s] = columns[s][i];
            spread_line(side, line, points);
            UNROLLED
            for (int j = 0; j < INPUT_SIDE; j++)
                vec_store(to + (i * INPUT_SIDE + j) * point_step + at, points[j]);
        }
    }
}

static void transform_panel(const struct plan *plan, const float *packed, int64_t panel, float *to)
{
    FOR_SIDE(INPUT_SIDE + 1 - plan->tiling.side, transform_taps, plan, packed, panel, to);
}

static void prepare_filter(const struct correlation *task, int threads, float *prepared)
{
    const struct plan plan = plan_of(task);
    filter_pack(&task->filter, threads, prepared);
    if (!plan.shared_filter)
        return;
    float *points = prepared + direct_algorithm.filter_floats(task);
    PARALLEL_FOR(threads)
    for (int64_t panel = 0; panel < ceil_div(plan.outputs, PANEL); panel++)
        transform_panel(&plan, prepared, panel, points + panel * panel_step(plan.channels));
}

static int64_t row_blocks(const struct correlation *task)
{
    const struct tiling tiling = tiling_of(&task->patches);
    return ceil_div(tiling.rows, tiling.block_rows);
}

static int64_t correlate_scratch(const struct correlation *task, int threads)
{
    return threads * plan_of(task).thread_floats;
}

static const float *slab_filter(const struct correlation *task, const struct plan *plan,
                                const float *prepared, struct tile_rows slab, float *scratch)
{
    const int64_t first = slab.first_channel / PANEL, step = panel_step(plan->channels);
    if (plan->shared_filter)
        return prepared + direct_algorithm.filter_floats(task) + first * step;
    for (int64_t panel = 0; panel < ceil_div(slab.channels, PANEL); panel++)
        transform_panel(plan, prepared, first + panel, scratch + panel * step);
    return scratch;
}

static void correlate_item(const struct correlation *task, const struct plan *plan,
                           const float *prepared, int64_t index, int64_t first_output,
                           int64_t end_output, float *scratch)
{
    const struct patches *x = &task->patches;
    const struct tiling *tiling = &plan->tiling;
    const int64_t first = share_begin(tiling->rows, plan->blocks, index),
                  end = share_begin(tiling->rows, plan->blocks, index + 1);
    struct tile_rows rows = {tiling, first, end - first, 0, plan->channels};
    struct points tiles = plan->tiles, products = plan->tiles;
    products.data = scratch;
    tiles.data = scratch + plan->strip_at - POINTS * tiles.point_step;
    tiles_from_source(x, rows, tiles, scratch + plan->strip_at);

    const int64_t *tile_at =
        table_of_steps(scratch + plan->table_at, rows.count * tiling->tiles[1], tiles.row_step);
    const struct lookahead images[] = {
        under_tiles(tiling, task->result, x->grid[0], task->result_step[0], first, rows.count),
        source_under_tiles(tiling, x, end, rows.count)};
    const int64_t pixel = first_line(tiling, x->grid[0], first) * x->grid[1];
    const int64_t pixels = first_line(tiling, x->grid[0], end) * x->grid[1] - pixel;
    for (rows.first_channel = first_output; rows.first_channel < end_output;
         rows.first_channel += plan->slab) {
        rows.channels = min64(plan->slab, end_output - rows.first_channel);
        const struct gemm gemm = {
            .columns = rows.channels,
            .depth = plan->channels,
            .a = tiles.data,
            .a_at = tile_at,
            .b = slab_filter(task, plan, prepared, rows, scratch + plan->filter_at),
            .b_panel = panel_step(plan->channels),
            .c = products.data,
            .c_at = tile_at,
        };
        multiply_points(gemm, rows,
                        (int64_t[]){tiles.point_step, plan->filter_step, products.point_step},
                        images);
        tiles_to_result(task, rows, products, scratch + plan->strip_at);
        epilogue_run(
            task, (struct block){pixel, pixels, rows.first_channel, rows.channels, plan->outputs},
            index);
    }
}

/* A narrow layer has too few outputs to share out, so its threads get even numbers of blocks. That
 * changes no tile's result, but would change the blocks' sums for a batch norm. */
static int64_t blocks_for_threads(const struct correlation *task, const struct plan *plan,
                                  int threads)
{
    if (task->epilogue.stats || task->epilogue.drelu_sums || plan->outputs > SLAB_OUTPUTS)
        return row_blocks(task);
    return min64(plan->tiling.rows, round_up(row_blocks(task), threads));
}

static void correlate(const struct correlation *task, const float *prepared, int threads,
                      float *scratch)
{
    struct plan plan = plan_of(task);
    const int64_t blocks = plan.blocks = blocks_for_threads(task, &plan, threads);
    const int64_t width = columns_for_each_item(plan.outputs, SLAB_OUTPUTS, blocks, threads),
                  parts = ceil_div(plan.outputs, width);
    PARALLEL_FOR_DYNAMIC(threads)
    for (int64_t item = 0; item < blocks * parts; item++) {
        const int64_t first = item % parts * width;
        correlate_item(task, &plan, prepared, item / parts, first,
                       min64(first + width, plan.outputs),
                       thread_scratch(scratch, plan.thread_floats));
    }
}

const struct cpu_algorithm winograd_algorithm = {
    "winograd",        filter_floats, prepare_filter,        row_blocks,
    correlate_scratch, correlate,     winograd_cut_gradient, winograd_sum_gradient,
};
