/* Winograd convolution in all three passes. Each thread takes a block of whole rows of tiles
 * through transform, product and inverse, so that no transformed image ever exists outside the
 * cache. */
#include "core/parallel.h"
#include "layers/conv/cpu_winograd_tiles.h"

enum {
    BLOCK_TILES = 64,
    PADDED_CHANNELS = 64, /* from here, a column of unpadded rows would crowd a few cache sets */
    WIDE_CHANNELS = 128,  /* from here, a block is far larger than the second-level cache */
    SHARED_FILTER_FLOATS = POINTS * 256 * 256, /* the largest transformed filter made whole */
    SLAB_OUTPUTS = 64,
    GRADIENT_CHANNELS = 128, /* each way, in a block of dw */
    SPLIT_TILES = 256,       /* enough work to pay for transforming a copy of dw */
};

struct tiling {
    int64_t down, across; /* tiles in one image */
    int64_t rows;         /* of tiles, in the batch */
    int64_t block_rows;
};

static struct tiling tiling_of(const struct patches *patches)
{
    struct tiling tiling = {ceil_div(patches->grid[0], OUTPUT_SIDE),
                            ceil_div(patches->grid[1], OUTPUT_SIDE), 0, 0};
    tiling.rows = patches->batch * tiling.down;
    tiling.block_rows = min64(tiling.rows, max64(1, BLOCK_TILES / tiling.across));
    return tiling;
}

static struct tile_rows block_of(const struct tiling *tiling, int64_t row, int64_t end,
                                 int64_t first_channel, int64_t channels)
{
    return (struct tile_rows){row,           min64(tiling->block_rows, end - row),
                              tiling->down,  tiling->across,
                              first_channel, channels};
}

static struct points points_of(float *data, int64_t rows, int64_t columns)
{
    const int64_t row_step = columns < PADDED_CHANNELS ? columns : spread_stride(columns);
    return (struct points){data, spread_stride(rows * row_step), row_step};
}

/* The part of an image [batch][extent][channels] under one block of tile rows, from `first`. */
static struct lookahead under_block(const float *image, const int64_t extent[2], int64_t channels,
                                    const struct tiling *tiling, int64_t first)
{
    int64_t at[2];
    for (int i = 0; i < 2; i++) {
        const int64_t row = min64(first + i * tiling->block_rows, tiling->rows);
        at[i] =
            (row / tiling->down * extent[0] + min64(extent[0], row % tiling->down * OUTPUT_SIDE)) *
            extent[1] * channels;
    }
    return (struct lookahead){image + at[0], 1, at[1] - at[0], 0};
}

/* One product for each point, from the first point's and the operands' steps between points. Wide
 * operands lie outside the cache, so each product fetches the next one's. Narrow ones leave it time
 * to fetch a part of the `images` that the transforms touch next. */
static void multiply_points(struct gemm gemm, const int64_t step[3], bool wide,
                            const struct lookahead images[2])
{
    for (int64_t point = 0; point < POINTS;
         point++, gemm.a += step[0], gemm.b += step[1], gemm.c += step[2]) {
        const float *operands[] = {gemm.a, gemm.b};
        const int64_t floats[] = {
            max64(gemm.rows * gemm.a_row, gemm.depth * gemm.a_depth),
            max64(ceil_div(gemm.columns, PANEL) * gemm.b_panel, gemm.depth * gemm.b_depth)};
        for (int i = 0; i < 2; i++) {
            const int64_t part = images[i].floats / POINTS;
            gemm.next[i] =
                wide ? (struct lookahead){operands[i] + step[i], point + 1 < POINTS, floats[i], 0}
                     : (struct lookahead){images[i].data + point * part, 1, part, 0};
        }
        gemm_run(&gemm);
    }
}

/* How a correlation is cut. Its outputs are made a *slab* at a time. A filter whose points would
 * not stay in the cache is transformed by each thread, slab by slab, just before use. */
