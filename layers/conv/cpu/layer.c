/* Convolution's CPU kernels: the running of each pass's tasks. */
#include "core/parallel.h"
#include "layers/conv/cpu/plan.h"
#include "layers/conv/cpu/space_to_depth.h"

static float *rearranged_weights(const struct conv_plan *plan, const struct layer_call *call)
{
    return (float *)call->cache + plan->affine_floats;
}

static float *kept_filter(const struct conv_plan *plan, const struct layer_call *call,
                          int64_t group)
{
    return rearranged_weights(plan, call) + plan->rearranged_floats + group * plan->kept_floats;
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
    return (const float *)call->parameters[CONV_WEIGHT] + group * group_weights(&plan->dgrad.shape);
}

static const float *forward_weights(const struct conv_plan *plan, const struct layer_call *call,
                                    int64_t group)
{
    return plan->rearranged_floats ? rearranged_weights(plan, call) : weights_of(plan, call, group);
}

static rondo_status prepack(const struct layer *layer, const struct layer_call *call)
{
    const struct conv_plan *plan = layer->plan;
    if (plan->affine_floats)
        fold_affine(layer->config, call, call->cache);
    if (plan->rearranged_floats)
        space_to_depth_weights(&plan->dgrad.shape, weights_of(plan, call, 0),
                               rearranged_weights(plan, call));
    struct correlation task = forward_of(layer, layer->output.n);
    for (int64_t group = 0; plan->kept_floats > 0 && group < plan->forward.shape.groups; group++) {
        task.filter.first = forward_weights(plan, call, group);
        plan->forward.algorithm->prepare_filter(&task, plan->threads,
                                                kept_filter(plan, call, group));
    }
    return RONDO_OK;
}

