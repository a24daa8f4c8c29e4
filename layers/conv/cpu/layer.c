/* Convolution's CPU kernels: the running of each pass's tasks. */
#include "core/parallel.h"
#include "layers/conv/cpu/depthwise.h"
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

static struct depthwise depthwise_of(const struct pass *pass)
{
    const struct conv_plan *plan = pass->layer->plan;
    return (struct depthwise){patches_of_batch(&plan->forward.shape, pass->call->batch),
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
    const struct conv_plan *plan = pass->layer->plan;
    patches->source =
        plan->rearranged_floats ? pass->call->saved : pass->x + group * patches->plane_channels;
    patches->norm.affine = pass->call->norms[0].saved;
}

static void convolve(const struct pass *pass, struct epilogue epilogue)
{
    const struct conv_plan *plan = pass->layer->plan;
    if (!plan->forward.algorithm) {
        const struct depthwise task = depthwise_of(pass);
        depthwise_forward(&task);
        return;
    }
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
    if (epilogue.stats)
        stats_merge(epilogue.stats, plan->forward.algorithm->row_blocks(&task),
                    plan->forward.shape.outputs, plan->threads, pass->call->output_stats);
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
    const int64_t channels = plan->dgrad.shape.input.plane_channels;
    float *drelu_sums = pass->layer->taken[0].epilogue ? call->workspace : NULL;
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
        task->epilogue.drelu = drelu_of_consumer(pass->layer, call);
        task->epilogue.drelu_sums = drelu_sums ? drelu_sums + blocks * SUM_ROWS * channels : NULL;
        correlate(plan, plan->dgrad.algorithm, task, call, group);
        blocks += plan->dgrad.algorithm->row_blocks(task);
    }
    if (drelu_sums)
        drelu_sums_merge(drelu_sums, blocks, channels, plan->threads, call->norms[0].gradient_sums);
}

static void data_gradient(const struct pass *pass)
{
    const struct conv_plan *plan = pass->layer->plan;
    if (!plan->dgrad.algorithm) {
        const struct depthwise task = depthwise_of(pass);
        depthwise_data_gradient(&task);
        return;
    }
    if (!pass->accumulate && !classes_all_reached(&plan->dgrad.shape))
        clear_x(pass);
    for (int64_t group = 0; group < plan->dgrad.shape.groups; group++)
        group_data_gradient(pass, group);
}

static void weight_gradient(const struct pass *pass)
{
    const struct conv_plan *plan = pass->layer->plan;
    if (!plan->forward.algorithm) {
        const struct depthwise task = depthwise_of(pass);
        depthwise_weight_gradient(&task);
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
        gradient_run(plan->forward.algorithm, &task, plan->threads,
                     workspace + plan->partial_floats);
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
    .prepare = conv_prepare,
    .prepack = prepack,
    .forward = forward,
    .backward = backward,
};