struct plan {
    struct tiling tiling;
    int64_t channels, outputs, width; /* width: of a packed panel */
    bool shared_filter;
    int64_t slab;
    int64_t filter_step; /* between points of the transformed filter, or slab of it */
    struct points tiles; /* with no data: the layout of a block's tiles and of their products */
    int64_t strip_at, filter_at; /* in a thread's scratch, which starts with products and tiles */
    int64_t thread_floats;
};

static struct plan plan_of(const struct correlation *job)
{
    struct plan plan = {
        .tiling = tiling_of(&job->patches),
        .channels = job->filter.channels,
        .outputs = job->filter.outputs,
        .width = packed_width(job->filter.outputs),
    };
    plan.shared_filter =
        job->keeps_filter || POINTS * plan.channels * plan.outputs <= SHARED_FILTER_FLOATS;
    plan.slab = plan.shared_filter ? plan.outputs : min64(plan.outputs, SLAB_OUTPUTS);
    plan.filter_step = spread_stride(packed_floats(plan.channels, plan.slab));
    const int64_t widest = max64(plan.channels, plan.slab);
    plan.tiles = points_of(NULL, plan.tiling.block_rows * plan.tiling.across, widest);
    /* With one slab, each point's product replaces the tiles of the point before, which are spent.
     */
    plan.strip_at = (POINTS + (plan.slab == plan.outputs ? 1 : POINTS)) * plan.tiles.point_step;
    plan.filter_at = plan.strip_at + strip_floats(plan.tiling.across, widest);
    plan.thread_floats = plan.filter_at + (plan.shared_filter ? 0 : POINTS * plan.filter_step);
    return plan;
}

/* The prepared filter is the packed one, followed by its points if they are shared. */
static int64_t filter_floats(const struct correlation *job)
{
    const struct plan plan = plan_of(job);
    return direct_algorithm.filter_floats(job) +
           (plan.shared_filter ? POINTS * plan.filter_step : 0);
}

static void transform_panel(const struct plan *plan, const float *packed, int64_t panel, float *to)
{
    const int64_t floats = plan->channels * plan->width;
    points_from_filter(packed + panel * 9 * floats, floats, floats, to, plan->filter_step);
}

static void prepare_filter(const struct correlation *job, int threads, float *prepared)
{
    const struct plan plan = plan_of(job);
    filter_pack(&job->filter, threads, prepared);
    if (!plan.shared_filter)
        return;
    float *points = prepared + direct_algorithm.filter_floats(job);
    PARALLEL_FOR(threads)
    for (int64_t panel = 0; panel < ceil_div(plan.outputs, PANEL); panel++)
        transform_panel(&plan, prepared, panel, points + panel * plan.channels * plan.width);
}

static int64_t row_blocks(const struct correlation *job)
{
    const struct tiling tiling = plan_of(job).tiling;
    return ceil_div(tiling.rows, tiling.block_rows);
}

static int64_t correlate_scratch(const struct correlation *job, int threads)
{
    return threads * plan_of(job).thread_floats;
}

static const float *slab_filter(const struct correlation *job, const struct plan *plan,
                                const float *prepared, struct tile_rows slab, float *scratch)
{
    const int64_t first = slab.first_channel / PANEL, panel_floats = plan->channels * plan->width;
    if (plan->shared_filter)
        return prepared + direct_algorithm.filter_floats(job) + first * panel_floats;
    for (int64_t panel = 0; panel < ceil_div(slab.channels, PANEL); panel++)
        transform_panel(plan, prepared, first + panel, scratch + panel * panel_floats);
    return scratch;
}

/* The first output pixel, counted through the batch, of a row of tiles. */
static int64_t first_pixel(const struct correlation *job, const struct tiling *tiling, int64_t row)
{
    const int64_t *grid = job->patches.grid;
    return (row / tiling->down * grid[0] + row % tiling->down * OUTPUT_SIDE) * grid[1];
}

