/* Convolution's CPU kernels: the choice of an algorithm, and the running of each pass's tasks. */
#include "core/parallel.h"
#include "layers/conv/conv.h"
#include "layers/conv/cpu/depthwise.h"
#include "layers/conv/cpu/tasks.h"
#include "util/memory.h"

/* The workspace holds each block's partial sums for a batch norm, a filter, and then scratch. */
struct conv_plan {
    struct conv_shape shape;
    const struct cpu_algorithm *algorithm; /* NULL for a depthwise layer */
    int threads;
    int64_t affine_floats; /* at the start of the cache */
    int64_t kept_floats;   /* of each group's prepared filter, which follow; 0 in training */
    int64_t partial_floats;
};

static bool winograd_applies(const struct conv_shape *shape)
{
    const struct patches *x = &shape->input;
    for (int axis = 0; axis < 2; axis++) {
        if (x->taps[axis] != 3 || x->step[axis] != 1 || x->dilation[axis] != 1 ||
            x->origin[axis] < -2)
            return false;
    }
    return shape->groups == 1 && x->channels % LANES == 0 && shape->outputs % LANES == 0;
}

/* The choice rests on the shape alone. Winograd needs tiles that are mostly inside the image, and
 * enough of them to pay for transforming the filter. */
static const struct cpu_algorithm *choose_algorithm(const struct conv_shape *shape,
                                                    const char *forced)
{
    if (!winograd_applies(shape) || strcmp(forced, direct_algorithm.name) == 0)
        return &direct_algorithm;
    const int64_t *grid = shape->input.grid, tiles = ceil_div(grid[0], 4) * ceil_div(grid[1], 4);
    const bool wins = grid[0] * grid[1] >= 8 * tiles && patches_rows(&shape->input) >= 192 &&
                      shape->input.channels >= 16;
    return wins || strcmp(forced, winograd_algorithm.name) == 0 ? &winograd_algorithm
                                                                : &direct_algorithm;
}

/* Training prepares its filters afresh in each pass: they change every step, and keeping them all
 * would take several times the weights' memory. */
static struct correlation forward_of(const struct layer *layer, int64_t batch)
{
    struct correlation task = forward_task(&((const struct conv_plan *)layer->plan)->shape, batch);
    task.keeps_filter = !layer->training;
    return task;
}

static int64_t correlation_floats(const struct conv_plan *plan, const struct correlation *task)
{
    return (task->keeps_filter ? 0 : plan->algorithm->filter_floats(task)) +
           plan->algorithm->correlate_scratch(task, plan->threads);
}

static void size_memory(struct layer *layer, struct conv_plan *plan)
{
    const struct conv_shape *shape = &plan->shape;
    const struct correlation forward = forward_of(layer, shape->input.batch);
    int64_t scratch = correlation_floats(plan, &forward), stats = 0, drelu_sums = 0;
    if (layer->gives_stats)
        stats = plan->algorithm->row_blocks(&forward) * PARTIAL_ROWS * shape->outputs;
    for (int64_t i = 0; layer->training && layer->needs_gradient[0] && i < class_count(shape);
         i++) {
        const struct correlation task = class_task(shape, shape->input.batch, i).task;
        if (!has_work(&task))
            continue;
        scratch = max64(scratch, correlation_floats(plan, &task));
        if (layer->taken[0].epilogue)
            drelu_sums += plan->algorithm->row_blocks(&task) * SUM_ROWS * task.filter.outputs;
    }
    const struct weight_gradient weights = gradient_task(shape, shape->input.batch);
    if (layer->training)
        scratch = max64(scratch, gradient_scratch(plan->algorithm, &weights, plan->threads));
    else
        plan->kept_floats = plan->algorithm->filter_floats(&forward);
    plan->partial_floats = round_up(max64(stats, drelu_sums), CACHE_LINE_FLOATS);
    layer->workspace_bytes = (plan->partial_floats + scratch) * (int64_t)sizeof(float);
}

static float *kept_filter(const struct conv_plan *plan, const struct layer_call *call,
                          int64_t group)
{
    return (float *)call->cache + plan->affine_floats + group * plan->kept_floats;
}

/* The epilogue needs whole pixels, which no single group makes. */
static bool epilogue_is_fused(const struct conv_plan *plan)
{
    return plan->algorithm && plan->shape.groups == 1;
}

static void take_norm_fusions(struct layer *layer, struct conv_plan *plan)
{
    layer->gives_stats = layer->stats_wanted && epilogue_is_fused(plan);
    /* A long pixel's channels are not the norm's. */
    if (!epilogue_is_fused(plan) || plan->shape.input.channels != layer->inputs[0].c)
        return;
    layer->taken[0] = layer->offered[0].fusions;
    layer->taken[0].epilogue &= classes_all_reached(&plan->shape);
    plan->shape.input.norm = applied_norm_of(layer, NULL);
}

