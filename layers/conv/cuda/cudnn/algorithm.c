/* The algorithm that calls cuDNN. docs/internals/cudnn.md describes its variants. */
#include "core/cuda/device.h"
#include "layers/conv/cuda/cudnn/cache.h"
#include "layers/conv/cuda/cudnn/results.h"
#include "util/memory.h"

#include <stdlib.h>

/* The first few are the heuristics' best engines for the convolution alone. */
enum { PLAIN_VARIANTS = 4, VARIANT_POINTWISE = PLAIN_VARIANTS, VARIANT_STATISTICS, VARIANTS };

/* The workspace holds x normalised, if there is a norm to apply; then what cuDNN leaves for
 * results.h; and then scratch. */
struct state {
    const struct cudnn_plan *tuned; /* for the largest batch, and the problem's way of dgrad */
    struct conv_plan im2col;        /* for another call, if cuDNN has no plan for that */
    int64_t results_offset, scratch_offset, scratch_bytes;
};

static bool applies(const struct conv_problem *problem, enum conv_pass pass)
{
    /* cuDNN has no dReLU. Its manual does not say that padding escapes a norm's bias. */
    const bool padded = problem->window.padding[0] > 0 || problem->window.padding[1] > 0;
    if (conv_has_fusion(problem, pass) && (pass == CONV_DGRAD || padded))
        return false;
    return conv_padded_evenly(problem) && cudnn_runs_on(problem->device);
}

static unsigned norm_steps(const struct conv_problem *problem, enum conv_pass pass)
{
    if (!conv_has_fusion(problem, pass))
        return 0;
    return STEP_NORM | (problem->norm.relu ? STEP_NORM_RELU : 0);
}

static unsigned epilogue_steps(const struct conv_problem *problem, enum conv_pass pass)
{
    if (pass != CONV_FORWARD)
        return 0;
    return (problem->affine ? STEP_AFFINE : 0) | (problem->post_ops.residual ? STEP_RESIDUAL : 0) |
           (problem->post_ops.relu ? STEP_RELU : 0);
}

/* A pass of its own over a tensor that stays in L2 costs too little to compile for. Whole packs of
 * channels keep each per-channel vector aligned. */
static bool is_worth_fusing(const struct conv_problem *problem, unsigned steps)
{
    const int64_t bytes =
        max64(steps & STEP_NORM ? shape_bytes(problem->x) : 0,
              steps & ~(STEP_NORM | STEP_NORM_RELU) ? shape_bytes(problem->y) : 0);
    return bytes > cuda_device_of(problem->device)->l2_bytes && problem->groups == 1 &&
           problem->x.c % 8 == 0 && problem->y.c % 8 == 0;
}

/* Returns false if the problem has no such variant. */
static bool steps_of_variant(const struct conv_plan *plan, unsigned *steps)
{
    const struct conv_problem *problem = &plan->problem;
    if (plan->variant < PLAIN_VARIANTS) {
        *steps = plan->pass == CONV_DGRAD && problem->accumulates ? STEP_ACCUMULATE : 0;
        return !conv_has_fusion(problem, plan->pass);
    }
    *steps = norm_steps(problem, plan->pass) | epilogue_steps(problem, plan->pass);
    if (plan->variant == VARIANT_STATISTICS) {
        /* A sum of squares loses the variance under a large mean, more than fp32 may. */
        if (plan->pass != CONV_FORWARD || !problem->stats || problem->y.type != DTYPE_BF16)
            return false;
        *steps |= STEP_STATISTICS;
    }
    return is_worth_fusing(problem, *steps);
}

static void lay_out_workspace(const struct conv_plan *plan, struct state *state)
{
    const struct conv_problem *problem = &plan->problem;
    const int64_t normalized = conv_has_fusion(problem, plan->pass) ? shape_bytes(problem->x) : 0;
    const int64_t results =
        plan->pass == CONV_WGRAD ? conv_weight_bytes(problem) : float_bytes(2 * problem->y.c);
    state->results_offset = round_up(normalized, TENSOR_ALIGNMENT);
    state->scratch_offset = state->results_offset + round_up(results, TENSOR_ALIGNMENT);
    state->scratch_bytes = max64(state->tuned->workspace_bytes, state->im2col.workspace_bytes);
}