static void correlate_item(const struct correlation *job, const struct plan *plan,
                           const float *prepared, int64_t index, int64_t first_output,
                           int64_t end_output, float *scratch)
{
    const struct tiling *tiling = &plan->tiling;
    struct tile_rows rows =
        block_of(tiling, index * tiling->block_rows, tiling->rows, 0, plan->channels);
    struct points tiles = plan->tiles, products = plan->tiles;
    products.data = scratch;
    tiles.data = scratch + plan->strip_at - POINTS * tiles.point_step;
    tiles_from_source(&job->patches, rows, tiles, scratch + plan->strip_at);

    const struct patches *x = &job->patches;
    const struct lookahead images[] = {
        under_block(job->result, x->grid, plan->outputs, tiling, rows.first),
        under_block(x->source, x->extent, x->channels, tiling, rows.first + rows.count)};
    const int64_t begin = first_pixel(job, tiling, rows.first);
    const int64_t pixels = first_pixel(job, tiling, rows.first + rows.count) - begin;
    for (rows.first_channel = first_output; rows.first_channel < end_output;
         rows.first_channel += plan->slab) {
        rows.channels = min64(plan->slab, end_output - rows.first_channel);
        const float *filter = slab_filter(job, plan, prepared, rows, scratch + plan->filter_at);
        const struct gemm gemm = {
            .a = tiles.data,
            .b = filter,
            .c = products.data,
            .rows = rows.count * rows.across,
            .columns = rows.channels,
            .depth = plan->channels,
            .a_row = tiles.row_step,
            .a_depth = 1,
            .b_panel = plan->channels * plan->width,
            .b_depth = plan->width,
            .c_row = products.row_step,
        };
        multiply_points(gemm, (int64_t[]){tiles.point_step, plan->filter_step, products.point_step},
                        plan->channels >= WIDE_CHANNELS, images);
        tiles_to_result(job, rows, products, scratch + plan->strip_at);
        epilogue_run(
            &job->epilogue, job->result,
            (struct block){begin, pixels, rows.first_channel, rows.channels, plan->outputs}, index);
    }
}

static void correlate(const struct correlation *job, const float *prepared, int threads,
                      float *scratch)
{
    const struct plan plan = plan_of(job);
    const int64_t blocks = row_blocks(job);
    const int64_t width = columns_for_each_item(plan.outputs, SLAB_OUTPUTS, blocks, threads),
                  parts = ceil_div(plan.outputs, width);
    PARALLEL_FOR_DYNAMIC(threads)
    for (int64_t item = 0; item < blocks * parts; item++) {
        const int64_t first = item % parts * width;
        correlate_item(job, &plan, prepared, item / parts, first,
                       min64(first + width, plan.outputs),
                       thread_scratch(scratch, plan.thread_floats));
    }
}

/* An item of the weights' gradient is one block of dw, summed over one split of the tiles. */
struct gradient_plan {
    struct tiling tiling;
    int64_t outputs, channels; /* of a block */
    int64_t output_blocks, channel_blocks, splits;
    struct points x, dy, sums; /* with no data; they and the strip make up a thread's scratch */
    int64_t thread_floats, dw_floats;
};

static struct gradient_plan plan_gradient(const struct weight_gradient *job)
{
    struct gradient_plan plan = {
        .tiling = tiling_of(&job->patches),
        .outputs = even_part(job->outputs, GRADIENT_CHANNELS, LANES),
        .channels = even_part(job->patches.channels, GRADIENT_CHANNELS, LANES),
        .dw_floats = job->outputs * patches_columns(&job->patches),
    };
    plan.output_blocks = ceil_div(job->outputs, plan.outputs);
    plan.channel_blocks = ceil_div(job->patches.channels, plan.channels);
    plan.splits = min64(
        ceil_div(ITEMS_WANTED, plan.output_blocks * plan.channel_blocks),
        min64(plan.tiling.rows, ceil_div(plan.tiling.rows * plan.tiling.across, SPLIT_TILES)));
    const int64_t tiles = plan.tiling.block_rows * plan.tiling.across;
    plan.x = points_of(NULL, tiles, plan.channels);
    plan.dy = points_of(NULL, tiles, plan.outputs);
    plan.sums = points_of(NULL, plan.outputs, plan.channels);
    plan.thread_floats = POINTS * (plan.x.point_step + plan.dy.point_step + plan.sums.point_step) +
                         strip_floats(plan.tiling.across, max64(plan.outputs, plan.channels));
    return plan;
}

