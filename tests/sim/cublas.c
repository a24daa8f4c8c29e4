/* cuBLAS's GEMM, column-major, for the types that rondo uses: fp32 sums of fp32, TF32 or bf16
 * products.
 */
#include "core/tensor.h"
#include "tests/sim/memory.h"
#include "tests/sim/queue.h"
#include "tests/sim/sim.h"
#include "tests/sim/tf32.h"

#include <cublas_v2.h>
#include <stdlib.h>

struct cublasContext {
    cudaStream_t stream;
    bool has_workspace;
};

/* As it is stored. */
struct matrix {
    const void *values;
    cudaDataType type;
    int64_t rows, columns, leading;
    bool transposed;
};

struct gemm {
    struct matrix a, b, c;
    int64_t depth;
    float alpha, beta;
    bool tf32;
};

static size_t element_bytes(const struct matrix *matrix)
{
    return matrix->type == CUDA_R_32F ? sizeof(float) : sizeof(uint16_t);
}

static void *column_of(const struct matrix *matrix, int64_t column, enum access access)
{
    char *first =
        (char *)matrix->values + (size_t)(column * matrix->leading) * element_bytes(matrix);
    if (matrix->rows > 0)
        memory_access(first, (size_t)matrix->rows * element_bytes(matrix), access);
    return first;
}

/* op(matrix), dense, column-major and in fp32. */
static float *load(const struct matrix *matrix)
{
    const int64_t rows = matrix->rows, columns = matrix->columns;
    float *dense = sim_new((size_t)(rows * columns + 1) * sizeof *dense);
    for (int64_t j = 0; j < columns; j++) {
        const void *column = column_of(matrix, j, ACCESS_READ);
        for (int64_t i = 0; i < rows; i++)
            dense[matrix->transposed ? i * columns + j : j * rows + i] =
                matrix->type == CUDA_R_32F ? ((const float *)column)[i]
                                           : bf16_to_float(((const uint16_t *)column)[i]);
    }
    return dense;
}

/* Nearly all of a GEMM's time. Its arrays are this file's own, so it goes without sanitizers. */
__attribute__((no_sanitize("address", "undefined"), noinline)) static void
multiply(double *restrict sums, const float *a, const float *b, int64_t rows, int64_t depth)
{
    for (int64_t i = 0; i < rows; i++)
        sums[i] = 0;
    for (int64_t k = 0; k < depth; k++) {
        for (int64_t i = 0; i < rows; i++)
            sums[i] += a[k * rows + i] * b[k];
    }
}

static float *load_factor(const struct gemm *gemm, const struct matrix *matrix)
{
    float *dense = load(matrix);
    for (int64_t i = 0; gemm->tf32 && i < matrix->rows * matrix->columns; i++)
        dense[i] = sim_round_to_tf32(dense[i]);
    return dense;
}

static bool run_gemm(void *arguments)
{
    const struct gemm *gemm = arguments;
    const int64_t rows = gemm->c.rows;
    float *a = load_factor(gemm, &gemm->a), *b = load_factor(gemm, &gemm->b);
    float *c = gemm->beta != 0 ? load(&gemm->c) : NULL; /* with beta 0, C need not be valid */
    double *sums = sim_new((size_t)rows * sizeof *sums);
    for (int64_t j = 0; j < gemm->c.columns; j++) {
        multiply(sums, a, &b[j * gemm->depth], rows, gemm->depth);
        void *column = column_of(&gemm->c, j, ACCESS_WRITE);
        for (int64_t i = 0; i < rows; i++) {
            const float value =
                gemm->alpha * (float)sums[i] + (c ? gemm->beta * c[j * rows + i] : 0);
            if (gemm->c.type == CUDA_R_32F)
                ((float *)column)[i] = value;
            else
                ((uint16_t *)column)[i] = bf16_from_float(value);
        }
    }
    queue_time += (uint64_t)(rows * gemm->c.columns * gemm->depth / 16);
    free(a);
    free(b);
    free(c);
    free(sums);
    return true;
}

/* `rows` and `columns` are those of op(matrix). */
static struct matrix operand(const void *values, cudaDataType type, cublasOperation_t operation,
                             int64_t rows, int64_t columns, int64_t leading)
{
    const bool transposed = operation != CUBLAS_OP_N;
    return (struct matrix){
        values,  type,      transposed ? columns : rows, transposed ? rows : columns,
        leading, transposed};
}

static bool is_valid(const struct matrix *matrix)
{
    return matrix->rows >= 0 && matrix->columns >= 0 && matrix->leading >= max64(1, matrix->rows) &&
           (uintptr_t)matrix->values % element_bytes(matrix) == 0;
}

static bool is_supported(const struct gemm *gemm)
{
    if (gemm->a.type != gemm->b.type)
        return false;
    if (gemm->a.type == CUDA_R_16BF)
        return sim_capability() >= 80 && !gemm->tf32 &&
               (gemm->c.type == CUDA_R_16BF || gemm->c.type == CUDA_R_32F);
    return gemm->a.type == CUDA_R_32F && gemm->c.type == CUDA_R_32F;
}

