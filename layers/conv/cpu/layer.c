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
    bool transposed;
    int threads;
    int64_t affine_floats; /* at the start of the cache */
    int64_t kept_floats;   /* of each group's prepared filter, which follow; 0 if none is kept */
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
    return shape->groups == 1 && x->depth.step == 1 && x->plane_channels % LANES == 0 &&
           shape->outputs % LANES == 0;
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
    const struct conv_plan *plan = layer->plan;
    struct correlation task = forward_task(&plan->shape, batch);
    task.keeps_filter = !layer->training && !plan->transposed;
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
    const int64_t batch = layer->output.n;
    const bool has_classes = plan->transposed || (layer->training && layer->needs_gradient[0]);
    const struct correlation forward = forward_of(layer, batch);
    int64_t scratch = correlation_floats(plan, &forward), stats = 0, drelu_sums = 0;
    if (layer->gives_stats)
        stats = plan->algorithm->row_blocks(&forward) * PARTIAL_ROWS * shape->outputs;
    for (int64_t i = 0; has_classes && i < class_count(shape); i++) {
        const struct correlation task = class_task(shape, batch, i).task;
        if (!has_work(&task))
            continue;
        scratch = max64(scratch, correlation_floats(plan, &task));
        if (layer->taken[0].epilogue)
            drelu_sums += plan->algorithm->row_blocks(&task) * SUM_ROWS * task.filter.outputs;
    }
    const struct weight_gradient weights = gradient_task(shape, batch);
    if (layer->training)
        scratch = max64(scratch, gradient_scratch(plan->algorithm, &weights, plan->threads));
    else if (forward.keeps_filter)
        plan->kept_floats = plan->algorithm->filter_floats(&forward);
    plan->partial_floats = round_up(max64(stats, drelu_sums), CACHE_LINE_FLOATS);
    layer->workspace_bytes = (plan->partial_floats + scratch) * (int64_t)sizeof(float);
}

static float *kept_filter(const struct conv_plan *plan, const struct layer_call *call,
                          int64_t group)
{
    return (float *)call->cache + plan->affine_floats + group * plan->kept_floats;
}

/* The epilogue needs whole pixels, which no single group makes, nor a transposed layer's class. */
static bool epilogue_is_fused(const struct conv_plan *plan)
{
    return plan->algorithm && plan->shape.groups == 1 && !plan->transposed;
}