static int64_t gradient_scratch(const struct weight_gradient *job, int threads)
{
    const struct gradient_plan plan = plan_gradient(job);
    return threads * plan.thread_floats + (plan.splits - 1) * plan.dw_floats;
}

static void gradient_item(const struct weight_gradient *job, const struct gradient_plan *plan,
                          int64_t item, float *copies, float *scratch)
{
    const int64_t all_channels = job->patches.channels;
    const int64_t first_channel = item % plan->channel_blocks * plan->channels;
    const int64_t first_output = item / plan->channel_blocks % plan->output_blocks * plan->outputs;
    const int64_t channels = min64(plan->channels, all_channels - first_channel);
    const int64_t outputs = min64(plan->outputs, job->outputs - first_output);
    const int64_t split = item / (plan->channel_blocks * plan->output_blocks);
    const int64_t begin = share_begin(plan->tiling.rows, plan->splits, split),
                  end = share_begin(plan->tiling.rows, plan->splits, split + 1);

    struct points x = plan->x, dy = plan->dy, sums = plan->sums;
    x.data = scratch;
    dy.data = x.data + POINTS * x.point_step;
    sums.data = dy.data + POINTS * dy.point_step;
    float *strip = sums.data + POINTS * sums.point_step;
    struct tiling tiling = plan->tiling;
    tiling.block_rows = even_part(end - begin, tiling.block_rows, 1);
    for (int64_t row = begin; row < end; row += tiling.block_rows) {
        const struct tile_rows rows = block_of(&tiling, row, end, first_channel, channels);
        tiles_from_source(&job->patches, rows, x, strip);
        tiles_from_gradient(job, block_of(&tiling, row, end, first_output, outputs), dy, strip);
        const struct gemm gemm = {
            .a = dy.data,
            .b = x.data,
            .c = sums.data,
            .rows = outputs,
            .columns = channels,
            .depth = rows.count * rows.across,
            .a_row = 1,
            .a_depth = dy.row_step,
            .b_panel = PANEL,
            .b_depth = x.row_step,
            .c_row = sums.row_step,
            .accumulate = row > begin,
        };
        const struct lookahead images[] = {
            under_block(job->patches.source, job->patches.extent, all_channels, &tiling,
                        row + rows.count),
            under_block(job->dy, job->patches.grid, job->outputs, &tiling, row + rows.count)};
        multiply_points(gemm, (int64_t[]){dy.point_step, x.point_step, sums.point_step},
                        max64(all_channels, job->outputs) >= WIDE_CHANNELS, images);
    }
    float *dw = (split == 0 ? job->dw : copies + (split - 1) * plan->dw_floats) + first_channel;
    for (int64_t k = 0; k < outputs; k++)
        points_to_filter(sums.data + k * sums.row_step, sums.point_step, channels,
                         dw + (first_output + k) * 9 * all_channels, all_channels, split == 0);
}

static void gradient(const struct weight_gradient *job, int threads, float *scratch)
{
    const struct gradient_plan plan = plan_gradient(job);
    float *copies = scratch + threads * plan.thread_floats;
    PARALLEL_FOR_DYNAMIC(threads)
    for (int64_t item = 0; item < plan.splits * plan.output_blocks * plan.channel_blocks; item++)
        gradient_item(job, &plan, item, copies, thread_scratch(scratch, plan.thread_floats));
    splits_join(job->dw, copies, plan.splits, plan.dw_floats, threads);
}

const struct conv_algorithm winograd_algorithm = {
    "winograd",        filter_floats, prepare_filter,   row_blocks,
    correlate_scratch, correlate,     gradient_scratch, gradient,
};
