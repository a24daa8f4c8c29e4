/* Convolution on the GPU: chooses an algorithm for each pass, and hands it its operands. */
#include "layers/conv/cuda/autotune/autotune.h"
#include "layers/conv/cuda/space_to_depth.h"
#include "layers/cuda/reduce.h"
#include "util/memory.h"
#include "util/numeric.h"

#include <stdio.h>
#include <stdlib.h>

#define ALGORITHM_NAME(name) #name,
#define ALGORITHM_ADDRESS(name) &conv_##name,
#define ALGORITHM_WORD(name) " " #name
static const char *const names[] = {FOR_EACH_CONV_ALGORITHM(ALGORITHM_NAME) NULL};
const struct conv_algorithm *const conv_algorithms[] = {FOR_EACH_CONV_ALGORITHM(ALGORITHM_ADDRESS)
                                                            NULL};

/* A layer with space-to-depth keeps its rearranged weights at the start of the cache, and its
 * rearranged input in `saved`. The affine ends the cache.
 *
 * The passes are the convolution's own, so a transposed layer's forward is dgrad. */
struct plan {
    struct conv_problem original;
    struct conv_plan passes[CONV_PASSES];
    int64_t rearranged_weights; /* 0 without space-to-depth; with room to keep what follows them
                                   aligned */
    /* The workspace starts with x or its gradient, if that is unfolded. At `result_at` is a result
     * on its way to being added: the rearranged weights' gradient, or a transposed layer's input's.
     */
    int64_t result_at, scratch_at;
    char description[128];
};

static bool is_transposed(const struct layer *layer)
{
    return ((const struct conv_config *)layer->config)->transposed;
}

static unsigned passes_of(const struct layer *layer)
{
    const bool gradient = layer->training && layer->needs_gradient[0];
    const bool forward = gradient || !is_transposed(layer),
               dgrad = gradient || is_transposed(layer);
    return forward << CONV_FORWARD | dgrad << CONV_DGRAD | layer->training << CONV_WGRAD;
}

/* Gives a problem the layer's epilogue. */
static struct conv_problem with_epilogue(const struct layer *layer, struct conv_problem problem)
{
    const struct conv_config *config = layer->config;
    problem.device = layer->device;
    problem.affine = config->bias || config->norm;
    problem.post_ops = config->post_ops;
    problem.stats = layer->stats_wanted && !problem.affine && !config->post_ops.residual &&
                    !config->post_ops.relu;
    return problem;
}

/* For the epilogue alone. */
static struct conv_problem output_problem(const struct layer *layer)
{
    return with_epilogue(layer, (struct conv_problem){.y = layer->output});
}

static struct conv_problem problem_of(const struct layer *layer)
{
    struct conv_problem problem = conv_plain_problem(layer);
    problem.device = layer->device;
    problem.collective_blocks = layer->device->collective_blocks;
    if (is_transposed(layer))
        return problem;
    problem = with_epilogue(layer, problem);
    if (conv_unfolds(layer))
        return problem;
    problem.accumulates = layer->accumulates[0];
    /* Kernels fuse only on whole vectors of bf16, and so never on an input that is rearranged. */
    if (problem.x.type == DTYPE_BF16 && problem.x.c % 8 == 0)
        problem.norm = layer->offered[0];
    return problem;
}

/* dgrad is never rearranged, since its result must have the layout of x itself. */
static struct conv_problem problem_of_pass(const struct layer *layer, enum conv_pass pass)
{
    const struct conv_problem problem = problem_of(layer);
    return pass == CONV_DGRAD || is_transposed(layer) ? problem : conv_space_to_depth(&problem);
}

static rondo_status check_limits(struct layer *layer)
{
    return cuda_check_window(layer, &((const struct conv_config *)layer->config)->window);
}