cublasStatus_t cublasGemmEx_64(cublasHandle_t handle, cublasOperation_t transa,
                               cublasOperation_t transb, int64_t m, int64_t n, int64_t k,
                               const void *alpha, const void *A, cudaDataType Atype, int64_t lda,
                               const void *B, cudaDataType Btype, int64_t ldb, const void *beta,
                               void *C, cudaDataType Ctype, int64_t ldc,
                               cublasComputeType_t computeType, cublasGemmAlgo_t algo)
{
    if (!handle)
        return CUBLAS_STATUS_NOT_INITIALIZED;
    const struct gemm gemm = {.a = operand(A, Atype, transa, m, k, lda),
                              .b = operand(B, Btype, transb, k, n, ldb),
                              .c = operand(C, Ctype, CUBLAS_OP_N, m, n, ldc),
                              .depth = k,
                              .alpha = *(const float *)alpha,
                              .beta = *(const float *)beta,
                              .tf32 = computeType == CUBLAS_COMPUTE_32F_FAST_TF32};
    if (!is_valid(&gemm.a) || !is_valid(&gemm.b) || !is_valid(&gemm.c))
        return CUBLAS_STATUS_INVALID_VALUE;
    if (!is_supported(&gemm) || (!gemm.tf32 && computeType != CUBLAS_COMPUTE_32F &&
                                 computeType != CUBLAS_COMPUTE_32F_PEDANTIC))
        return CUBLAS_STATUS_NOT_SUPPORTED;
    if (handle->stream && handle->stream->capture && !handle->has_workspace)
        sim_fault("cuBLAS has no workspace, so it would allocate inside a graph");
    if (m == 0 || n == 0)
        return CUBLAS_STATUS_SUCCESS;
    struct work *work = work_new("cublasGemmEx", run_gemm, sizeof gemm);
    *(struct gemm *)work->arguments = gemm;
    queue_submit(handle->stream, work);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGemmEx(cublasHandle_t handle, cublasOperation_t transa,
                            cublasOperation_t transb, int m, int n, int k, const void *alpha,
                            const void *A, cudaDataType Atype, int lda, const void *B,
                            cudaDataType Btype, int ldb, const void *beta, void *C,
                            cudaDataType Ctype, int ldc, cublasComputeType_t computeType,
                            cublasGemmAlgo_t algo)
{
    return cublasGemmEx_64(handle, transa, transb, m, n, k, alpha, A, Atype, lda, B, Btype, ldb,
                           beta, C, Ctype, ldc, computeType, algo);
}

cublasStatus_t cublasGemmStridedBatchedEx(cublasHandle_t handle, cublasOperation_t transa,
                                          cublasOperation_t transb, int m, int n, int k,
                                          const void *alpha, const void *A, cudaDataType Atype,
                                          int lda, long long strideA, const void *B,
                                          cudaDataType Btype, int ldb, long long strideB,
                                          const void *beta, void *C, cudaDataType Ctype, int ldc,
                                          long long strideC, int batchCount,
                                          cublasComputeType_t computeType, cublasGemmAlgo_t algo)
{
    const int64_t factor_bytes = element_bytes(&(struct matrix){.type = Atype});
    const int64_t result_bytes = element_bytes(&(struct matrix){.type = Ctype});
    cublasStatus_t status = batchCount < 0 ? CUBLAS_STATUS_INVALID_VALUE : CUBLAS_STATUS_SUCCESS;
    for (int i = 0; i < batchCount && status == CUBLAS_STATUS_SUCCESS; i++)
        status = cublasGemmEx_64(
            handle, transa, transb, m, n, k, alpha, (const char *)A + i * strideA * factor_bytes,
            Atype, lda, (const char *)B + i * strideB * factor_bytes, Btype, ldb, beta,
            (char *)C + i * strideC * result_bytes, Ctype, ldc, computeType, algo);
    return status;
}

cublasStatus_t cublasCreate(cublasHandle_t *handle)
{
    if (capture_forbid() != cudaSuccess)
        return CUBLAS_STATUS_NOT_INITIALIZED;
    *handle = sim_new(sizeof **handle);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle)
{
    cudaDeviceSynchronize();
    free(handle);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t streamId)
{
    handle->stream = streamId;
    handle->has_workspace = false;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void *workspace,
                                  size_t workspaceSizeInBytes)
{
    if ((uintptr_t)workspace % 256 != 0 || memory_place(workspace) != PLACE_DEVICE ||
        !memory_fits(workspace, workspaceSizeInBytes))
        return CUBLAS_STATUS_INVALID_VALUE;
    handle->has_workspace = true;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode)
{
    const unsigned math = mode & ~(unsigned)CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION;
    return math == CUBLAS_DEFAULT_MATH || math == CUBLAS_PEDANTIC_MATH
               ? CUBLAS_STATUS_SUCCESS
               : CUBLAS_STATUS_NOT_SUPPORTED;
}

cublasStatus_t cublasGetProperty(libraryPropertyType type, int *value)
{
    *value = type == MAJOR_VERSION   ? CUBLAS_VER_MAJOR
             : type == MINOR_VERSION ? CUBLAS_VER_MINOR
                                     : CUBLAS_VER_PATCH;
    return CUBLAS_STATUS_SUCCESS;
}

const char *cublasGetStatusString(cublasStatus_t status)
{
    return status == CUBLAS_STATUS_INVALID_VALUE
               ? "an unsupported value or parameter was passed to the function"
               : "the requested functionality is not supported";
}