static void correlate(const struct conv_plan *plan, const struct cpu_algorithm *algorithm,
                      const struct correlation *task, const struct layer_call *call, int64_t group)
{
    float *scratch = (float *)call->workspace + plan->partial_floats;
    float *filter = task->keeps_filter ? kept_filter(plan, call, group) : scratch;
    if (!task->keeps_filter) {
        scratch += algorithm->filter_floats(task);
        algorithm->prepare_filter(task, plan->threads, filter);
    }
    algorithm->correlate(task, filter, plan->threads, scratch);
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

static float *scratch_of(const struct pass *pass)
{
    const struct conv_plan *plan = pass->layer->plan;
    return (float *)pass->call->workspace + plan->partial_floats;
}

static struct depthwise depthwise_of(const struct pass *pass, bool backward)
{
    struct depthwise task = depthwise_task(pass->layer, pass->call->batch, backward);
    task.source = backward ? pass->y : pass->x;
    task.norm.affine = pass->call->norms[0].saved;
    task.w = pass->call->parameters[CONV_WEIGHT];
    task.result = pass->result;
    task.accumulate = pass->accumulate;
    return task;
}

static void attach_x(struct patches *patches, const struct pass *pass, int64_t group)
{
    const struct conv_plan *plan = pass->layer->plan;
    patches->source =
        plan->rearranged_floats ? pass->call->saved : pass->x + group * patches->plane_channels;
    patches->norm.affine = pass->call->norms[0].saved;
}

/* This and the next return how many blocks of rows their epilogue has been given. */
static int64_t convolve_depthwise(const struct pass *pass, bool backward, struct epilogue epilogue)
{
    struct depthwise task = depthwise_of(pass, backward);
    task.epilogue = epilogue;
    depthwise_correlate(&task, scratch_of(pass));
    return depthwise_row_blocks(&task);
}

static int64_t convolve_groups(const struct pass *pass, struct epilogue epilogue)
{
    const struct conv_plan *plan = pass->layer->plan;
    struct correlation task = forward_of(pass->layer, pass->call->batch);
    if (plan->rearranged_floats)
        space_to_depth_input(&plan->dgrad.shape, pass->call->batch, pass->x, pass->call->saved,
                             plan->threads);
    task.epilogue = epilogue;
    task.accumulate = pass->accumulate;
    for (int64_t group = 0; group < plan->forward.shape.groups; group++) {
        attach_x(&task.patches, pass, group);
        task.filter.first = forward_weights(plan, pass->call, group);
        task.result = pass->result + group * plan->forward.shape.outputs;
        correlate(plan, plan->forward.algorithm, &task, pass->call, group);
    }
    return plan->forward.algorithm->row_blocks(&task);
}

static void convolve(const struct pass *pass, struct epilogue epilogue)
{
    const struct conv_plan *plan = pass->layer->plan;
    const int64_t blocks = plan->forward.algorithm ? convolve_groups(pass, epilogue)
                                                   : convolve_depthwise(pass, false, epilogue);
    if (epilogue.stats)
        stats_merge(epilogue.stats, blocks, pass->layer->output.c, plan->threads,
                    pass->call->output_stats);
}

static void clear_x(const struct pass *pass)
{
    const struct shape x = conv_x(pass->layer);
    PARALLEL_FOR(pass->layer->device->threads)
    for (int64_t row = 0; row < pass->call->batch * x.d * x.h; row++)
        memset(pass->result + row * x.w * x.c, 0, (size_t)(x.w * x.c) * sizeof(float));
}

static int64_t group_data_gradient(const struct pass *pass, int64_t group, struct epilogue epilogue)
{
    const struct layer_call *call = pass->call;
    const struct conv_plan *plan = pass->layer->plan;
    const int64_t channels = plan->dgrad.shape.input.plane_channels;
    int64_t blocks = 0;
    for (int64_t i = 0; i < class_count(&plan->dgrad.shape); i++) {
        struct class_task part = class_task(&plan->dgrad.shape, call->batch, i);
        struct correlation *task = &part.task;
        if (!has_work(task))
            continue;
        task->patches.source = pass->y + group * plan->dgrad.shape.outputs;
        task->filter.first = weights_of(plan, call, group) + part.filter_at;
        task->result = pass->result + group * channels;
        task->accumulate = pass->accumulate;
        task->epilogue = epilogue;
        if (epilogue.drelu_sums)
            task->epilogue.drelu_sums += blocks * SUM_ROWS * channels;
        correlate(plan, plan->dgrad.algorithm, task, call, group);
        blocks += plan->dgrad.algorithm->row_blocks(task);
    }
    return blocks;
}

static int64_t groups_data_gradient(const struct pass *pass, struct epilogue epilogue)
{
    const struct conv_plan *plan = pass->layer->plan;
    if (!pass->accumulate && !classes_all_reached(&plan->dgrad.shape))
        clear_x(pass);
    int64_t blocks = 0;
    for (int64_t group = 0; group < plan->dgrad.shape.groups; group++)
        blocks = group_data_gradient(pass, group, epilogue);
    return blocks;
}

static void data_gradient(const struct pass *pass)
{
    const struct conv_plan *plan = pass->layer->plan;
    const struct epilogue epilogue = {
        .drelu = drelu_of_consumer(pass->layer, pass->call),
        .drelu_sums = pass->layer->taken[0].epilogue ? pass->call->workspace : NULL,
    };
    const int64_t blocks = plan->dgrad.algorithm ? groups_data_gradient(pass, epilogue)
                                                 : convolve_depthwise(pass, true, epilogue);
    if (epilogue.drelu_sums)
        sums_merge(epilogue.drelu_sums, blocks, SUM_ROWS * epilogue.drelu.channels, plan->threads,
                   pass->call->norms[0].gradient_sums);
}

static void weight_gradient(const struct pass *pass)
{
    const struct conv_plan *plan = pass->layer->plan;
    if (!plan->forward.algorithm) {
        const struct depthwise task = depthwise_of(pass, false);
        depthwise_weight_gradient(&task, pass->y, scratch_of(pass));
        return;
    }
    const struct conv_shape *shape = &plan->forward.shape;
    struct weight_gradient task = gradient_task(shape, pass->call->batch);
    float *workspace = pass->call->workspace;
    float *dw = plan->rearranged_floats ? workspace : pass->result;
    memset(workspace, 0, (size_t)plan->rearranged_floats * sizeof *workspace);
    for (int64_t group = 0; group < shape->groups; group++) {
        attach_x(&task.patches, pass, group);
        task.dy = pass->y + group * shape->outputs;
        task.dw = dw + group * group_weights(shape);
        gradient_run(plan->forward.algorithm, &task, plan->threads, scratch_of(pass));
    }
    if (plan->rearranged_floats)
        space_to_depth_add_back(&plan->dgrad.shape, dw, pass->result);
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

SIMD_INLINE void add_total(const float *total, float *gradient, int64_t k, int64_t left)
{
    vec_put_part(gradient + k, left, vec_load_part(total + k, left), true);
}

static void bias_gradient(const struct layer *layer, const struct layer_call *call)
{
    const int64_t outputs = layer->output.c, rows = shape_pixels(layer->output, call->batch);
    float *sums = call->workspace;
    PARALLEL_FOR(layer->device->threads)
    for (int64_t row = 0; row < rows; row += BIAS_BLOCK_ROWS)
        sums_of_block(call->output_gradient,
                      (struct block){row, min64(BIAS_BLOCK_ROWS, rows - row), 0, outputs, outputs},
                      sums + row / BIAS_BLOCK_ROWS * outputs);
    sums_merge(sums, ceil_div(rows, BIAS_BLOCK_ROWS), outputs, layer->device->threads, sums);
    FOR_EACH_VECTOR(outputs, add_total, sums, call->gradients[CONV_BIAS]);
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
    .prepare = conv_prepare,
    .prepack = prepack,
    .forward = forward,
    .backward = backward,
};
