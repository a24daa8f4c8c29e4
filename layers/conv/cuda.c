/* Convolution on the GPU: chooses a candidate for each pass, and hands it its operands. */
#include "core/memory.h"
#include "core/numeric.h"
#include "layers/conv/cuda_choice.h"
#include "layers/conv/cuda_fold.h"
#include "layers/cuda_reduce.h"

#include <stdio.h>

#define CANDIDATE_NAME(name) #name,
#define CANDIDATE_ADDRESS(name) &conv_##name,
#define CANDIDATE_WORD(name) " " #name
static const char *const names[] = {FOR_EACH_CONV_CANDIDATE(CANDIDATE_NAME) NULL};
static const struct conv_candidate *const candidates[] = {
    FOR_EACH_CONV_CANDIDATE(CANDIDATE_ADDRESS) FOR_EACH_UNFUSED_CANDIDATE(CANDIDATE_ADDRESS) NULL};

_Static_assert(COUNT_OF(candidates) - 1 <= CONV_MAX_CANDIDATES, "raise CONV_MAX_CANDIDATES");

/* The cache holds the weights in bf16, if that is the layer's type, and then the affine. */
struct plan {
    struct conv_problem problem;
    const struct conv_candidate *chosen[CONV_PASSES];
    int64_t weights, affine_offset;
    char description[128];
};

static bool has_pass(const struct layer *layer, enum conv_pass pass)
{
    return pass == CONV_FORWARD ||
           (layer->training && (pass == CONV_WGRAD || layer->needs_gradient[0]));
}

static rondo_status check_forced_name(const char *forced)
{
    for (int i = 0; names[i]; i++) {
        if (!forced[0] || strcmp(forced, names[i]) == 0)
            return RONDO_OK;
    }
    return FAIL(RONDO_ERROR_INPUT, "the GPU has no kernel named %s; force one of these:%s", forced,
                FOR_EACH_CONV_CANDIDATE(CANDIDATE_WORD));
}

/* Only tensor-core kernels fuse, and only on an input that they need not fold. */
static struct norm_offer offer_to_try(const struct layer *layer)
{
    const struct conv_problem *problem = &((const struct plan *)layer->plan)->problem;
    const bool may_fuse =
        problem->x.type == DTYPE_BF16 && problem->groups == 1 && !conv_needs_fold(problem);
    return may_fuse ? layer->offered[0] : (struct norm_offer){0};
}

/* A job goes back to the norm as soon as a pass is faster without it. */
static rondo_status choose_candidate(struct plan *plan, enum conv_pass pass)
{
    struct norm_jobs *jobs = &plan->problem.norm.jobs;
    TRY(conv_choose(&plan->problem, pass, candidates, &plan->chosen[pass]));
    *(pass == CONV_DGRAD ? &jobs->gate : &jobs->apply) &= plan->chosen[pass]->fuses;
    return RONDO_OK;
}

static rondo_status choose_candidates(struct layer *layer, struct plan *plan)
{
    TRY(check_forced_name(layer->device->forced_kernel));
    for (enum conv_pass pass = CONV_FORWARD; pass < CONV_PASSES; pass++) {
        if (!has_pass(layer, pass))
            continue;
        TRY(choose_candidate(plan, pass));
        layer->workspace_bytes = max64(layer->workspace_bytes,
                                       plan->chosen[pass]->workspace_bytes(&plan->problem, pass));
        const size_t used = strlen(plan->description);
        snprintf(plan->description + used, sizeof plan->description - used, "%s%s %s",
                 used ? ", " : "", conv_pass_name(pass), plan->chosen[pass]->name);
    }
    layer->candidate = plan->description;
    layer->taken[0] = plan->problem.norm.jobs;
    return RONDO_OK;
}

static rondo_status prepare(struct layer *layer)
{
    const struct conv_config *config = layer->config;
    TRY(cuda_check_window(layer, &config->window));
    struct plan *plan = NULL;
    TRY(ALLOCATE(&plan, 1));
    layer->plan = plan;
    const bool affine = config->bias || config->norm;
    layer->gives_moments =
        layer->moments_wanted && !affine && !config->tail.residual && !config->tail.relu;
    plan->problem = (struct conv_problem){
        .device = layer->device,
        .x = layer->inputs[0],
        .y = layer->output,
        .window = config->window,
        .dilation = {config->window.kernel[0] > 1 ? config->dilation[0] : 1,
                     config->window.kernel[1] > 1 ? config->dilation[1] : 1},
        .groups = config->groups,
        .affine = affine,
        .tail = config->tail,
        .moments = layer->gives_moments,
    };
    plan->problem.norm = offer_to_try(layer);
    plan->weights = config->channels * conv_patch(&plan->problem);
    if (layer->output.type == DTYPE_BF16)
        plan->affine_offset = round_up(plan->weights * dtype_bytes(DTYPE_BF16), TENSOR_ALIGNMENT);
    layer->cache_bytes = plan->affine_offset;
    if (plan->problem.affine)
        layer->cache_bytes += 2 * config->channels * dtype_bytes(DTYPE_F32);
    if (layer->training && config->bias)
        layer->workspace_bytes = cuda_reduce_workspace(layer->device, layer->output);
    return choose_candidates(layer, plan);
}

static float *affine_of(const struct plan *plan, const struct layer_call *call)
{
    return plan->problem.affine ? (float *)((char *)call->cache + plan->affine_offset) : NULL;
}

static rondo_status refresh(const struct layer *layer, const struct layer_call *call)
{
    const struct plan *plan = layer->plan;
    if (layer->output.type == DTYPE_BF16)
        TRY(conv_round_weights(layer->device, call->parameters[CONV_WEIGHT], plan->weights,
                               call->cache));
    return plan->problem.affine ? conv_make_affine(layer, call, affine_of(plan, call)) : RONDO_OK;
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
        .norm = norm_link_of(layer, call, 0, conv_has_job(&plan->problem, pass)),
        .workspace = call->workspace,
    };
    return plan->chosen[pass]->run[pass](&plan->problem, &operands);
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
    .prepare = prepare,
    .refresh = refresh,
    .forward = forward,
    .backward = backward,
};