static rondo_status prepare(struct layer *layer)
{
    const struct conv_config *config = layer->config;
    const char *forced = layer->device->forced_kernel;
    const bool depthwise = config->groups > 1 && config->groups == layer->inputs[0].c &&
                           config->groups == config->channels &&
                           strcmp(forced, direct_algorithm.name) != 0;
    struct conv_plan *plan = NULL;
    TRY(ALLOCATE(&plan, 1));
    layer->plan = plan;
    plan->threads = layer->device->threads;
    plan->shape = conv_shape_of(layer, depthwise ? 1 : config->groups);
    plan->algorithm = depthwise ? NULL : choose_algorithm(&plan->shape, forced);
    layer->algorithm = depthwise ? "depthwise" : plan->algorithm->name;
    take_norm_fusions(layer, plan);

    if (config->bias || config->norm || config->post_ops.residual || config->post_ops.relu)
        plan->affine_floats = round_up(AFFINE_ROWS * config->channels, CACHE_LINE_FLOATS);
    if (depthwise)
        layer->workspace_bytes = depthwise_workspace(&plan->shape.input) * (int64_t)sizeof(float);
    else
        size_memory(layer, plan);
    layer->cache_bytes =
        (plan->affine_floats + plan->shape.groups * plan->kept_floats) * (int64_t)sizeof(float);
    return RONDO_OK;
}

static void fold_affine(const struct conv_config *config, const struct layer_call *call,
                        float *affine)
{
    const int64_t outputs = config->channels;
    for (int64_t i = 0; i < AFFINE_ROWS * outputs; i++)
        affine[i] = i / outputs == AFFINE_SCALE ? 1 : 0;
    if (config->norm) {
        const void *const *norm = call->parameters + conv_first_norm_parameter(config);
        affine_from_stats(affine, outputs, norm, norm[NORM_MEAN], norm[NORM_VARIANCE]);
    }
    for (int64_t k = 0; config->bias && k < outputs; k++)
        affine[AFFINE_CENTER * outputs + k] -= ((const float *)call->parameters[CONV_BIAS])[k];
}

static const float *weights_of(const struct conv_plan *plan, const struct layer_call *call,
                               int64_t group)
{
    return (const float *)call->parameters[CONV_WEIGHT] + group * group_weights(&plan->shape);
}

static rondo_status prepack(const struct layer *layer, const struct layer_call *call)
{
    const struct conv_plan *plan = layer->plan;
    if (plan->affine_floats)
        fold_affine(layer->config, call, call->cache);
    struct correlation task = forward_of(layer, plan->shape.input.batch);
    for (int64_t group = 0; plan->kept_floats > 0 && group < plan->shape.groups; group++) {
        task.filter.first = weights_of(plan, call, group);
        plan->algorithm->prepare_filter(&task, plan->threads, kept_filter(plan, call, group));
    }
    return RONDO_OK;
}

static void correlate(const struct conv_plan *plan, const struct correlation *task,
                      const struct layer_call *call, int64_t group)
{
    float *scratch = (float *)call->workspace + plan->partial_floats;
    float *filter = task->keeps_filter ? kept_filter(plan, call, group) : scratch;
    if (!task->keeps_filter) {
        scratch += plan->algorithm->filter_floats(task);
        plan->algorithm->prepare_filter(task, plan->threads, filter);
    }
    plan->algorithm->correlate(task, filter, plan->threads, scratch);
}

static void attach_input(struct patches *patches, const struct layer_call *call, int64_t group)
{
    patches->source = (const float *)call->inputs[0] + group * patches->channels;
    patches->norm.affine = call->norms[0].saved;
}

static void run_epilogue_apart(const struct layer *layer, const struct layer_call *call,
                               const struct epilogue *epilogue)
{
    const struct shape out = layer->output;
    PARALLEL_FOR(layer->device->threads)
    for (int64_t row = 0; row < call->batch * out.h; row++)
        affine_apply(epilogue->affine, epilogue->post_ops, call->output, epilogue->residual,
                     call->output, (struct block){row * out.w, out.w, 0, out.c, out.c});
}