/* A layer past the limits is left for prepare to refuse. */
static rondo_status autotune(struct layer *const *layers, int count, rondo_group *group)
{
    struct conv_task *tasks = NULL;
    int task_count = 0;
    rondo_status status = rondo_group_agree(group, ALLOCATE(&tasks, count * CONV_PASSES + 1));
    for (int i = 0; tasks && i < count; i++) {
        const unsigned passes = check_limits(layers[i]) == RONDO_OK ? passes_of(layers[i]) : 0;
        for (enum conv_pass pass = CONV_FORWARD; pass < CONV_PASSES; pass++) {
            if (passes >> pass & 1)
                tasks[task_count++] =
                    (struct conv_task){conv_algorithms, problem_of_pass(layers[i], pass), pass};
        }
    }
    if (status == RONDO_OK)
        status = conv_autotune_together(tasks, task_count, group);
    free(tasks);
    return status;
}

static rondo_status check_forced_name(const char *forced)
{
    for (int i = 0; names[i]; i++) {
        if (!forced[0] || kernel_has_name(names[i], forced))
            return RONDO_OK;
    }
    return REFUSE("the GPU has no kernel named %s; force one of these:%s", forced,
                  FOR_EACH_CONV_ALGORITHM(ALGORITHM_WORD));
}

static void adopt_passes(struct layer *layer, struct plan *plan)
{
    for (const struct conv_plan *pass = plan->passes; pass < plan->passes + CONV_PASSES; pass++) {
        if (!pass->algorithm)
            continue;
        layer->workspace_bytes = max64(layer->workspace_bytes, pass->workspace_bytes);
        const size_t used = strlen(plan->description);
        snprintf(plan->description + used, sizeof plan->description - used, "%s%s %s",
                 used ? ", " : "", conv_pass_name(pass->pass), pass->algorithm->name);
    }
    layer->algorithm = plan->description;
    layer->taken[0] =
        (struct norm_fusions){plan->passes[CONV_FORWARD].problem.norm.fusions.prologue,
                              plan->passes[CONV_DGRAD].problem.norm.fusions.epilogue};
}

static rondo_status plan_passes(const struct layer *layer, struct plan *plan)
{
    const unsigned passes = passes_of(layer), dgrad = 1U << CONV_DGRAD;
    const struct conv_problem rearranged = problem_of_pass(layer, CONV_FORWARD);
    TRY(conv_plan_layer(conv_algorithms, &rearranged, passes & ~dgrad, plan->passes));
    return conv_plan_layer(conv_algorithms, &plan->original, passes & dgrad, plan->passes);
}

/* The input is rearranged once for both passes, and straight from the pixels if they are on
 * offer. */
static void plan_space_to_depth(struct layer *layer, struct plan *plan)
{
    const struct conv_problem *rearranged = &plan->passes[CONV_FORWARD].problem;
    plan->rearranged_weights = round_up(rearranged->y.c * conv_patch(rearranged), TENSOR_ALIGNMENT);
    layer->cache_bytes = plan->rearranged_weights * dtype_bytes(DTYPE_BF16);
    layer->saved_bytes = shape_bytes(rearranged->x);
    layer->backward_reads_input[0] = false;
    layer->taken[0].prologue = layer->normalizer && !conv_unfolds(layer);
}

/* So far, workspace_bytes is the scratch's. */
static void lay_out_workspace(struct layer *layer, struct plan *plan)
{
    const int64_t result = is_transposed(layer) ? shape_bytes(layer->inputs[0])
                                                : float_bytes(plan->rearranged_weights);
    if (conv_unfolds(layer))
        plan->result_at = round_up(shape_bytes(plan->original.x), TENSOR_ALIGNMENT);
    plan->scratch_at = plan->result_at + (layer->training ? round_up(result, TENSOR_ALIGNMENT) : 0);
    layer->workspace_bytes += plan->scratch_at;
}

