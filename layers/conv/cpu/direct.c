/* Direct convolution as an implicit GEMM: each thread stages one cache-sized block of patches at a
 * time, or reads the source itself where that is the matrix. It takes every shape. */
#include "core/parallel.h"
#include "layers/conv/cpu/conv.h"

enum {
    BLOCK_ROWS = 192,  /* pixels in a block */
    BLOCK_DEPTH = 512, /* so that six rows of patches stay in the first-level cache */
    BLOCK_OUTPUTS = 256,
    NEAR_FLOATS = 65536,    /* of one operand, that stay in the second-level cache */
    GRADIENT_DEPTH = 64,    /* pixels in one product of the weights' gradient */
    GRADIENT_COLUMNS = 512, /* of the patches, in a block of dw */
    GRADIENT_OUTPUTS = 512,
    SPLIT_PIXELS = 2048,
};

/* Depths are counted in places, each of which holds so many values. */
static int64_t values_a_place(const struct patches *patches)
{
    return patches->products == PRODUCTS_FP32 ? 1 : 2;
}

static int64_t depth_of(const struct correlation *task)
{
    return ceil_div(filter_depth(&task->filter), values_a_place(&task->patches));
}

static int64_t filter_floats(const struct correlation *task)
{
    return panels_floats(filter_depth(&task->filter), task->filter.outputs);
}

static void prepare_filter(const struct correlation *task, int threads, float *prepared)
{
    const int64_t depth = filter_depth(&task->filter), outputs = task->filter.outputs;
    filter_pack(&task->filter, threads, prepared);
    if (task->patches.products == PRODUCTS_FP32)
        return;
    PARALLEL_FOR(threads)
    for (int64_t first = 0; first < outputs; first += PANEL) {
        float *panel = prepared + first / PANEL * panel_step(depth);
        panels_pack_pairs((struct matrix){panel, depth, min64(PANEL, outputs - first), PANEL},
                          panel, 0);
    }
}

static int64_t row_blocks(const struct correlation *task)
{
    return ceil_div(patches_rows(&task->patches), BLOCK_ROWS);
}

static bool reads_in_place(const struct patches *patches)
{
    return patches_are_pixels(patches) && !patches->norm.channels;
}

static int64_t staged_floats(const struct patches *patches)
{
    const int64_t rows = reads_in_place(patches) ? 0 : min64(BLOCK_ROWS, patches_rows(patches));
    return patches_staged_floats(patches, rows, patches->channels);
}

/* Any pairs follow the staged rows. */
static int64_t thread_floats(const struct correlation *task)
{
    const int64_t rows = min64(BLOCK_ROWS, patches_rows(&task->patches));
    return staged_floats(&task->patches) +
           (task->patches.products == PRODUCTS_FP32 ? 0 : rows * spread_stride(depth_of(task)));
}

static int64_t correlate_scratch(const struct correlation *task, int threads)
{
    return threads * thread_floats(task);
}

/* A block's rows of the patches and of the result. */
struct operands {
    const float *a;
    int64_t pitch, span; /* rows of `a` begin at multiples of the pitch, below span x pitch */
    bool far;            /* from the cache */
    int64_t a_at[BLOCK_ROWS], c_at[BLOCK_ROWS];
};

static void pair_operands(const struct correlation *task, int64_t rows, float *pairs,
                          struct operands *found)
{
    found->pitch = spread_stride(depth_of(task));
    for (int64_t row = 0; row < rows; row++) {
        pair_along(found->a + found->a_at[row], filter_depth(&task->filter),
                   pairs + row * found->pitch);
        found->a_at[row] = row * found->pitch;
    }
    found->a = pairs;
    found->span = rows;
}

static void find_operands(const struct correlation *task, struct block block, float *scratch,
                          struct operands *found)
{
    const struct patches *x = &task->patches;
    if (reads_in_place(x)) {
        found->pitch = x->pixel_floats;
        found->a = x->source + block.first_row * x->pixel_floats;
        table_of_steps(found->a_at, block.rows, x->pixel_floats);
        found->span = block.rows;
    } else {
        found->pitch = patches_pitch(x, x->channels);
        found->a = scratch;
        found->span =
            patches_stage(x, (struct block){block.first_row, block.rows, 0, x->channels, 0},
                          scratch, found->a_at);
    }
    if (x->products != PRODUCTS_FP32)
        pair_operands(task, block.rows, scratch + staged_floats(x), found);
    found->far = (reads_in_place(x) && x->products == PRODUCTS_FP32) ||
                 found->span * found->pitch > NEAR_FLOATS;
    for (int64_t row = 0; row < block.rows;) {
        const int64_t end = row + result_run(task, block.first_row + row, block.rows - row);
        for (int64_t at = result_offset(task, block.first_row + row); row < end;
             row++, at += task->result_step[1])
            found->c_at[row] = at;
    }
}