static rondo_status forward(const struct layer *layer, const struct layer_call *call)
{
    const struct conv_plan *plan = layer->plan;
    const struct conv_shape *shape = &plan->shape;
    struct correlation task = forward_of(layer, call->batch);
    const struct epilogue epilogue = {
        .affine = plan->affine_floats ? call->cache : NULL,
        .post_ops = ((const struct conv_config *)layer->config)->post_ops,
        .residual = call->inputs[1],
        .stats = layer->gives_stats ? call->workspace : NULL,
    };
    if (epilogue_is_fused(plan))
        task.epilogue = epilogue;
    if (!plan->algorithm)
        depthwise_forward(&shape->input, call, plan->threads);
    for (int64_t group = 0; plan->algorithm && group < shape->groups; group++) {
        attach_input(&task.patches, call, group);
        task.filter.first = weights_of(plan, call, group);
        task.result = (float *)call->output + group * shape->outputs;
        correlate(plan, &task, call, group);
    }
    if (!epilogue_is_fused(plan) && epilogue.affine)
        run_epilogue_apart(layer, call, &epilogue);
    if (epilogue_is_fused(plan) && epilogue.stats)
        stats_merge(epilogue.stats, plan->algorithm->row_blocks(&task), shape->outputs,
                    plan->threads, call->output_stats);
    return RONDO_OK;
}

static void clear_input_gradient(const struct layer *layer, const struct layer_call *call)
{
    const struct shape in = layer->inputs[0];
    float *dx = call->input_gradients[0];
    PARALLEL_FOR(layer->device->threads)
    for (int64_t row = 0; row < call->batch * in.h; row++)
        memset(dx + row * in.w * in.c, 0, (size_t)(in.w * in.c) * sizeof *dx);
}

static void data_gradient(const struct layer *layer, const struct layer_call *call, int64_t group)
{
    const struct conv_plan *plan = layer->plan;
    const int64_t channels = plan->shape.input.channels;
    float *drelu_sums = layer->taken[0].epilogue ? call->workspace : NULL;
    int64_t blocks = 0;
    for (int64_t i = 0; i < class_count(&plan->shape); i++) {
        struct class_task part = class_task(&plan->shape, call->batch, i);
        struct correlation *task = &part.task;
        if (!has_work(task))
            continue;
        task->patches.source = (const float *)call->output_gradient + group * plan->shape.outputs;
        task->filter.first = weights_of(plan, call, group) + part.filter_at;
        task->result = (float *)call->input_gradients[0] + group * channels;
        task->accumulate = call->accumulate[0];
        task->epilogue.drelu = drelu_of_consumer(layer, call);
        task->epilogue.drelu_sums = drelu_sums ? drelu_sums + blocks * SUM_ROWS * channels : NULL;
        correlate(plan, task, call, group);
        blocks += plan->algorithm->row_blocks(task);
    }
    if (drelu_sums)
        drelu_sums_merge(drelu_sums, blocks, channels, plan->threads, call->norms[0].gradient_sums);
}

static void weight_gradient(const struct conv_plan *plan, const struct layer_call *call,
                            int64_t group)
{
    struct weight_gradient task = gradient_task(&plan->shape, call->batch);
    attach_input(&task.patches, call, group);
    task.dy = (const float *)call->output_gradient + group * plan->shape.outputs;
    task.dw = (float *)call->gradients[CONV_WEIGHT] + group * group_weights(&plan->shape);
    gradient_run(plan->algorithm, &task, plan->threads, call->workspace);
}

static void bias_gradient(const struct layer *layer, const struct layer_call *call)
{
    const int64_t outputs = layer->output.c, rows = call->batch * layer->output.h * layer->output.w;
    const float *dy = call->output_gradient;
    PARALLEL_FOR(layer->device->threads)
    for (int64_t first = 0; first < outputs; first += CACHE_LINE_FLOATS) {
        const int64_t width = min64(CACHE_LINE_FLOATS, outputs - first);
        double totals[CACHE_LINE_FLOATS] = {0};
        for (int64_t row = 0; row < rows; row++) {
            for (int64_t k = 0; k < width; k++)
                totals[k] += dy[row * outputs + first + k];
        }
        for (int64_t k = 0; k < width; k++)
            ((float *)call->gradients[CONV_BIAS])[first + k] += (float)totals[k];
    }
}

static rondo_status backward(const struct layer *layer, const struct layer_call *call)
{
    const struct conv_plan *plan = layer->plan;
    if (((const struct conv_config *)layer->config)->bias)
        bias_gradient(layer, call);
    if (!plan->algorithm) {
        depthwise_backward(&plan->shape.input, call, plan->threads);
        return RONDO_OK;
    }
    if (call->input_gradients[0] && !call->accumulate[0] && !classes_all_reached(&plan->shape))
        clear_input_gradient(layer, call);
    for (int64_t group = 0; group < plan->shape.groups; group++) {
        weight_gradient(plan, call, group);
        if (call->input_gradients[0])
            data_gradient(layer, call, group);
    }
    return RONDO_OK;
}

static const char *const algorithms[] = {"direct", "winograd", "depthwise", NULL};

const struct layer_kernels PER_ISA(conv_cpu) = {
    .algorithms = algorithms,
    .prepare = prepare,
    .prepack = prepack,
    .forward = forward,
    .backward = backward,
};