static void take_norm_fusions(struct layer *layer, struct conv_plan *plan)
{
    layer->gives_stats = layer->stats_wanted && epilogue_is_fused(plan);
    /* A long pixel's channels are not the norm's. */
    if (!epilogue_is_fused(plan) || plan->shape.input.plane_channels != layer->inputs[0].c)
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
    plan->transposed = config->transposed;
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
        affine_from_stats(affine, outputs, norm, norm[NORM_MEAN], norm[NORM_VARIANCE],
                          config->norm_epsilon);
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
    struct correlation task = forward_of(layer, layer->output.n);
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

/* A pass reads two of these and writes the third. They are the convolution's own x, w and y or
 * their gradients, so a transposed layer's input is y. */
struct pass {
    const struct layer *layer;
    const struct layer_call *call;
    const float *x, *y;
    float *result;
    bool accumulate;
};

static struct depthwise depthwise_of(const struct pass *pass)
{
    const struct conv_plan *plan = pass->layer->plan;
    return (struct depthwise){patches_of_batch(&plan->shape, pass->call->batch),
                              &((const struct conv_config *)pass->layer->config)->window,
                              pass->x,
                              pass->call->parameters[CONV_WEIGHT],
                              pass->y,
                              pass->result,
                              pass->accumulate,
                              pass->call->workspace,
                              plan->threads};
}

static void attach_x(struct patches *patches, const struct pass *pass, int64_t group)
{
    patches->source = pass->x + group * patches->plane_channels;
    patches->norm.affine = pass->call->norms[0].saved;
}

static void convolve(const struct pass *pass, struct epilogue epilogue)
{
    const struct conv_plan *plan = pass->layer->plan;
    if (!plan->algorithm) {
        const struct depthwise task = depthwise_of(pass);
        depthwise_forward(&task);
        return;
    }
    struct correlation task = forward_of(pass->layer, pass->call->batch);
    task.epilogue = epilogue;
    task.accumulate = pass->accumulate;
    for (int64_t group = 0; group < plan->shape.groups; group++) {
        attach_x(&task.patches, pass, group);
        task.filter.first = weights_of(plan, pass->call, group);
        task.result = pass->result + group * plan->shape.outputs;
        correlate(plan, &task, pass->call, group);
    }
    if (epilogue.stats)
        stats_merge(epilogue.stats, plan->algorithm->row_blocks(&task), plan->shape.outputs,
                    plan->threads, pass->call->output_stats);
}

static void clear_x(const struct pass *pass)
{
    const struct shape x = conv_x(pass->layer);
    PARALLEL_FOR(pass->layer->device->threads)
    for (int64_t row = 0; row < pass->call->batch * x.d * x.h; row++)
        memset(pass->result + row * x.w * x.c, 0, (size_t)(x.w * x.c) * sizeof(float));
}

static void group_data_gradient(const struct pass *pass, int64_t group)
{
    const struct layer_call *call = pass->call;
    const struct conv_plan *plan = pass->layer->plan;
    const int64_t channels = plan->shape.input.plane_channels;
    float *drelu_sums = pass->layer->taken[0].epilogue ? call->workspace : NULL;
    int64_t blocks = 0;
    for (int64_t i = 0; i < class_count(&plan->shape); i++) {
        struct class_task part = class_task(&plan->shape, call->batch, i);
        struct correlation *task = &part.task;
        if (!has_work(task))
            continue;
        task->patches.source = pass->y + group * plan->shape.outputs;
        task->filter.first = weights_of(plan, call, group) + part.filter_at;
        task->result = pass->result + group * channels;
        task->accumulate = pass->accumulate;
        task->epilogue.drelu = drelu_of_consumer(pass->layer, call);
        task->epilogue.drelu_sums = drelu_sums ? drelu_sums + blocks * SUM_ROWS * channels : NULL;
        correlate(plan, task, call, group);
        blocks += plan->algorithm->row_blocks(task);
    }
    if (drelu_sums)
        drelu_sums_merge(drelu_sums, blocks, channels, plan->threads, call->norms[0].gradient_sums);
}

static void data_gradient(const struct pass *pass)
{
    const struct conv_plan *plan = pass->layer->plan;
    if (!plan->algorithm) {
        const struct depthwise task = depthwise_of(pass);
        depthwise_data_gradient(&task);
        return;
    }
    if (!pass->accumulate && !classes_all_reached(&plan->shape))
        clear_x(pass);
    for (int64_t group = 0; group < plan->shape.groups; group++)
        group_data_gradient(pass, group);
}

static void weight_gradient(const struct pass *pass)
{
    const struct conv_plan *plan = pass->layer->plan;
    if (!plan->algorithm) {
        const struct depthwise task = depthwise_of(pass);
        depthwise_weight_gradient(&task);
        return;
    }
    struct weight_gradient task = gradient_task(&plan->shape, pass->call->batch);
    for (int64_t group = 0; group < plan->shape.groups; group++) {
        attach_x(&task.patches, pass, group);
        task.dy = pass->y + group * plan->shape.outputs;
        task.dw = pass->result + group * group_weights(&plan->shape);
        gradient_run(plan->algorithm, &task, plan->threads, pass->call->workspace);
    }
}

static void run_epilogue_apart(const struct layer *layer, const struct layer_call *call,
                               const struct epilogue *epilogue)
{
    const struct shape out = shape_as_image(layer->output);
    PARALLEL_FOR(layer->device->threads)
    for (int64_t row = 0; row < call->batch * out.h; row++)
        affine_apply(epilogue->affine, epilogue->post_ops, call->output, epilogue->residual,
                     call->output, (struct block){row * out.w, out.w, 0, out.c, out.c});
}

static rondo_status forward(const struct layer *layer, const struct layer_call *call)
{
    const struct conv_plan *plan = layer->plan;
    const struct epilogue epilogue = {
        .affine = plan->affine_floats ? call->cache : NULL,
        .post_ops = ((const struct conv_config *)layer->config)->post_ops,
        .residual = call->inputs[1],
        .stats = layer->gives_stats ? call->workspace : NULL,
    };
    if (plan->transposed)
        data_gradient(&(struct pass){layer, call, .y = call->inputs[0], .result = call->output});
    else
        convolve(&(struct pass){layer, call, .x = call->inputs[0], .result = call->output},
                 epilogue_is_fused(plan) ? epilogue : (struct epilogue){0});
    if (!epilogue_is_fused(plan) && epilogue.affine)
        run_epilogue_apart(layer, call, &epilogue);
    return RONDO_OK;
}

static void bias_gradient(const struct layer *layer, const struct layer_call *call)
{
    const int64_t outputs = layer->output.c, rows = shape_pixels(layer->output, call->batch);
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
    const struct conv_config *config = layer->config;
    if (config->bias)
        bias_gradient(layer, call);
    struct pass pass = {layer, call, config->transposed ? call->output_gradient : call->inputs[0],
                        config->transposed ? call->inputs[0] : call->output_gradient,
                        .result = call->gradients[CONV_WEIGHT]};
    weight_gradient(&pass);
    pass.result = call->input_gradients[0];
    pass.accumulate = call->accumulate[0];
    if (pass.result && config->transposed)
        convolve(&pass, (struct epilogue){0});
    else if (pass.result)
        data_gradient(&pass);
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
