/* Convolution through cuBLAS, as products with a matrix of patches[output pixels][R x S x C].
 *
 * The "cublas" candidate takes layers whose input already is that matrix: 1x1 and linear ones. The
 * "im2col" candidate writes it out, a piece at a time, and takes every layer. */
#include "layers/cuda_window.cuh"

extern "C" {
#include "layers/conv/cuda_candidate.h"
}

/* The size of a piece of the patch matrix, for each SM: enough work to keep them all busy. */
constexpr int64_t PIECE_BYTES_PER_SM = 1 << 20;

static cudaDataType cuda_type(enum dtype type)
{
    return type == DTYPE_BF16 ? CUDA_R_16BF : CUDA_R_32F;
}

/* Row-major c[m][n] (+)= a[m][k] b[k][n], where either factor may be stored transposed. cuBLAS is
 * column-major, so it sees each matrix as its transpose, and is asked for c' = b' a'. */
static rondo_status multiply(const struct conv_problem *problem, int64_t m, int64_t n, int64_t k,
                             const void *a, cublasOperation_t a_form, const void *b,
                             cublasOperation_t b_form, void *c, enum dtype c_type, bool accumulate)
{
    const cudaDataType type = cuda_type(problem->x.type);
    const int64_t lda = a_form == CUBLAS_OP_N ? k : m, ldb = b_form == CUBLAS_OP_N ? n : k;
    const float alpha = 1, beta = accumulate ? 1 : 0;
    return CUBLAS_CALL(cublasGemmEx(cuda_device_of(problem->device)->cublas, b_form, a_form, (int)n,
                                    (int)m, (int)k, &alpha, b, type, (int)ldb, a, type, (int)lda,
                                    &beta, c, cuda_type(c_type), (int)n, CUBLAS_COMPUTE_32F,
                                    CUBLAS_GEMM_DEFAULT));
}

/* The byte offset of an output pixel in y or dy. */
static int64_t output_offset(const struct conv_problem *problem, int64_t pixel)
{
    return pixel * problem->y.c * dtype_bytes(problem->y.type);
}

/* Each pass's product, over `count` output pixels from `first`. */
static rondo_status forward_product(const struct conv_problem *problem,
                                    const struct conv_operands *operands, const void *patches,
                                    int64_t first, int64_t count)
{
    return multiply(problem, count, problem->y.c, conv_patch(problem), patches, CUBLAS_OP_N,
                    operands->w, CUBLAS_OP_T,
                    (char *)operands->result + output_offset(problem, first), problem->y.type,
                    false);
}

static rondo_status wgrad_product(const struct conv_problem *problem,
                                  const struct conv_operands *operands, const void *patches,
                                  int64_t first, int64_t count)
{
    return multiply(problem, problem->y.c, conv_patch(problem), count,
                    (const char *)operands->dy + output_offset(problem, first), CUBLAS_OP_T,
                    patches, CUBLAS_OP_N, operands->result, DTYPE_F32, true);
}

static rondo_status dgrad_product(const struct conv_problem *problem,
                                  const struct conv_operands *operands, void *patches,
                                  enum dtype type, bool accumulate, int64_t first, int64_t count)
{
    return multiply(problem, count, conv_patch(problem), problem->y.c,
                    (const char *)operands->dy + output_offset(problem, first), CUBLAS_OP_N,
                    operands->w, CUBLAS_OP_N, patches, type, accumulate);
}

static bool input_is_patches(const struct conv_problem *problem, enum conv_pass pass)
{
    const rondo_window *window = &problem->window;
    const bool pointwise =
        window_taps(window) == 1 && window->stride[0] == 1 && window->stride[1] == 1;
    const bool whole = window->kernel[0] == problem->x.h && window->kernel[1] == problem->x.w;
    return window->padding[0] == 0 && window->padding[1] == 0 && (pointwise || whole);
}

static int64_t direct_workspace(const struct conv_problem *problem, enum conv_pass pass)
{
    return pass == CONV_FORWARD ? conv_epilogue_workspace(problem) : 0;
}

