#include "layers/conv/cpu/plan.h"

#include "layers/conv/cpu/space_to_depth.h"
#include "util/memory.h"

/* Winograd pays for its transforms only with so many channels. After space-to-depth it spares a
 * smaller share of the products. */
enum { LEAST_CHANNELS = 16, LEAST_REARRANGED_CHANNELS = 64 };

static bool winograd_applies(const struct conv_shape *shape)
{
    const struct patches *x = &shape->input;
    for (int axis = 0; axis < 2; axis++) {
        if (x->step[axis] != 1 || x->dilation[axis] != 1 || -x->origin[axis] >= x->taps[axis])
            return false;
    }
    return (x->taps[0] == 3 || x->taps[0] == 4) && x->taps[1] == x->taps[0] && shape->groups == 1 &&
           x->plane_channels % LANES == 0 && shape->outputs % LANES == 0;
}

/* The choice rests on the shape alone. Winograd needs tiles that are mostly inside the image, and
 * enough of them to pay for transforming the filter. Its transforms would magnify bf16's error, so
 * it stays in fp32, where it still spares more than AVX-512 BF16 does, but less than AMX. */
static bool takes_winograd(const struct conv_shape *shape, int64_t least_channels,
                           const char *forced)
{
    if (!winograd_applies(shape) || strcmp(forced, direct_algorithm.name) == 0)
        return false;
    const int64_t *grid = shape->input.grid, tiles = ceil_div(grid[0], 4) * ceil_div(grid[1], 4);
    const bool wins = grid[0] * grid[1] >= 8 * tiles && patches_rows(&shape->input) >= 192 &&
                      shape->input.channels >= least_channels &&
                      shape->input.products != PRODUCTS_AMX;
    return wins || strcmp(forced, winograd_algorithm.name) == 0;
}

static bool takes_depthwise(const struct layer *layer, const char *forced)
{
    const struct conv_config *config = layer->config;
    const struct conv_shape whole = conv_shape_of(layer, 1);
    return config->groups > 1 && layer->inputs[0].c == config->channels &&
           depthwise_applies(&whole.input, config->channels / config->groups) &&
           strcmp(forced, direct_algorithm.name) != 0;
}

static void choose_methods(const struct layer *layer, struct conv_plan *plan)
{
    const struct conv_config *config = layer->config;
    const char *forced = layer->device->forced_kernel;
    if (takes_depthwise(layer, forced)) {
        plan->forward.shape = plan->dgrad.shape = conv_shape_of(layer, 1);
        return;
    }
    const struct conv_shape shape = conv_shape_of(layer, config->groups);
    plan->forward = plan->dgrad = (struct conv_method){shape, &direct_algorithm};
    if (takes_winograd(&shape, LEAST_CHANNELS, forced)) {
        plan->forward.algorithm = &winograd_algorithm;
        if (shape.input.depth.step == 1) /* for a dense result */
            plan->dgrad.algorithm = &winograd_algorithm;
    }
    if (plan->transposed || !space_to_depth_applies(&shape))
        return;
    const struct conv_shape rearranged = space_to_depth_shape(&shape);
    if (takes_winograd(&rearranged, LEAST_REARRANGED_CHANNELS, forced)) {
        plan->forward = (struct conv_method){rearranged, &winograd_algorithm};
        plan->rearranged_floats = round_up(group_weights(&rearranged), CACHE_LINE_FLOATS);
    }
}

static int64_t correlation_floats(const struct conv_method *method, const struct correlation *task,
                                  int threads)
{
    return (task->keeps_filter ? 0 : method->algorithm->filter_floats(task)) +
           method->algorithm->correlate_scratch(task, threads);
}

/* The scratch of the hungriest pass, and the blocks of rows that each epilogue is given. */
struct needs {
    int64_t scratch, forward_blocks, dgrad_blocks;
};

static bool has_dgrad(const struct layer *layer, const struct conv_plan *plan)
{
    return plan->transposed || (layer->training && layer->needs_gradient[0]);
}