static rondo_status prepare(struct layer *layer)
{
    const struct conv_config *config = layer->config;
    TRY(check_limits(layer));
    TRY(check_forced_name(layer->device->forced_kernel));
    struct plan *plan = NULL;
    TRY(ALLOCATE(&plan, 1));
    layer->plan = plan;
    plan->original = problem_of(layer);
    const struct conv_problem output = output_problem(layer);
    layer->gives_stats = output.stats;
    if ((layer->training && config->bias) || (config->transposed && output.stats))
        layer->workspace_bytes = cuda_reduce_workspace(layer->device, layer->output);
    TRY(plan_passes(layer, plan));
    adopt_passes(layer, plan);
    if (!config->transposed && conv_uses_space_to_depth(&plan->original))
        plan_space_to_depth(layer, plan);
    lay_out_workspace(layer, plan);
    if (output.affine)
        layer->cache_bytes += float_bytes(2 * config->channels);
    return RONDO_OK;
}

static void release(struct layer *layer)
{
    struct plan *plan = layer->plan;
    for (int pass = 0; pass < CONV_PASSES; pass++)
        conv_plan_release(&plan->passes[pass]);
}

static float *affine_of(const struct layer *layer, const struct layer_call *call)
{
    const struct plan *plan = layer->plan;
    return output_problem(layer).affine
               ? (float *)((uint16_t *)call->cache + plan->rearranged_weights)
               : NULL;
}

static rondo_status prepack(const struct layer *layer, const struct layer_call *call)
{
    const struct plan *plan = layer->plan;
    if (plan->rearranged_weights)
        TRY(space_to_depth_weights(&plan->original, call->bf16_copy[CONV_WEIGHT], call->cache));
    float *affine = affine_of(layer, call);
    return affine ? conv_make_affine(layer, call, affine) : RONDO_OK;
}

static void *workspace_at(const struct layer_call *call, int64_t offset)
{
    return offset ? (char *)call->workspace + offset : call->workspace;
}

/* `operands` has the pass's tensors, but for the weights. */
static rondo_status run_pass(const struct layer *layer, const struct layer_call *call,
                             enum conv_pass pass, struct conv_operands operands)
{
    const struct plan *plan = layer->plan;
    const struct conv_problem *problem = &plan->passes[pass].problem;
    operands.batch = call->batch * conv_y(layer).d;
    operands.w =
        (layer->output.type == DTYPE_BF16 ? call->bf16_copy : call->parameters)[CONV_WEIGHT];
    if (plan->rearranged_weights && pass != CONV_DGRAD) {
        operands.x = call->saved;
        operands.w = call->cache;
    }
    operands.affine = problem->affine ? affine_of(layer, call) : NULL;
    operands.stats = call->output_stats;
    operands.norm = fused_norm_of(layer, call, 0, conv_has_fusion(problem, pass));
    operands.workspace = workspace_at(call, plan->scratch_at);
    return conv_plan_run(&plan->passes[pass], operands);
}

/* Points *x at its unfolded copy, if the algorithms need one. */
static rondo_status unfold(const struct layer *layer, const struct layer_call *call, const void **x)
{
    if (!conv_unfolds(layer))
        return RONDO_OK;
    const void *volume = *x;
    *x = call->workspace;
    return conv_unfold(layer, call->batch, volume, call->workspace);
}

static rondo_status run_dgrad(const struct layer *layer, const struct layer_call *call,
                              const void *dy, void *dx, bool accumulate)
{
    if (!conv_unfolds(layer))
        return run_pass(
            layer, call, CONV_DGRAD,
            (struct conv_operands){.dy = dy, .result = dx, .addend = accumulate ? dx : NULL});
    TRY(run_pass(layer, call, CONV_DGRAD,
                 (struct conv_operands){.dy = dy, .result = call->workspace}));
    return conv_fold(layer, call->batch, call->workspace, dx, accumulate);
}

