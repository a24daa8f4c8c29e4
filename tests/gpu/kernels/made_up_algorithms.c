#include "tests/gpu/kernels/made_up_algorithms.h"

#include "core/cuda/device.h"
#include "util/memory.h"

#include <stdlib.h>

enum { VALUES = BATCH * SIDE * SIDE * CHANNELS, SQUARE = 64 };
enum { A_NUMBER = 0x3f, A_NAN = 0xff }; /* when every byte of a bf16 or an fp32 is this */

int runs, live_states, varied_library_version, fusing_costs[CONV_PASSES];
bool quick_variant_exists = true;

static rondo_status set_bytes(const struct conv_problem *problem, void *memory, int64_t first,
                              int64_t count, int value)
{
    return CUDA_CALL(cudaMemsetAsync((char *)memory + first, value, (size_t)count,
                                     cuda_compute_stream(problem->device)));
}

rondo_status do_nothing(const struct conv_problem *problem, const struct conv_operands *in)
{
    runs++;
    return RONDO_OK;
}

rondo_status overwrite(const struct conv_problem *problem, const struct conv_operands *in)
{
    runs++;
    if (in->stats)
        TRY(set_bytes(problem, in->stats, 0, sizeof(float[2][CHANNELS]), 0));
    return set_bytes(problem, in->result, 0, shape_bytes(problem->y), 0);
}

static rondo_status be_right(const struct conv_problem *problem, const struct conv_operands *in)
{
    const bool adds = in->addend || !in->w;
    return adds ? do_nothing(problem, in) : overwrite(problem, in);
}

/* The simulator's clock counts work, so this takes the same time on every host. */
static rondo_status be_right_after(int delays, const struct conv_problem *problem,
                                   const struct conv_operands *in)
{
    const float alpha = 1, beta = 0;
    float *square = in->workspace;
    for (int i = 0; i < delays; i++)
        TRY(CUBLAS_CALL(cublasGemmEx(cuda_device_of(problem->device)->cublas, CUBLAS_OP_N,
                                     CUBLAS_OP_N, SQUARE, SQUARE, SQUARE, &alpha, square,
                                     CUDA_R_32F, SQUARE, square, CUDA_R_32F, SQUARE, &beta,
                                     square + (ptrdiff_t)SQUARE * SQUARE, CUDA_R_32F, SQUARE,
                                     CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT)));
    return be_right(problem, in);
}

static rondo_status be_slow(const struct conv_problem *problem, const struct conv_operands *in)
{
    return be_right_after(1, problem, in);
}

static rondo_status be_slowest(const struct conv_problem *problem, const struct conv_operands *in)
{
    return be_right_after(4, problem, in);
}

static rondo_status be_as_variant(const struct conv_problem *problem,
                                  const struct conv_operands *in)
{
    return be_right_after(*(const int *)in->state == 0 ? 2 : 0, problem, in);
}

static rondo_status fuse(const struct conv_problem *problem, const struct conv_operands *in)
{
    return be_right_after(fusing_costs[in->w ? CONV_FORWARD : CONV_WGRAD], problem, in);
}

rondo_status spoil_one(const struct conv_problem *problem, const struct conv_operands *in)
{
    TRY(be_right(problem, in));
    return set_bytes(problem, in->result, sizeof(uint16_t[VALUES - 1]), sizeof(uint16_t), A_NUMBER);
}

rondo_status give_nan(const struct conv_problem *problem, const struct conv_operands *in)
{
    TRY(be_right(problem, in));
    return set_bytes(problem, in->result, 0, sizeof(uint16_t), A_NAN);
}

rondo_status spoil_moment(const struct conv_problem *problem, const struct conv_operands *in)
{
    TRY(be_right(problem, in));
    return set_bytes(problem, in->stats, sizeof(float[CHANNELS]), sizeof(float), A_NUMBER);
}

rondo_status lose_sum(const struct conv_problem *problem, const struct conv_operands *in)
{
    return set_bytes(problem, in->result, 0, sizeof(float), 0);
}

rondo_status fail_to_launch(const struct conv_problem *problem, const struct conv_operands *in)
{
    return FAIL(RONDO_ERROR_DEVICE, "too many resources");
}

static bool but_wgrad(const struct conv_problem *problem, enum conv_pass pass)
{
    return pass != CONV_WGRAD;
}

static bool always(const struct conv_problem *problem, enum conv_pass pass)
{
    return true;
}

static bool when_applying(const struct conv_problem *problem, enum conv_pass pass)
{
    return problem->norm.fusions.prologue;
}

static rondo_status prepare(struct conv_plan *plan)
{
    if (plan->variant != 0 && !(plan->variant == 2 && quick_variant_exists))
        return FAIL(RONDO_ERROR_UNAVAILABLE, "there is no such variant");
    int *variant = NULL;
    TRY(ALLOCATE(&variant, 1));
    *variant = plan->variant;
    plan->state = variant;
    plan->workspace_bytes = sizeof(float[2][SQUARE][SQUARE]);
    live_states++;
    return RONDO_OK;
}

static void release(void *state)
{
    live_states--;
    free(state);
}

static int64_t library_version(struct device *device)
{
    return varied_library_version;
}

#define ALGORITHM(title, when, pass, ...)                                                  \
    const struct conv_algorithm title = {#title,  when,       prepare, {pass, pass, pass}, \
                                         release, __VA_ARGS__}

ALGORITHM(baseline, always, be_slowest, .variants = 1, .preference = 1);
ALGORITHM(slow, but_wgrad, be_slow, .variants = 1, .preference = 2);
ALGORITHM(quick, but_wgrad, be_right, .variants = 1);
ALGORITHM(varied, but_wgrad, be_as_variant, .variants = 4, .library_version = library_version);
ALGORITHM(fusing, when_applying, fuse, .fuses = true, .variants = 1);