static int64_t depth_step(const struct correlation *task)
{
    return even_part(depth_of(task), BLOCK_DEPTH, CACHE_LINE_FLOATS);
}

/* The part of the packed filter that follows depth [p, p + depth_step) of a block's outputs. */
static struct lookahead filter_after(const struct correlation *task, const float *packed,
                                     struct block block, int64_t p)
{
    const int64_t depth = depth_of(task), step = panel_step(filter_depth(&task->filter));
    p += depth_step(task);
    if (p >= depth) {
        p = 0;
        block.first_channel += block.channels;
        block.first_channel = block.first_channel < block.stride ? block.first_channel : 0;
    }
    const int64_t outputs = min64(block.channels, block.stride - block.first_channel);
    return (struct lookahead){packed + block.first_channel / PANEL * step + p * PANEL,
                              ceil_div(outputs, PANEL), min64(depth_step(task), depth - p) * PANEL,
                              step};
}

/* A block of `other`, which the epilogue will read beside the result. */
static struct lookahead beside_result(const struct correlation *task, const float *other,
                                      struct block block)
{
    if (!other || result_run(task, block.first_row, block.rows) < block.rows)
        return (struct lookahead){0};
    return (struct lookahead){other + result_offset(task, block.first_row) + block.first_channel,
                              block.rows, block.channels, task->result_step[1]};
}

static void multiply_block(const struct correlation *task, const float *packed,
                           const struct operands *operands, struct block block)
{
    const struct patches *x = &task->patches;
    const int64_t depth = depth_of(task);
    struct gemm gemm = {
        .rows = block.rows,
        .columns = block.channels,
        .a_at = operands->a_at,
        .b_panel = panel_step(filter_depth(&task->filter)),
        .c = task->result + block.first_channel,
        .c_at = operands->c_at,
        .products = x->products,
    };
    for (int64_t p = 0; p < depth; p += gemm.depth) {
        gemm.depth = min64(depth_step(task), depth - p);
        gemm.a = operands->a + p;
        gemm.b = packed + block.first_channel / PANEL * gemm.b_panel + p * PANEL;
        gemm.accumulate = p > 0 || task->accumulate;
        const int64_t pitch = operands->pitch, lead = min64(TILE_ROWS, operands->span - 1);
        const struct block next_rows = {block.first_row + block.rows, block.rows, 0, x->channels,
                                        0};
        gemm.next[0] = operands->far ? (struct lookahead){gemm.a + lead * pitch, operands->span,
                                                          min64(gemm.depth, pitch), pitch}
                                     : patches_under(x, next_rows);
        gemm.next[1] = depth * block.stride > NEAR_FLOATS
                           ? filter_after(task, packed, block, p)
                           : beside_result(task, epilogue_operand(&task->epilogue), block);
        /* A residual's ReLU is read from its output, which is larger than a shallow source. */
        const struct drelu *drelu = &task->epilogue.drelu;
        if (task->epilogue.drelu_sums && drelu->post_ops.residual && depth < block.stride)
            gemm.next[0] = beside_result(task, drelu->y, block);
        gemm_run(&gemm);
    }
}

static void correlate_item(const struct correlation *task, const float *packed, struct block item,
                           int64_t index, float *scratch)
{
    struct operands operands;
    find_operands(task, item, scratch, &operands);
    const int64_t most = min64(BLOCK_OUTPUTS, max64(PANEL, NEAR_FLOATS / depth_step(task)));
    const int64_t step = even_part(item.channels, most, PANEL);
    for (int64_t done = 0; done < item.channels; done += step) {
        const struct block block = {item.first_row, item.rows, item.first_channel + done,
                                    min64(step, item.channels - done), item.stride};
        multiply_block(task, packed, &operands, block);
        epilogue_run(task, block, index);
    }
}

static void correlate(const struct correlation *task, const float *packed, int threads,
                      float *scratch)
{
    const int64_t rows = patches_rows(&task->patches), outputs = task->filter.outputs;
    const int64_t blocks = row_blocks(task), height = even_part(rows, BLOCK_ROWS, TILE_ROWS);
    const int64_t width = columns_for_each_item(outputs, PANEL, blocks, threads),
                  parts = ceil_div(outputs, width);
    PARALLEL_FOR_DYNAMIC(threads)
    for (int64_t item = 0; item < blocks * parts; item++) {
        const int64_t index = item / parts, first = item % parts * width;
        const struct block block = {index * height, min64(height, rows - index * height), first,
                                    min64(width, outputs - first), outputs};
        correlate_item(task, packed, block, index, thread_scratch(scratch, thread_floats(task)));
    }
}

/* A block of dw is summed transposed, as patches^T x dy, so that any number of channels fills the
 * vectors. These are the places in a thread's scratch, which starts with the sums. */
struct gradient_layout {
    int64_t sums_step, table, staged, pairs, dy, floats;
};