static rondo_status run_wgrad(const struct layer *layer, const struct layer_call *call,
                              const void *x, const void *dy)
{
    const struct plan *plan = layer->plan;
    float *dw = call->gradients[CONV_WEIGHT];
    struct conv_operands operands = {.x = x, .dy = dy, .result = dw};
    if (!plan->rearranged_weights)
        return run_pass(layer, call, CONV_WGRAD, operands);
    operands.result = workspace_at(call, plan->result_at);
    TRY(space_to_depth_clear(&plan->original, operands.result));
    TRY(run_pass(layer, call, CONV_WGRAD, operands));
    return space_to_depth_add_back(&plan->original, operands.result, dw);
}

static rondo_status rearrange_input(const struct layer *layer, const struct layer_call *call,
                                    const void *x)
{
    const struct plan *plan = layer->plan;
    const bool pixels = layer->taken[0].prologue;
    const struct space_to_depth_source source = {
        x, (pixels ? layer->normalizer : layer)->inputs[0].type,
        pixels ? call->norms[0].saved : NULL};
    return space_to_depth_input(&plan->original, call->batch * layer->output.d, source,
                                call->saved);
}

static rondo_status forward(const struct layer *layer, const struct layer_call *call)
{
    const struct conv_config *config = layer->config;
    const struct plan *plan = layer->plan;
    struct conv_operands operands = {
        .batch = call->batch,
        .x = call->inputs[0],
        .result = call->output,
        .addend = config->post_ops.residual ? call->inputs[1] : NULL,
        .affine = affine_of(layer, call),
        .stats = call->output_stats,
        .workspace = workspace_at(call, plan->scratch_at),
    };
    if (config->transposed) {
        const struct conv_problem output = output_problem(layer);
        TRY(run_dgrad(layer, call, call->inputs[0], call->output, false));
        return conv_run_epilogue(&output, &operands);
    }
    TRY(unfold(layer, call, &operands.x));
    if (plan->rearranged_weights)
        TRY(rearrange_input(layer, call, operands.x));
    return run_pass(layer, call, CONV_FORWARD, operands);
}

/* No algorithm's forward adds to its own result, so an epilogue does. */
static rondo_status transposed_input_gradient(const struct layer *layer,
                                              const struct layer_call *call, const void *x)
{
    const struct plan *plan = layer->plan;
    void *gradient = call->input_gradients[0];
    void *result = call->accumulate[0] ? workspace_at(call, plan->result_at) : gradient;
    TRY(run_pass(layer, call, CONV_FORWARD, (struct conv_operands){.x = x, .result = result}));
    const struct conv_problem sum = {
        .device = layer->device, .y = layer->inputs[0], .post_ops.residual = call->accumulate[0]};
    return conv_run_epilogue(
        &sum, &(struct conv_operands){.batch = call->batch, .result = gradient, .addend = result});
}

/* The input's gradient goes last, so that it is still in L2 when the layer before reads it. */
static rondo_status backward(const struct layer *layer, const struct layer_call *call)
{
    const struct conv_config *config = layer->config;
    const struct plan *plan = layer->plan;
    if (config->bias)
        TRY(cuda_add_channel_sums(layer->device, layer->output, call->batch, call->output_gradient,
                                  call->workspace, call->gradients[CONV_BIAS]));
    const void *x = config->transposed ? call->output_gradient : call->inputs[0];
    const void *dy = config->transposed ? call->inputs[0] : call->output_gradient;
    if (!plan->rearranged_weights)
        TRY(unfold(layer, call, &x));
    TRY(run_wgrad(layer, call, x, dy));
    if (!call->input_gradients[0])
        return RONDO_OK;
    return config->transposed
               ? transposed_input_gradient(layer, call, x)
               : run_dgrad(layer, call, dy, call->input_gradients[0], call->accumulate[0]);
}

const struct layer_kernels conv_cuda = {
    .algorithms = names,
    .autotune = autotune,
    .prepare = prepare,
    .prepack = prepack,
    .forward = forward,
    .backward = backward,
    .release = release,
};
