/* The products, and the algorithm for layers whose input already is the matrix of patches. */
#include "layers/conv/cuda/cublas.h"

#include "core/cuda/device.h"

/* A row-major matrix for each group. */
struct matrices {
    const void *values;
    enum dtype type;
    int pitch;          /* elements from one row to the next */
    int64_t group_jump; /* and from one group's matrix to the next */
};

/* [pixels][groups][width] */
static struct matrices side_by_side(const struct conv_problem *problem, const void *values,
                                    enum dtype type, int64_t width)
{
    return (struct matrices){values, type, (int)(problem->groups * width), width};
}

static int64_t group_filters(const struct conv_problem *problem)
{
    return problem->y.c / problem->groups;
}

/* y or dy, from pixel `first`. */
static struct matrices outputs(const struct conv_problem *problem, const void *values,
                               int64_t first)
{
    const int64_t offset = first * problem->y.c * dtype_bytes(problem->y.type);
    return side_by_side(problem, (const char *)values + offset, problem->y.type,
                        group_filters(problem));
}

static struct matrices filters(const struct conv_problem *problem, const void *values,
                               enum dtype type)
{
    const int64_t patch = conv_patch(problem);
    return (struct matrices){values, type, (int)patch, group_filters(problem) * patch};
}

static cudaDataType type_of(struct matrices matrices)
{
    return matrices.type == DTYPE_BF16 ? CUDA_R_16BF : CUDA_R_32F;
}

/* c[m][n] (+)= a[m][k] b[k][n], where either factor may be stored transposed. cuBLAS is
 * column-major, so it sees each matrix as its transpose, and is asked for c' = b' a'. */
static rondo_status multiply(const struct conv_problem *problem, int64_t m, int64_t n, int64_t k,
                             struct matrices a, cublasOperation_t a_form, struct matrices b,
                             cublasOperation_t b_form, struct matrices c, bool accumulate)
{
    cublasHandle_t cublas = cuda_device_of(problem->device)->cublas;
    const cublasComputeType_t compute = cuda_compute_type(problem->device);
    const float alpha = 1, beta = accumulate ? 1 : 0;
    problem->device->bytes_moved +=
        problem->groups * (m * k * dtype_bytes(a.type) + k * n * dtype_bytes(b.type) +
                           stored_bytes(m * n * dtype_bytes(c.type), accumulate));
    if (problem->groups == 1)
        return CUBLAS_CALL(cublasGemmEx(cublas, b_form, a_form, (int)n, (int)m, (int)k, &alpha,
                                        b.values, type_of(b), b.pitch, a.values, type_of(a),
                                        a.pitch, &beta, (void *)c.values, type_of(c), c.pitch,
                                        compute, CUBLAS_GEMM_DEFAULT));
    return CUBLAS_CALL(cublasGemmStridedBatchedEx(
        cublas, b_form, a_form, (int)n, (int)m, (int)k, &alpha, b.values, type_of(b), b.pitch,
        b.group_jump, a.values, type_of(a), a.pitch, a.group_jump, &beta, (void *)c.values,
        type_of(c), c.pitch, c.group_jump, problem->groups, compute, CUBLAS_GEMM_DEFAULT));
}

rondo_status conv_forward_product(const struct conv_problem *problem,
                                  const struct conv_operands *operands, const void *patches,
                                  int64_t first, int64_t count)
{
    const int64_t patch = conv_patch(problem);
    return multiply(problem, count, group_filters(problem), patch,
                    side_by_side(problem, patches, problem->x.type, patch), CUBLAS_OP_N,
                    filters(problem, operands->w, problem->x.type), CUBLAS_OP_T,
                    outputs(problem, operands->result, first), false);
}

rondo_status conv_wgrad_product(const struct conv_problem *problem,
                                const struct conv_operands *operands, const void *patches,
                                int64_t first, int64_t count)
{
    const int64_t patch = conv_patch(problem);
    return multiply(problem, group_filters(problem), patch, count,
                    outputs(problem, operands->dy, first), CUBLAS_OP_T,
                    side_by_side(problem, patches, problem->x.type, patch), CUBLAS_OP_N,
                    filters(problem, operands->result, DTYPE_F32), true);
}

rondo_status conv_dgrad_product(const struct conv_problem *problem,
                                const struct conv_operands *operands, void *patches,
                                enum dtype type, bool accumulate, int64_t first, int64_t count)
{
    const int64_t patch = conv_patch(problem);
    return multiply(problem, count, patch, group_filters(problem),
                    outputs(problem, operands->dy, first), CUBLAS_OP_N,
                    filters(problem, operands->w, problem->x.type), CUBLAS_OP_N,
                    side_by_side(problem, patches, type, patch), accumulate);
}

/* True of 1x1 and linear layers. */
static bool input_is_patches(const struct conv_problem *problem, enum conv_pass pass)
{
    const rondo_window *window = &problem->window;
    const bool pointwise =
        conv_taps(problem) == 1 && window->stride[0] == 1 && window->stride[1] == 1;
    const bool whole = window->kernel[0] == problem->x.h && window->kernel[1] == problem->x.w &&
                       problem->groups == 1;
    return window->padding[0] == 0 && window->padding[1] == 0 && conv_padded_evenly(problem) &&
           (pointwise || whole);
}

static rondo_status forward(const struct conv_problem *problem,
                            const struct conv_operands *operands)
{
    TRY(conv_forward_product(problem, operands, operands->x, 0,
                             shape_pixels(problem->y, operands->batch)));
    return conv_run_epilogue(problem, operands);
}

static rondo_status dgrad(const struct conv_problem *problem, const struct conv_operands *operands)
{
    return conv_dgrad_product(problem, operands, operands->result, problem->x.type,
                              operands->addend != NULL, 0,
                              shape_pixels(problem->y, operands->batch));
}

static rondo_status wgrad(const struct conv_problem *problem, const struct conv_operands *operands)
{
    return conv_wgrad_product(problem, operands, operands->x, 0,
                              shape_pixels(problem->y, operands->batch));
}

static rondo_status prepare(struct conv_plan *plan)
{
    plan->workspace_bytes = conv_separate_workspace(&plan->problem, plan->pass);
    return RONDO_OK;
}

const struct conv_algorithm conv_cublas = {
    .name = "cublas",
    .applies = input_is_patches,
    .prepare = prepare,
    .run = {forward, dgrad, wgrad},
    .variants = 1,
    .preference = PREFER_CUBLAS,
};
