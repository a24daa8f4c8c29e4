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

/* A layer with space-to-depth keeps its rearranged weights at the start of the cache, its
 * rearranged input in `saved`, and the rearranged weights' gradient at the start of the workspace.
 * The affine ends the cache. */
struct plan {
    struct conv_problem original;
    struct conv_plan passes[CONV_PASSES];
    int64_t rearranged_weights; /* 0 without space-to-depth; with room to keep what follows them
                                   aligned */
    char description[128];
};

static unsigned passes_of(const struct layer *layer)
{
    const bool dgrad = layer->training && layer->needs_gradient[0];
    return 1U << CONV_FORWARD | dgrad << CONV_DGRAD | layer->training << CONV_WGRAD;
}

static struct conv_problem problem_of(const struct layer *layer)
{
    const struct conv_config *config = layer->config;
    const bool affine = config->bias || config->norm;
    struct conv_problem problem = {
        .device = layer->device,
        .x = layer->inputs[0],
        .y = layer->output,
        .window = config->window,
        .dilation = {config->window.kernel[0] > 1 ? config->dilation[0] : 1,
                     config->window.kernel[1] > 1 ? config->dilation[1] : 1},
        .groups = config->groups,
        .affine = affine,
        .post_ops = config->post_ops,
        .stats =
            layer->stats_wanted && !affine && !config->post_ops.residual && !config->post_ops.relu,
        .accumulates = layer->accumulates[0],
        .collective_blocks = layer->device->collective_blocks,
    };
    /* Only tensor-core kernels fuse, and only on an input that is not rearranged. */
    if (problem.x.type == DTYPE_BF16 && problem.groups == 1 && problem.x.c % 8 == 0)
        problem.norm = layer->offered[0];
    return problem;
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
            if (!(passes >> pass & 1))
                continue;
            const struct conv_problem problem = problem_of(layers[i]);
            tasks[task_count++] = (struct conv_task){
                conv_algorithms, pass == CONV_DGRAD ? problem : conv_space_to_depth(&problem),
                pass};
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

/* dgrad is never rearranged, since its result must have the input's own layout. */
static rondo_status plan_passes(const struct layer *layer, struct plan *plan)
{
    const unsigned passes = passes_of(layer), dgrad = 1U << CONV_DGRAD;
    const struct conv_problem rearranged = conv_space_to_depth(&plan->original);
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
    layer->workspace_bytes += layer->training ? float_bytes(plan->rearranged_weights) : 0;
    layer->backward_reads_input[0] = false;
    layer->taken[0].prologue = layer->normalizer != NULL;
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
    layer->gives_stats = plan->original.stats;
    if (layer->training && config->bias)
        layer->workspace_bytes = cuda_reduce_workspace(layer->device, layer->output);
    TRY(plan_passes(layer, plan));
    adopt_passes(layer, plan);
    if (conv_uses_space_to_depth(&plan->original))
        plan_space_to_depth(layer, plan);
    if (plan->original.affine)
        layer->cache_bytes += float_bytes(2 * config->channels);
    return RONDO_OK;
}

static void release(struct layer *layer)
{
    struct plan *plan = layer->plan;
    for (int pass = 0; pass < CONV_PASSES; pass++)
        conv_plan_release(&plan->passes[pass]);
}

static float *affine_of(const struct plan *plan, const struct layer_call *call)
{
    return plan->original.affine ? (float *)((uint16_t *)call->cache + plan->rearranged_weights)
                                 : NULL;
}

static rondo_status prepack(const struct layer *layer, const struct layer_call *call)
{
    const struct plan *plan = layer->plan;
    if (plan->rearranged_weights)
        TRY(space_to_depth_weights(&plan->original, call->bf16_copy[CONV_WEIGHT], call->cache));
    float *affine = affine_of(plan, call);
    return affine ? conv_make_affine(layer, call, affine) : RONDO_OK;
}

static rondo_status run_pass(const struct layer *layer, const struct layer_call *call,
                             enum conv_pass pass, void *result, const void *addend)
{
    const struct plan *plan = layer->plan;
    const bool rearranged = plan->rearranged_weights && pass != CONV_DGRAD;
    const void *w =
        (layer->output.type == DTYPE_BF16 ? call->bf16_copy : call->parameters)[CONV_WEIGHT];
    const struct conv_operands operands = {
        .batch = call->batch,
        .x = rearranged ? call->saved : call->inputs[0],
        .w = rearranged ? call->cache : w,
        .dy = call->output_gradient,
        .result = result,
        .addend = addend,
        .affine = affine_of(plan, call),
        .stats = call->output_stats,
        .norm = fused_norm_of(layer, call, 0, conv_has_fusion(&plan->passes[pass].problem, pass)),
        .workspace = rearranged && pass == CONV_WGRAD
                         ? (float *)call->workspace + plan->rearranged_weights
                         : call->workspace,
    };
    return conv_plan_run(&plan->passes[pass], operands);
}

static rondo_status rearrange_input(const struct layer *layer, const struct layer_call *call)
{
    const struct plan *plan = layer->plan;
    const struct space_to_depth_source source = {
        call->inputs[0], (layer->normalizer ? layer->normalizer : layer)->inputs[0].type,
        layer->normalizer ? call->norms[0].saved : NULL};
    return space_to_depth_input(&plan->original, call->batch, source, call->saved);
}

static rondo_status forward(const struct layer *layer, const struct layer_call *call)
{
    const struct conv_config *config = layer->config;
    if (((const struct plan *)layer->plan)->rearranged_weights)
        TRY(rearrange_input(layer, call));
    return run_pass(layer, call, CONV_FORWARD, call->output,
                    config->post_ops.residual ? call->inputs[1] : NULL);
}

static rondo_status add_weight_gradient(const struct layer *layer, const struct layer_call *call)
{
    const struct plan *plan = layer->plan;
    if (!plan->rearranged_weights)
        return run_pass(layer, call, CONV_WGRAD, call->gradients[CONV_WEIGHT], NULL);
    TRY(space_to_depth_clear(&plan->original, call->workspace));
    TRY(run_pass(layer, call, CONV_WGRAD, call->workspace, NULL));
    return space_to_depth_add_back(&plan->original, call->workspace, call->gradients[CONV_WEIGHT]);
}

/* dgrad goes last, so that its result is still in L2 when the layer before reads it. */
static rondo_status backward(const struct layer *layer, const struct layer_call *call)
{
    const struct conv_config *config = layer->config;
    if (config->bias)
        TRY(cuda_add_channel_sums(layer->device, layer->output, call->batch, call->output_gradient,
                                  call->workspace, call->gradients[CONV_BIAS]));
    TRY(add_weight_gradient(layer, call));
    void *dx = call->input_gradients[0];
    return dx ? run_pass(layer, call, CONV_DGRAD, dx, call->accumulate[0] ? dx : NULL) : RONDO_OK;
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
