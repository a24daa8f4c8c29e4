/* Direct convolution as an implicit GEMM: each thread gathers one cache-sized block of patches at a
 * time, or reads the source itself where that is the matrix. It takes every shape. */
#include "core/parallel.h"
#include "layers/conv/cpu_conv.h"

enum {
    BLOCK_ROWS = 192,  /* pixels in a block */
    BLOCK_DEPTH = 512, /* so that six rows of patches fit the first-level cache */
    BLOCK_OUTPUTS = 256,
    FILTER_BLOCK = 65536, /* floats of filter that stay in the second-level cache */
    GRADIENT_DEPTH = 128, /* pixels in one product of the weights' gradient */
    GRADIENT_ROWS = 256,  /* of a block of dw */
    GRADIENT_COLUMNS = 256,
    SPLIT_PIXELS = 1024, /* enough work to pay for a copy of dw */
};

static int64_t filter_floats(const struct correlation *job)
{
    return packed_floats(patches_columns(&job->patches), job->filter.outputs);
}

static void prepare_filter(const struct correlation *job, int threads, float *prepared)
{
    filter_pack(&job->filter, threads, prepared);
}

static int64_t row_blocks(const struct correlation *job)
{
    return ceil_div(patches_rows(&job->patches), BLOCK_ROWS);
}

static bool result_is_dense(const struct correlation *job)
{
    const int64_t *grid = job->patches.grid, outputs = job->filter.outputs;
    return job->result_step[1] == outputs && job->result_step[0] == grid[1] * outputs &&
           job->image_step == grid[0] * grid[1] * outputs;
}

static int64_t gathered_floats(const struct correlation *job)
{
    const int64_t rows = min64(BLOCK_ROWS, patches_rows(&job->patches));
    return patches_are_source(&job->patches) ? 0
                                             : rows * spread_stride(patches_columns(&job->patches));
}

/* A thread holds its gathered patches, then its block of a result that is not dense. */
static int64_t thread_floats(const struct correlation *job)
{
    return gathered_floats(job) +
           (result_is_dense(job) ? 0 : BLOCK_ROWS * spread_stride(job->filter.outputs));
}

static int64_t correlate_scratch(const struct correlation *job, int threads)
{
    return threads * thread_floats(job);
}

SIMD_INLINE void scatter_step(float *to, const float *from, bool accumulate, int64_t k,
                              int64_t left)
{
    vec_put_part(to + k, left, vec_load_part(from + k, left), accumulate);
}

static void scatter_block(const struct correlation *job, struct block block, const float *from,
                          int64_t from_row)
{
    const int64_t *grid = job->patches.grid;
    for (int64_t row = 0; row < block.rows;) {
        const int64_t line = (block.first_row + row) / grid[1],
                      first = (block.first_row + row) % grid[1];
        float *to = job->result + line / grid[0] * job->image_step +
                    line % grid[0] * job->result_step[0] + block.first_channel;
        for (int64_t w = first; w < grid[1] && row < block.rows; w++, row++)
            FOR_EACH_VECTOR(block.channels, scatter_step, to + w * job->result_step[1],
                            from + row * from_row, job->accumulate);
    }
}

/* One block of the result from rows `a` of the patches. */
static void multiply_block(const struct correlation *job, const float *packed, const float *a,
                           int64_t a_row, struct block block, float *staged)
{
    const int64_t depth = patches_columns(&job->patches), width = packed_width(block.stride);
    const int64_t depth_step = even_part(depth, BLOCK_DEPTH, CACHE_LINE_FLOATS);
    const bool dense = result_is_dense(job);
    const bool far =
        patches_are_source(&job->patches) || BLOCK_ROWS * depth > FILTER_BLOCK; /* from the cache */
    struct gemm gemm = {
        .rows = block.rows,
        .columns = block.channels,
        .a_row = a_row,
        .a_depth = 1,
        .b_panel = depth * width,
        .b_depth = width,
        .c = dense ? job->result + block.first_row * block.stride + block.first_channel : staged,
        .c_row = dense ? block.stride : spread_stride(block.channels),
    };
    for (int64_t p = 0; p < depth; p += depth_step) {
        gemm.depth = min64(depth_step, depth - p);
        gemm.a = a + p;
        gemm.b = packed + block.first_channel / PANEL * gemm.b_panel + p * width;
        gemm.accumulate = p > 0 || (dense && job->accumulate);
        if (far && block.rows > TILE_ROWS)
            gemm.next[0] = (struct lookahead){gemm.a + TILE_ROWS * a_row, block.rows - TILE_ROWS,
                                              gemm.depth, a_row};
        gemm_run(&gemm);
    }
    if (!dense)
        scatter_block(job, block, staged, gemm.c_row);
}

static void correlate_item(const struct correlation *job, const float *packed, int64_t index,
                           int64_t first_output, int64_t outputs, float *scratch)
{
    const struct patches *patches = &job->patches;
    const int64_t depth = patches_columns(patches), first_row = index * BLOCK_ROWS;
    const int64_t rows = min64(BLOCK_ROWS, patches_rows(patches) - first_row);
    const bool in_place = patches_are_source(patches);
    const int64_t a_row = in_place ? depth : spread_stride(depth);
    if (!in_place)
        patches_gather(patches, (struct block){first_row, rows, 0, depth, a_row}, scratch);
    const float *a = in_place ? patches->source + first_row * depth : scratch;

    const int64_t most =
        max64(PANEL, FILTER_BLOCK / even_part(depth, BLOCK_DEPTH, CACHE_LINE_FLOATS));
    const int64_t step = even_part(outputs, min64(most, BLOCK_OUTPUTS), PANEL);
    for (int64_t done = 0; done < outputs; done += step) {
        const struct block block = {first_row, rows, first_output + done,
                                    min64(step, outputs - done), job->filter.outputs};
        multiply_block(job, packed, a, a_row, block, scratch + gathered_floats(job));
        epilogue_run(&job->epilogue, job->result, block, index);
    }
}

