#include "layers/conv/cpu/conv.h"

#include "core/parallel.h"

static void drelu_block(const struct correlation *task, struct block block, float *sums)
{
    const struct drelu *drelu = &task->epilogue.drelu;
    const int64_t end = block.first_row + block.rows;
    drelu_sums_clear(drelu, block.first_channel, block.channels, sums);
    for (int64_t row = block.first_row, rows = 0; row < end; row += rows) {
        rows = result_run(task, row, end - row);
        const struct drelu_rows run = {result_offset(task, row), rows, task->result_step[1],
                                       block.first_channel, block.channels};
        drelu_run(drelu, run, task->result, task->result, false, sums);
    }
}

void epilogue_run(const struct correlation *task, struct block block, int64_t index)
{
    const struct epilogue *epilogue = &task->epilogue;
    float *y = task->result;
    if (epilogue->affine)
        affine_apply(epilogue->affine, epilogue->post_ops, y, epilogue->residual, y, block);
    if (epilogue->stats)
        stats_of_block(y, block, epilogue->stats + index * PARTIAL_ROWS * block.stride);
    if (epilogue->drelu_sums)
        drelu_block(task, block, epilogue->drelu_sums + index * SUM_ROWS * block.stride);
}

void copies_add(float *dw, const float *copies, int64_t count, int64_t floats, int threads)
{
    const int64_t block = 1024;
    PARALLEL_FOR(threads)
    for (int64_t first = 0; first < floats; first += block) {
        const int64_t end = min64(floats, first + block);
        for (int64_t copy = 0; copy < count; copy++) {
            for (int64_t i = first; i < end; i++)
                dw[i] += copies[copy * floats + i];
        }
    }
}

struct gradient_plan {
    struct gradient_cut cut;
    int64_t channel_blocks, blocks, splits, copies, dw_floats;
};

/* The splits rest on the shape alone. One thread takes them in order, so it needs no copies to give
 * the same bits. */
static struct gradient_plan plan_gradient(const struct cpu_algorithm *algorithm,
                                          const struct weight_gradient *task, int threads)
{
    struct gradient_plan plan = {.cut = algorithm->cut_gradient(task)};
    plan.channel_blocks = ceil_div(task->patches.channels, plan.cut.channels);
    const int64_t blocks = plan.channel_blocks * ceil_div(task->outputs, plan.cut.outputs);
    plan.splits =
        min64(ceil_div(ITEMS_WANTED, blocks), ceil_div(plan.cut.terms, plan.cut.split_terms));
    plan.cut.outputs =
        min64(plan.cut.outputs,
              columns_for_each_item(plan.cut.outputs, PANEL, blocks * plan.splits, threads));
    plan.blocks = plan.channel_blocks * ceil_div(task->outputs, plan.cut.outputs);
    plan.copies = threads > 1 ? plan.splits - 1 : 0;
    plan.dw_floats = task->outputs * patches_columns(&task->patches);
    return plan;
}

int64_t gradient_scratch(const struct cpu_algorithm *algorithm, const struct weight_gradient *task,
                         int threads)
{
    const struct gradient_plan plan = plan_gradient(algorithm, task, threads);
    return threads * plan.cut.thread_floats + plan.copies * plan.dw_floats;
}

static struct gradient_item item_at(const struct weight_gradient *task,
                                    const struct gradient_plan *plan, int64_t index, float *copies)
{
    const int64_t split = index / plan->blocks, block = index % plan->blocks;
    struct gradient_item item = {
        .first_output = block / plan->channel_blocks * plan->cut.outputs,
        .first_channel = block % plan->channel_blocks * plan->cut.channels,
        .begin = share_begin(plan->cut.terms, plan->splits, split),
        .end = share_begin(plan->cut.terms, plan->splits, split + 1),
        .accumulate = split == 0 || plan->copies == 0,
    };
    item.outputs = min64(plan->cut.outputs, task->outputs - item.first_output);
    item.channels = min64(plan->cut.channels, task->patches.channels - item.first_channel);
    item.dw = (item.accumulate ? task->dw : copies + (split - 1) * plan->dw_floats) +
              item.first_output * patches_columns(&task->patches) + item.first_channel;
    return item;
}

void gradient_run(const struct cpu_algorithm *algorithm, const struct weight_gradient *task,
                  int threads, float *scratch)
{
    const struct gradient_plan plan = plan_gradient(algorithm, task, threads);
    float *copies = scratch + threads * plan.cut.thread_floats;
    PARALLEL_FOR_DYNAMIC(threads)
    for (int64_t index = 0; index < plan.splits * plan.blocks; index++)
        algorithm->sum_gradient(task, item_at(task, &plan, index, copies),
                                thread_scratch(scratch, plan.cut.thread_floats));
    if (plan.copies > 0)
        copies_add(task->dw, copies, plan.copies, plan.dw_floats, threads);
}