static rondo_status direct_forward(const struct conv_problem *problem,
                                   const struct conv_operands *operands)
{
    TRY(forward_product(problem, operands, operands->x, 0,
                        shape_pixels(problem->y, operands->batch)));
    return conv_run_epilogue(problem, operands);
}

static rondo_status direct_dgrad(const struct conv_problem *problem,
                                 const struct conv_operands *operands)
{
    return dgrad_product(problem, operands, operands->result, problem->x.type,
                         operands->addend != nullptr, 0, shape_pixels(problem->y, operands->batch));
}

static rondo_status direct_wgrad(const struct conv_problem *problem,
                                 const struct conv_operands *operands)
{
    return wgrad_product(problem, operands, operands->x, 0,
                         shape_pixels(problem->y, operands->batch));
}

const struct conv_candidate conv_cublas = {
    "cublas", input_is_patches, direct_workspace, {direct_forward, direct_dgrad, direct_wgrad}};

/* The sweep is over the patches of output pixels from `first`. */
template <typename Pack>
static __global__ void __launch_bounds__(BLOCK_THREADS)
    im2col(struct sweep sweep, struct cuda_window window, struct divisor pixel_packs, int first,
           const Pack *__restrict__ x, Pack *patches)
{
    const struct share share = my_share(sweep);
    const struct division column = divide(share.column, pixel_packs);
    const struct division tap = divide(column.quotient, window.x.kernel);
#pragma unroll 2
    for (int row = share.first; row < share.end; row += share.step) {
        const struct position corner = window_corner(window, first + row);
        const int h = corner.y + tap.quotient, w = corner.x + tap.remainder;
        Pack pack = {};
        if (inside_input(window, h, w))
            pack = x[(int64_t)input_pixel(window, corner.n, h, w) * pixel_packs.value +
                     column.remainder];
        patches[(int64_t)row * sweep.columns + share.column] = pack;
    }
}

/* The sweep is over input pixels from `first`. The patches, from output pixel `first_patch`, are
 * fp32, so that dx is rounded only once. */
template <typename Pack>
static __global__ void __launch_bounds__(BLOCK_THREADS)
    col2im(struct sweep sweep, struct cuda_window window, int first, int first_patch,
           const float *__restrict__ patches, Pack *dx, bool accumulate)
{
    const struct share share = my_share(sweep);
    const int taps = window.y.kernel.value * window.x.kernel.value;
    for (int pixel = first + share.first; pixel < first + share.end; pixel += share.step) {
        floats<Pack::N> sum = {};
        for_each_cover(window, pixel, [&](int64_t output, int tap) {
            const int64_t at = ((output - first_patch) * taps + tap) * sweep.columns + share.column;
            sum = sum + load_channels<Pack::N>(patches, at);
        });
        store_gradient(dx + (int64_t)pixel * sweep.columns + share.column, sum, accumulate);
    }
}

static int64_t patch_bytes(const struct conv_problem *problem, enum conv_pass pass)
{
    return conv_patch(problem) * dtype_bytes(pass == CONV_DGRAD ? DTYPE_F32 : problem->x.type);
}

/* The output pixels in a piece. For dgrad, a piece holds at least all that covers one input row. */
static int64_t piece_pixels(const struct conv_problem *problem, enum conv_pass pass)
{
    const int64_t budget = PIECE_BYTES_PER_SM * cuda_device_of(problem->device)->multiprocessors;
    const int64_t covering_rows = ceil_div(problem->window.kernel[0], problem->window.stride[0]);
    const int64_t least = pass == CONV_DGRAD ? covering_rows * problem->y.w : 1;
    return min64(max64(budget / patch_bytes(problem, pass), least),
                 shape_pixels(problem->y, problem->y.n));
}

static bool always(const struct conv_problem *problem, enum conv_pass pass)
{
    return true;
}