static void correlate(const struct correlation *job, const float *packed, int threads,
                      float *scratch)
{
    const int64_t outputs = job->filter.outputs, blocks = row_blocks(job);
    const int64_t width = columns_for_each_item(outputs, PANEL, blocks, threads),
                  parts = ceil_div(outputs, width);
    PARALLEL_FOR_DYNAMIC(threads)
    for (int64_t item = 0; item < blocks * parts; item++) {
        const int64_t first = item % parts * width;
        correlate_item(job, packed, item / parts, first, min64(width, outputs - first),
                       thread_scratch(scratch, thread_floats(job)));
    }
}

/* An item of the weights' gradient is one block of dw, summed over one split of the pixels. */
struct gradient_plan {
    int64_t rows, columns; /* of a block */
    int64_t row_blocks, column_blocks, splits;
    int64_t thread_floats, dw_floats;
};

static struct gradient_plan plan_gradient(const struct weight_gradient *job)
{
    const int64_t columns = patches_columns(&job->patches);
    struct gradient_plan plan = {
        .rows = even_part(job->outputs, GRADIENT_ROWS, CACHE_LINE_FLOATS),
        .columns = even_part(columns, GRADIENT_COLUMNS, max64(PANEL, CACHE_LINE_FLOATS)),
        .dw_floats = job->outputs * columns,
    };
    plan.row_blocks = ceil_div(job->outputs, plan.rows);
    plan.column_blocks = ceil_div(columns, plan.columns);
    plan.splits = min64(ceil_div(ITEMS_WANTED, plan.row_blocks * plan.column_blocks),
                        ceil_div(patches_rows(&job->patches), SPLIT_PIXELS));
    plan.thread_floats = GRADIENT_DEPTH * (spread_stride(plan.rows) + spread_stride(plan.columns));
    return plan;
}

static int64_t gradient_scratch(const struct weight_gradient *job, int threads)
{
    const struct gradient_plan plan = plan_gradient(job);
    return threads * plan.thread_floats + (plan.splits - 1) * plan.dw_floats;
}

static struct lookahead rows_after(const struct patches *patches, struct block block, int64_t end)
{
    const int64_t first = block.first_row + block.rows;
    if (!patches_are_source(patches) || first >= end)
        return (struct lookahead){0};
    return (struct lookahead){patches->source + first * patches->channels + block.first_channel,
                              min64(block.rows, end - first), block.channels, patches->channels};
}

static void gradient_item(const struct weight_gradient *job, const struct gradient_plan *plan,
                          int64_t item, float *copies, float *scratch)
{
    const int64_t pixels = patches_rows(&job->patches), columns = patches_columns(&job->patches);
    const int64_t first_column = item % plan->column_blocks * plan->columns;
    const int64_t first_output = item / plan->column_blocks % plan->row_blocks * plan->rows;
    const int64_t split = item / (plan->column_blocks * plan->row_blocks);
    const int64_t begin = share_begin(pixels, plan->splits, split),
                  end = share_begin(pixels, plan->splits, split + 1);
    const int64_t step = even_part(end - begin, GRADIENT_DEPTH, 1);

    const struct patches dy = patches_of_matrix(job->dy, pixels, job->outputs, job->dy_stride);
    struct block dy_block = {0, 0, first_output, min64(plan->rows, job->outputs - first_output),
                             spread_stride(plan->rows)};
    struct block x_block = {0, 0, first_column, min64(plan->columns, columns - first_column),
                            spread_stride(plan->columns)};
    float *dy_copy = scratch, *x_copy = scratch + GRADIENT_DEPTH * dy_block.stride;
    float *dw = split == 0 ? job->dw : copies + (split - 1) * plan->dw_floats;
    for (int64_t pixel = begin; pixel < end; pixel += step) {
        dy_block.first_row = x_block.first_row = pixel;
        dy_block.rows = x_block.rows = min64(step, end - pixel);
        patches_gather(&dy, dy_block, dy_copy);
        patches_gather(&job->patches, x_block, x_copy);
        gemm_run(&(struct gemm){
            .rows = dy_block.channels,
            .columns = x_block.channels,
            .depth = x_block.rows,
            .a = dy_copy,
            .a_row = 1,
            .a_depth = dy_block.stride,
            .b = x_copy,
            .b_panel = PANEL,
            .b_depth = x_block.stride,
            .c = dw + first_output * columns + first_column,
            .c_row = columns,
            .accumulate = split == 0 || pixel > begin,
            .next = {rows_after(&dy, dy_block, end), rows_after(&job->patches, x_block, end)},
        });
    }
}

static void gradient(const struct weight_gradient *job, int threads, float *scratch)
{
    const struct gradient_plan plan = plan_gradient(job);
    float *copies = scratch + threads * plan.thread_floats;
    PARALLEL_FOR_DYNAMIC(threads)
    for (int64_t item = 0; item < plan.splits * plan.row_blocks * plan.column_blocks; item++)
        gradient_item(job, &plan, item, copies, thread_scratch(scratch, plan.thread_floats));
    splits_join(job->dw, copies, plan.splits, plan.dw_floats, threads);
}

const struct conv_algorithm direct_algorithm = {
    "direct",          filter_floats, prepare_filter,   row_blocks,
    correlate_scratch, correlate,     gradient_scratch, gradient,
};