static void release(void *state)
{
    conv_plan_release(&((struct state *)state)->im2col);
    free(state);
}

static rondo_status fill_state(const struct conv_plan *plan, unsigned steps, struct state *state)
{
    const struct conv_problem *problem = &plan->problem;
    const struct cudnn_convolution convolution =
        cudnn_convolution_of(problem, plan->pass, problem->x.n, steps);
    TRY(cudnn_cached_plan(problem->device, &convolution,
                          plan->variant < PLAIN_VARIANTS ? plan->variant : 0,
                          cudnn_most_workspace_bytes(problem->x, problem->y), &state->tuned));
    state->im2col =
        (struct conv_plan){.algorithm = &conv_im2col, .problem = *problem, .pass = plan->pass};
    state->im2col.problem.norm = (struct norm_offer){0};
    TRY(conv_im2col.prepare(&state->im2col)); /* its workspace serves conv_run_epilogue too */
    lay_out_workspace(plan, state);
    return RONDO_OK;
}

static rondo_status prepare(struct conv_plan *plan)
{
    unsigned steps = 0;
    if (!steps_of_variant(plan, &steps))
        return FAIL(RONDO_ERROR_UNAVAILABLE, "this layer has no such variant");
    struct state *state = NULL;
    TRY(ALLOCATE(&state, 1));
    const rondo_status status = fill_state(plan, steps, state);
    if (status != RONDO_OK) {
        release(state);
        return status;
    }
    plan->state = state;
    plan->workspace_bytes = state->scratch_offset + state->scratch_bytes;
    plan->rounds_to_bf16 = plan->pass == CONV_WGRAD && plan->problem.x.type == DTYPE_BF16;
    return RONDO_OK;
}

static int64_t bytes_moved(const struct conv_problem *problem, const struct cudnn_plan *plan)
{
    const unsigned steps = plan->convolution.steps;
    const int64_t batch = plan->convolution.x[0];
    const int64_t x = plan->convolution.pass == CONV_DGRAD
                          ? stored_bytes(batch_bytes(problem->x, batch), steps & STEP_ACCUMULATE)
                          : conv_input_bytes(problem, batch);
    const int64_t y = stored_bytes(batch_bytes(problem->y, batch), steps & STEP_RESIDUAL);
    const int64_t per_channel = (steps & STEP_NORM ? 3 * problem->x.c : 0) +
                                (steps & (STEP_AFFINE | STEP_STATISTICS) ? 2 * problem->y.c : 0);
    return x + conv_weight_bytes(problem) + y + float_bytes(per_channel);
}

static const float *row_of(const float *rows, int row, int64_t channels)
{
    return rows ? rows + row * channels : NULL;
}

/* The workspace of the operands is by now the scratch alone. */
static rondo_status execute(const struct conv_problem *problem, const struct cudnn_plan *plan,
                            const struct conv_operands *operands, void *results)
{
    const enum conv_pass pass = plan->convolution.pass;
    const float *norm = operands->norm.saved;
    const void *const pointers[OPERAND_COUNT] = {
        [OPERAND_X] = pass == CONV_DGRAD ? operands->result : operands->x,
        [OPERAND_W] = pass == CONV_WGRAD ? results : operands->w,
        [OPERAND_Y] = pass == CONV_FORWARD ? operands->result : operands->dy,
        [OPERAND_RESIDUAL] = operands->addend,
        [OPERAND_NORM_MEAN] = row_of(norm, SAVED_MEAN, problem->x.c),
        [OPERAND_NORM_SCALE] = row_of(norm, SAVED_SCALE, problem->x.c),
        [OPERAND_NORM_BIAS] = row_of(norm, SAVED_BIAS, problem->x.c),
        [OPERAND_SCALE] = operands->affine,
        [OPERAND_SHIFT] = row_of(operands->affine, 1, problem->y.c),
        [OPERAND_SUMS] = results,
        [OPERAND_SQUARES] = row_of(results, 1, problem->y.c),
    };
    problem->device->bytes_moved += bytes_moved(problem, plan);
    return cudnn_plan_execute(cudnn_handle_of(problem->device), plan, pointers,
                              operands->workspace);
}

