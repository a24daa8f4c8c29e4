/* Convolution on the GPU: chooses a candidate for each pass, and hands it its operands. */
#include "core/memory.h"
#include "core/numeric.h"
#include "layers/conv/autotune/cuda_autotune.h"
#include "layers/conv/cuda_fold.h"
#include "layers/cuda_reduce.h"

#include <stdio.h>
#include <stdlib.h>

#define CANDIDATE_NAME(name) #name,
#define CANDIDATE_ADDRESS(name) &conv_##name,
#define CANDIDATE_WORD(name) " " #name
static const char *const names[] = {FOR_EACH_CONV_CANDIDATE(CANDIDATE_NAME) NULL};
const struct conv_candidate *const conv_candidates[] = {FOR_EACH_CONV_CANDIDATE(CANDIDATE_ADDRESS)
                                                            NULL};

/* The cache holds the weights in bf16, if that is the layer's type, and then the affine. */
struct plan {
    struct conv_plan passes[CONV_PASSES];
    int64_t weights, affine_offset;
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
        .tail = config->tail,
        .moments = layer->moments_wanted && !affine && !config->tail.residual && !config->tail.relu,
        .accumulates = layer->accumulates[0],
    };
    /* Only tensor-core kernels fuse, and only on an input that they need not fold. */
    if (problem.x.type == DTYPE_BF16 && problem.groups == 1 && !conv_needs_fold(&problem))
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
            if (passes >> pass & 1)
                tasks[task_count++] =
                    (struct conv_task){conv_candidates, problem_of(layers[i]), pass};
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
    return FAIL(RONDO_ERROR_INPUT, "the GPU has no kernel named %s; force one of these:%s", forced,
                FOR_EACH_CONV_CANDIDATE(CANDIDATE_WORD));
}

static void adopt_passes(struct layer *layer, struct plan *plan)
{
    for (const struct conv_plan *pass = plan->passes; pass < plan->passes + CONV_PASSES; pass++) {
        if (!pass->candidate)
            continue;
        layer->workspace_bytes = max64(layer->workspace_bytes, pass->workspace_bytes);
        const size_t used = strlen(plan->description);
        snprintf(plan->description + used, sizeof plan->description - used, "%s%s %s",
                 used ? ", " : "", conv_pass_name(pass->pass), pass->candidate->name);
    }
    layer->candidate = plan->description;
    layer->taken[0] = (struct norm_jobs){plan->passes[CONV_FORWARD].problem.norm.jobs.apply,
                                         plan->passes[CONV_DGRAD].problem.norm.jobs.gate};
}

static rondo_status prepare(struct layer *layer)
{
    const struct conv_config *config = layer->config;
    TRY(check_limits(layer));
    TRY(check_forced_name(layer->device->forced_kernel));
    struct plan *plan = NULL;
    TRY(ALLOCATE(&plan, 1));
    layer->plan = plan;
    const struct conv_problem problem = problem_of(layer);
    layer->gives_moments = problem.moments;
    plan->weights = config->channels * conv_patch(&problem);
    if (layer->output.type == DTYPE_BF16)
        plan->affine_offset = round_up(plan->weights * dtype_bytes(DTYPE_BF16), TENSOR_ALIGNMENT);
    layer->cache_bytes = plan->affine_offset;
    if (problem.affine)
        layer->cache_bytes += 2 * config->channels * dtype_bytes(DTYPE_F32);
    if (layer->training && config->bias)
        layer->workspace_bytes = cuda_reduce_workspace(layer->device, layer->output);
    TRY(conv_plan_layer(conv_candidates, &problem, passes_of(layer), plan->passes));
    adopt_passes(layer, plan);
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
    const bool affine = plan->passes[CONV_FORWARD].problem.affine;
    return affine ? (float *)((char *)call->cache + plan->affine_offset) : NULL;
}

static rondo_status refresh(const struct layer *layer, const struct layer_call *call)
{
    const struct plan *plan = layer->plan;
    if (layer->output.type == DTYPE_BF16)
        TRY(conv_round_weights(layer->device, call->parameters[CONV_WEIGHT], plan->weights,
                               call->cache));
    float *affine = affine_of(plan, call);
    return affine ? conv_make_affine(layer, call, affine) : RONDO_OK;
}

static rondo_status run_pass(const struct layer *layer, const struct layer_call *call,
                             enum conv_pass pass, void *result, const void *addend)
{
    const struct plan *plan = layer->plan;
    const struct conv_operands operands = {
        .batch = call->batch,
        .x = call->inputs[0],
        .w = layer->output.type == DTYPE_BF16 ? call->cache : call->parameters[CONV_WEIGHT],
        .dy = call->output_gradient,
        .result = result,
        .addend = addend,
        .affine = affine_of(plan, call),
        .moments = call->output_moments,
        .norm = norm_link_of(layer, call, 0, conv_has_job(&plan->passes[pass].problem, pass)),
        .workspace = call->workspace,
    };
    return conv_plan_run(&plan->passes[pass], operands);
}

static rondo_status forward(const struct layer *layer, const struct layer_call *call)
{
    const struct conv_config *config = layer->config;
    return run_pass(layer, call, CONV_FORWARD, call->output,
                    config->tail.residual ? call->inputs[1] : NULL);
}

/* dgrad goes last, so that its result is still in L2 when the layer before reads it. */
static rondo_status backward(const struct layer *layer, const struct layer_call *call)
{
    const struct conv_config *config = layer->config;
    if (config->bias)
        TRY(cuda_add_channel_sums(layer->device, layer->output, call->batch, call->output_gradient,
                                  call->workspace, call->sums[CONV_BIAS]));
    TRY(run_pass(layer, call, CONV_WGRAD, call->sums[CONV_WEIGHT], NULL));
    void *dx = call->input_gradients[0];
    return dx ? run_pass(layer, call, CONV_DGRAD, dx, call->accumulate[0] ? dx : NULL) : RONDO_OK;
}

const struct layer_kernels conv_cuda = {
    .candidates = names,
    .autotune = autotune,
    .prepare = prepare,
    .refresh = refresh,
    .forward = forward,
    .backward = backward,
    .release = release,
};