static int64_t im2col_workspace(const struct conv_problem *problem, enum conv_pass pass)
{
    return max64(piece_pixels(problem, pass) * patch_bytes(problem, pass),
                 direct_workspace(problem, pass));
}

template <typename Pack>
static rondo_status multiply_patches(const struct conv_problem *problem,
                                     const struct conv_operands *operands, enum conv_pass pass)
{
    const int64_t pixels = shape_pixels(problem->y, operands->batch);
    const int64_t piece = piece_pixels(problem, pass);
    for (int64_t first = 0; first < pixels; first += piece) {
        const int64_t count = min64(piece, pixels - first);
        const struct sweep sweep =
            sweep_in_bands(problem->device, count, conv_patch(problem) / Pack::N);
        TRY(LAUNCH_SWEEP(im2col<Pack>, problem->device, sweep,
                         make_window(&problem->window, problem->x, problem->y),
                         make_divisor(problem->x.c / Pack::N), (int)first,
                         (const Pack *)operands->x, (Pack *)operands->workspace));
        TRY((pass == CONV_FORWARD ? forward_product : wgrad_product)(
            problem, operands, operands->workspace, first, count));
    }
    return RONDO_OK;
}

static rondo_status im2col_forward(const struct conv_problem *problem,
                                   const struct conv_operands *operands)
{
    TRY(FOR_PACK(problem->x, multiply_patches)(problem, operands, CONV_FORWARD));
    return conv_run_epilogue(problem, operands);
}

static rondo_status im2col_wgrad(const struct conv_problem *problem,
                                 const struct conv_operands *operands)
{
    return FOR_PACK(problem->x, multiply_patches)(problem, operands, CONV_WGRAD);
}

struct pixel_range {
    int64_t begin, end;
};

/* The output pixels whose windows cover an input row, counted over the batch. Neither end ever
 * falls as the row rises. */
static struct pixel_range covering_pixels(const struct conv_problem *problem, int64_t row)
{
    const rondo_window *window = &problem->window;
    const struct shape y = problem->y;
    const int64_t top = row / problem->x.h * y.h, h = row % problem->x.h + window->padding[0];
    const int64_t begin = ceil_div(max64(h - window->kernel[0] + 1, 0), window->stride[0]);
    const int64_t end = h / window->stride[0] + 1;
    return {(top + min64(begin, y.h)) * y.w, (top + min64(end, y.h)) * y.w};
}

/* Takes whole input rows at a time, so each element of dx is stored once. Patches that cover rows
 * on both sides of a cut are computed twice. */
template <typename Pack>
static rondo_status dgrad_in_pieces(const struct conv_problem *problem,
                                    const struct conv_operands *operands)
{
    const struct shape x = problem->x;
    const int64_t rows = operands->batch * x.h, piece = piece_pixels(problem, CONV_DGRAD);
    for (int64_t row = 0, end = 1; row < rows; row = end++) {
        const int64_t first = covering_pixels(problem, row).begin;
        while (end < rows && covering_pixels(problem, end).end - first <= piece)
            end++;
        const int64_t count = covering_pixels(problem, end - 1).end - first;
        if (count > 0)
            TRY(dgrad_product(problem, operands, operands->workspace, DTYPE_F32, false, first,
                              count));
        const struct sweep sweep =
            sweep_in_bands(problem->device, (end - row) * x.w, x.c / Pack::N, 1);
        TRY(LAUNCH_SWEEP(col2im<Pack>, problem->device, sweep,
                         make_window(&problem->window, x, problem->y), (int)(row * x.w), (int)first,
                         (const float *)operands->workspace, (Pack *)operands->result,
                         operands->addend != nullptr));
    }
    return RONDO_OK;
}

static rondo_status im2col_dgrad(const struct conv_problem *problem,
                                 const struct conv_operands *operands)
{
    return FOR_PACK(problem->x, dgrad_in_pieces)(problem, operands);
}

const struct conv_candidate conv_im2col = {
    "im2col", always, im2col_workspace, {im2col_forward, im2col_dgrad, im2col_wgrad}};
