/* The baseline algorithm, which takes every layer: it writes out the matrix of patches, a piece at
 * a time, and multiplies it with cuBLAS. */
#include "layers/cuda/window.cuh"

extern "C" {
#include "layers/conv/cuda/cublas.h"
}

/* The size of a piece of the patch matrix, for each SM: enough work to keep them all busy. */
constexpr int64_t PIECE_BYTES_PER_SM = 1 << 20;

/* A row of the patches is [groups][taps][group_vecs]. */
struct patch_layout {
    struct cuda_window window;
    struct divisor taps, group_vecs;
    int groups;
};

/* The 2-D launch is over the patches of output pixels from `first`. */
template <typename Vec>
static __global__ void __launch_bounds__(BLOCK_THREADS)
    im2col(struct grid_2d grid, struct patch_layout layout, int first, const Vec *__restrict__ x,
           Vec *patches)
{
    const struct share share = my_share(grid);
    const struct division vec = divide(share.column, layout.group_vecs);
    const struct division tap = divide(vec.quotient, layout.taps);
    const struct position distance = tap_distance(layout.window, tap.remainder);
    const int columns = layout.groups * layout.group_vecs.value;
    const int column = tap.quotient * layout.group_vecs.value + vec.remainder;
#pragma unroll 2
    for (int row = share.first; row < share.end; row += share.step)
        patches[(int64_t)row * grid.columns + share.column] = load_under_tap(
            layout.window, first + row, distance, x, columns, column, [](Vec vec) { return vec; });
}

/* The 2-D launch is over input pixels from `first`. The patches, from output pixel `first_patch`,
 * are fp32, so that dx is rounded only once. */
template <typename Vec>
static __global__ void __launch_bounds__(BLOCK_THREADS)
    col2im(struct grid_2d grid, struct patch_layout layout, int first, int first_patch,
           const float *__restrict__ patches, Vec *dx, bool accumulate)
{
    const struct share share = my_share(grid);
    const struct division vec = divide(share.column, layout.group_vecs);
    for (int pixel = first + share.first; pixel < first + share.end; pixel += share.step) {
        floats<Vec::N> sum = {};
        for_each_cover(layout.window, pixel, [&](int64_t output, int tap) {
            const int64_t group = (output - first_patch) * layout.groups + vec.quotient;
            const int64_t at = (group * layout.taps.value + tap) * layout.group_vecs.value;
            sum = sum + load_channels<Vec::N>(patches, at + vec.remainder);
        });
        store_gradient(dx + (int64_t)pixel * grid.columns + share.column, sum, accumulate);
    }
}

/* The part of the input that one group reads. */
static struct shape group_shape(const struct conv_problem *problem)
{
    struct shape shape = problem->x;
    shape.c /= problem->groups;
    return shape;
}

template <typename Vec> static struct patch_layout layout_of(const struct conv_problem *problem)
{
    return {make_window(&problem->window, problem->dilation, problem->x, problem->y),
            make_divisor(conv_taps(problem)), make_divisor(group_shape(problem).c / Vec::N),
            problem->groups};
}

/* The input rows from a window's first tap to its last. */
static int64_t window_height(const struct conv_problem *problem)
{
    return (int64_t)(problem->window.kernel[0] - 1) * problem->dilation[0] + 1;
}

static int64_t patch_bytes(const struct conv_problem *problem, enum conv_pass pass)
{
    return problem->groups * conv_patch(problem) *
           dtype_bytes(pass == CONV_DGRAD ? DTYPE_F32 : problem->x.type);
}

/* The output pixels in a piece. For dgrad, a piece holds at least all that covers one input row. */
static int64_t piece_pixels(const struct conv_problem *problem, enum conv_pass pass)
{
    const int64_t budget = PIECE_BYTES_PER_SM * cuda_device_of(problem->device)->multiprocessors;
    const int64_t covering_rows = ceil_div(window_height(problem), problem->window.stride[0]);
    const int64_t least = pass == CONV_DGRAD ? covering_rows * problem->y.w : 1;
    return min64(max64(budget / patch_bytes(problem, pass), least),
                 shape_pixels(problem->y, problem->y.n));
}

static bool always(const struct conv_problem *problem, enum conv_pass pass)
{
    return true;
}

static rondo_status prepare(struct conv_plan *plan)
{
    const struct conv_problem *problem = &plan->problem;
    plan->workspace_bytes =
        max64(piece_pixels(problem, plan->pass) * patch_bytes(problem, plan->pass),
              conv_separate_workspace(problem, plan->pass));
    return RONDO_OK;
}

template <typename Vec>
static rondo_status multiply_patches(const struct conv_problem *problem,
                                     const struct conv_operands *operands, enum conv_pass pass)
{
    const int64_t pixels = shape_pixels(problem->y, operands->batch);
    const int64_t piece = piece_pixels(problem, pass);
    for (int64_t first = 0; first < pixels; first += piece) {
        const int64_t count = min64(piece, pixels - first);
        const struct grid_2d grid =
            grid_in_bands(problem->device, count, problem->groups * conv_patch(problem) / Vec::N);
        const int64_t bytes =
            conv_input_bytes(problem, operands->batch) / pixels * count + grid_bytes<Vec>(grid);
        TRY(LAUNCH_2D(im2col<Vec>, problem->device, bytes, grid, layout_of<Vec>(problem),
                      (int)first, (const Vec *)operands->x, (Vec *)operands->workspace));
        TRY((pass == CONV_FORWARD ? conv_forward_product : conv_wgrad_product)(
            problem, operands, operands->workspace, first, count));
    }
    return RONDO_OK;
}

static rondo_status im2col_forward(const struct conv_problem *problem,
                                   const struct conv_operands *operands)
{
    TRY(FOR_VEC(group_shape(problem), multiply_patches)(problem, operands, CONV_FORWARD));
    return conv_run_epilogue(problem, operands);
}

static rondo_status im2col_wgrad(const struct conv_problem *problem,
                                 const struct conv_operands *operands)
{
    return FOR_VEC(group_shape(problem), multiply_patches)(problem, operands, CONV_WGRAD);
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
    const int64_t begin = ceil_div(max64(h - window_height(problem) + 1, 0), window->stride[0]);
    const int64_t end = h / window->stride[0] + 1;
    return {(top + min64(begin, y.h)) * y.w, (top + min64(end, y.h)) * y.w};
}

/* Takes whole input rows at a time, so each element of dx is stored once. Patches that cover rows
 * on both sides of a cut are computed twice. */
template <typename Vec>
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
            TRY(conv_dgrad_product(problem, operands, operands->workspace, DTYPE_F32, false, first,
                                   count));
        const struct grid_2d grid =
            grid_in_bands(problem->device, (end - row) * x.w, x.c / Vec::N, 1);
        const int64_t bytes = count * patch_bytes(problem, CONV_DGRAD) +
                              stored_bytes(grid_bytes<Vec>(grid), operands->addend);
        TRY(LAUNCH_2D(col2im<Vec>, problem->device, bytes, grid, layout_of<Vec>(problem),
                      (int)(row * x.w), (int)first, (const float *)operands->workspace,
                      (Vec *)operands->result, operands->addend != nullptr));
    }
    return RONDO_OK;
}

static rondo_status im2col_dgrad(const struct conv_problem *problem,
                                 const struct conv_operands *operands)
{
    return FOR_VEC(group_shape(problem), dgrad_in_pieces)(problem, operands);
}

const struct conv_algorithm conv_im2col = {
    "im2col", always,        prepare, {im2col_forward, im2col_dgrad, im2col_wgrad}, nullptr, false,
    1,        PREFER_IM2COL, nullptr};