/* Runs the plan, and then whatever its graph leaves of the pass. */
static rondo_status run_plan(const struct conv_problem *problem, const struct cudnn_plan *plan,
                             const struct conv_operands *operands, void *results)
{
    const struct cudnn_convolution *convolution = &plan->convolution;
    TRY(execute(problem, plan, operands, results));
    if (convolution->pass == CONV_WGRAD)
        return cudnn_add_weight_gradient(problem, results, operands->result);
    if (convolution->steps & STEP_STATISTICS)
        return cudnn_store_stats(problem, results, operands->stats);
    const bool finished = convolution->pass == CONV_DGRAD ||
                          (convolution->steps & epilogue_steps(problem, CONV_FORWARD));
    return finished ? RONDO_OK : conv_run_epilogue(problem, operands);
}

/* A plan is for one batch and one way of dgrad. Any other call fuses nothing, so that it never
 * waits for a compiler, and takes the best engine that fits the scratch. */
static rondo_status run_untuned(const struct conv_problem *problem, enum conv_pass pass,
                                struct conv_operands operands, unsigned steps, char *workspace)
{
    const struct state *state = operands.state;
    if (conv_has_fusion(problem, pass)) {
        struct shape x = problem->x;
        x.n = operands.batch;
        TRY(norm_apply_alone(problem->device, x, operands.norm, operands.x, workspace));
        operands.x = workspace;
    }
    const struct cudnn_convolution convolution =
        cudnn_convolution_of(problem, pass, operands.batch, steps);
    const struct cudnn_plan *plan = NULL;
    if (cudnn_cached_plan(problem->device, &convolution, 0, state->scratch_bytes, &plan) !=
        RONDO_OK)
        return conv_plan_run(&state->im2col, operands);
    return run_plan(problem, plan, &operands, workspace + state->results_offset);
}

static rondo_status run(const struct conv_problem *problem, enum conv_pass pass,
                        struct conv_operands operands)
{
    const struct state *state = operands.state;
    char *workspace = operands.workspace;
    operands.workspace = workspace + state->scratch_offset;
    const unsigned accumulate = pass == CONV_DGRAD && operands.addend ? STEP_ACCUMULATE : 0;
    if (operands.batch != problem->x.n ||
        accumulate != (state->tuned->convolution.steps & STEP_ACCUMULATE))
        return run_untuned(problem, pass, operands, accumulate, workspace);
    return run_plan(problem, state->tuned, &operands, workspace + state->results_offset);
}

static rondo_status forward(const struct conv_problem *problem,
                            const struct conv_operands *operands)
{
    return run(problem, CONV_FORWARD, *operands);
}

static rondo_status dgrad(const struct conv_problem *problem, const struct conv_operands *operands)
{
    return run(problem, CONV_DGRAD, *operands);
}

static rondo_status wgrad(const struct conv_problem *problem, const struct conv_operands *operands)
{
    return run(problem, CONV_WGRAD, *operands);
}

/* A device that cannot choose cuDNN does not load it. */
static int64_t library_version(struct device *device)
{
    return !device->by_shape_alone && cudnn_runs_on(device) ? cudnn_version() : 0;
}

const struct conv_algorithm conv_cudnn = {
    .name = "cudnn",
    .applies = applies,
    .prepare = prepare,
    .run = {forward, dgrad, wgrad},
    .release = release,
    .fuses = true,
    .variants = VARIANTS,
    .preference = PREFER_NEVER, /* its engines change with its version */
    .library_version = library_version,
};