static struct needs needs_of_groups(const struct layer *layer, const struct conv_plan *plan)
{
    const struct conv_method *method = &plan->forward, *dgrad = &plan->dgrad;
    const int64_t batch = layer->output.n;
    const struct correlation forward = forward_of(layer, batch);
    struct needs needs = {correlation_floats(method, &forward, plan->threads),
                          method->algorithm->row_blocks(&forward), 0};
    for (int64_t i = 0; has_dgrad(layer, plan) && i < class_count(&dgrad->shape); i++) {
        const struct correlation task = class_task(&dgrad->shape, batch, i).task;
        if (!has_work(&task))
            continue;
        needs.scratch = max64(needs.scratch, correlation_floats(dgrad, &task, plan->threads));
        needs.dgrad_blocks += dgrad->algorithm->row_blocks(&task);
    }
    const struct weight_gradient weights = gradient_task(&method->shape, batch);
    if (layer->training)
        needs.scratch =
            max64(needs.scratch, gradient_scratch(method->algorithm, &weights, plan->threads));
    return needs;
}

static struct needs needs_of_depthwise(const struct layer *layer)
{
    const struct depthwise forward = depthwise_task(layer, layer->output.n, false);
    const struct depthwise backward = depthwise_task(layer, layer->output.n, true);
    return (struct needs){max64(depthwise_scratch(&forward), depthwise_scratch(&backward)),
                          depthwise_row_blocks(&forward), depthwise_row_blocks(&backward)};
}

static void size_workspace(struct layer *layer, struct conv_plan *plan)
{
    const struct shape out = layer->output;
    const struct needs needs =
        plan->forward.algorithm ? needs_of_groups(layer, plan) : needs_of_depthwise(layer);
    const int64_t stats = layer->gives_stats ? needs.forward_blocks * PARTIAL_ROWS * out.c : 0;
    const int64_t drelu_sums =
        layer->taken[0].epilogue ? needs.dgrad_blocks * SUM_ROWS * layer->inputs[0].c : 0;
    plan->partial_floats =
        round_up(max64(max64(stats, drelu_sums), plan->rearranged_floats), CACHE_LINE_FLOATS);
    int64_t floats = plan->partial_floats + needs.scratch;
    if (layer->training && ((const struct conv_config *)layer->config)->bias)
        floats = max64(floats, ceil_div(shape_pixels(out, out.n), BIAS_BLOCK_ROWS) * out.c);
    layer->workspace_bytes = floats * (int64_t)sizeof(float);
}

static void take_norm_fusions(struct layer *layer, struct conv_plan *plan)
{
    layer->gives_stats = layer->stats_wanted && epilogue_is_fused(plan);
    /* The channels of a long pixel, or of a rearranged one, are not the norm's. */
    struct patches *x = &plan->forward.shape.input;
    if (!epilogue_is_fused(plan) || x->plane_channels != layer->inputs[0].c)
        return;
    layer->taken[0] = layer->offered[0].fusions;
    layer->taken[0].epilogue &= !plan->dgrad.algorithm || classes_all_reached(&plan->dgrad.shape);
    x->norm = applied_norm_of(layer, NULL);
}

rondo_status conv_prepare(struct layer *layer)
{
    const struct conv_config *config = layer->config;
    struct conv_plan *plan = NULL;
    TRY(ALLOCATE(&plan, 1));
    layer->plan = plan;
    plan->transposed = config->transposed;
    plan->threads = layer->device->threads;
    choose_methods(layer, plan);
    layer->algorithm = plan->forward.algorithm ? plan->forward.algorithm->name : "depthwise";
    take_norm_fusions(layer, plan);

    const struct patches *x = &plan->forward.shape.input;
    const struct correlation forward = forward_of(layer, layer->output.n);
    if (plan->forward.algorithm && forward.keeps_filter)
        plan->kept_floats = plan->forward.algorithm->filter_floats(&forward);
    size_workspace(layer, plan);
    if (plan->rearranged_floats) {
        layer->saved_bytes =
            shape_bytes((struct shape){DTYPE_F32, layer->output.n, x->depth.extent, x->extent[0],
                                       x->extent[1], x->pixel_floats});
        layer->backward_reads_input[0] = false;
    }
    if (config->bias || config->norm || config->post_ops.residual || config->post_ops.relu)
        plan->affine_floats = round_up(AFFINE_ROWS * config->channels, CACHE_LINE_FLOATS);
    layer->cache_bytes = (plan->affine_floats + plan->rearranged_floats +
                          plan->forward.shape.groups * plan->kept_floats) *
                         (int64_t)sizeof(float);
    return RONDO_OK;
}