static struct gradient_layout lay_out_gradient(const struct patches *x, int64_t channels,
                                               int64_t outputs)
{
    const int64_t columns = patches_taps(x) * channels;
    struct gradient_layout at = {.sums_step = spread_stride(outputs)};
    at.table = columns * at.sums_step;
    at.staged = at.table + table_floats(columns);
    at.pairs = at.staged + patches_staged_floats(x, GRADIENT_DEPTH * values_a_place(x), channels);
    at.dy = at.pairs + (x->products == PRODUCTS_FP32 ? 0 : GRADIENT_DEPTH * spread_stride(columns));
    at.floats = at.dy + panels_floats(GRADIENT_DEPTH, outputs);
    return at;
}

static struct gradient_cut cut_gradient(const struct weight_gradient *task)
{
    const struct patches *x = &task->patches;
    const int64_t most = round_up(ceil_div(GRADIENT_COLUMNS, patches_taps(x)), CACHE_LINE_FLOATS);
    struct gradient_cut cut = {
        .outputs = min64(task->outputs, even_part(task->outputs, GRADIENT_OUTPUTS, PANEL)),
        .channels = min64(x->channels, even_part(x->channels, most, CACHE_LINE_FLOATS)),
        .terms = patches_rows(x),
        .split_terms = SPLIT_PIXELS,
    };
    cut.thread_floats = lay_out_gradient(x, cut.channels, cut.outputs).floats;
    return cut;
}

/* Pairs neighbouring pixels' staged rows, and makes `at` their table. */
static void pair_pixels(const float *staged, int64_t *at, int64_t pixels, int64_t columns,
                        float *pairs)
{
    for (int64_t i = 0; i < pixels; i += 2) {
        const int64_t to = i / 2 * spread_stride(columns);
        pair_rows(staged + at[i], i + 1 < pixels ? staged + at[i + 1] : NULL, columns, pairs + to);
        at[i / 2] = to;
    }
}

static void sum_gradient(const struct weight_gradient *task, struct gradient_item item,
                         float *scratch)
{
    const struct patches *x = &task->patches;
    const struct gradient_layout at = lay_out_gradient(x, item.channels, item.outputs);
    const int64_t columns = patches_taps(x) * item.channels;
    const bool paired = x->products != PRODUCTS_FP32;
    int64_t pixel_at[2 * GRADIENT_DEPTH];
    struct gemm gemm = {
        .rows = columns,
        .columns = item.outputs,
        .a = scratch + (paired ? at.pairs : at.staged),
        .a_at = pixel_at,
        .a_transposed = true,
        .b = scratch + at.dy,
        .b_panel = panel_step(GRADIENT_DEPTH),
        .c = scratch,
        .c_at = table_of_steps(scratch + at.table, columns, at.sums_step),
        .products = x->products,
    };
    const int64_t step = even_part(item.end - item.begin, GRADIENT_DEPTH * values_a_place(x), 8);
    for (int64_t pixel = item.begin; pixel < item.end; pixel += step) {
        const int64_t pixels = min64(step, item.end - pixel);
        gemm.depth = ceil_div(pixels, values_a_place(x));
        gemm.accumulate = pixel > item.begin;
        const float *dy = task->dy + pixel * task->dy_stride + item.first_output;
        struct block block = {pixel, pixels, item.first_channel, item.channels, 0};
        const float *rows = scratch + at.staged;
        if (paired && reads_in_place(x)) { /* pairing is the copy */
            rows = x->source + pixel * x->pixel_floats + item.first_channel;
            table_of_steps(pixel_at, pixels, x->pixel_floats);
        } else {
            patches_stage(x, block, scratch + at.staged, pixel_at);
        }
        if (paired)
            pair_pixels(rows, pixel_at, pixels, columns, scratch + at.pairs);
        (paired ? panels_pack_pairs
                : panels_pack)((struct matrix){dy, pixels, item.outputs, task->dy_stride},
                               scratch + at.dy, gemm.b_panel);
        block.first_row += pixels;
        block.rows = min64(step, item.end - block.first_row);
        gemm.next[0] = patches_under(x, block);
        gemm.next[1] = (struct lookahead){dy + pixels * task->dy_stride, block.rows, item.outputs,
                                          task->dy_stride};
        gemm_run(&gemm);
    }
    for (int64_t tap = 0; tap < patches_taps(x); tap++) {
        const int64_t staged_tap = tap % x->taps[1] * x->taps[0] + tap / x->taps[1];
        const struct matrix sums = {scratch + staged_tap * item.channels * at.sums_step,
                                    item.channels, item.outputs, at.sums_step};
        matrix_transpose(sums, item.dw + tap * x->channels, patches_columns(x), item.accumulate);
    }
}

const struct cpu_algorithm direct_algorithm = {
    "direct",          filter_floats, prepare_filter, row_blocks,
    correlate_scratch, correlate,     cut_gradient,   sum_gradient,
};
