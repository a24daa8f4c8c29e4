#include "layers/cuda_window.cuh"

extern "C" {
#include "layers/conv/cuda_fold.h"
}

/* How a line of values, which is a row of an image or of a filter, is cut into folded pixels. */
struct folding {
    struct divisor pixels; /* folded ones, in a line */
    int run;               /* values in each, before the zeros */
    int64_t line, padding; /* values in a line, and zeros before it */
};

static struct folding folding_of(const struct conv_problem *problem, int64_t pixels,
                                 int64_t folded_pixels, int64_t padding)
{
    const int64_t channels = problem->x.c;
    return {make_divisor(folded_pixels), (int)(problem->window.stride[1] * channels),
            pixels * channels, padding * channels};
}

static struct folding filter_folding(const struct conv_problem *problem)
{
    return folding_of(problem, problem->window.kernel[1], conv_folded(problem).window.kernel[1], 0);
}

/* Where a channel of a folded pixel lies in the unfolded tensor, or -1 if it is an added zero. */
static DEVICE int64_t unfolded_offset(const struct folding &folding, int pixel, int channel)
{
    const struct division at = divide(pixel, folding.pixels);
    const int64_t value = (int64_t)at.remainder * folding.run + channel - folding.padding;
    const bool real = channel < folding.run && value >= 0 && value < folding.line;
    return real ? at.quotient * folding.line + value : -1;
}

static __global__ void __launch_bounds__(BLOCK_THREADS)
    fold(struct sweep sweep, struct folding folding, const bf16x1 *__restrict__ from, bf16x8 *to)
{
    const struct share share = my_share(sweep);
    for (int pixel = share.first; pixel < share.end; pixel += share.step) {
        floats<bf16x8::N> values;
#pragma unroll
        for (int i = 0; i < bf16x8::N; i++) {
            const int64_t at = unfolded_offset(folding, pixel, share.column * bf16x8::N + i);
            values[i] = at < 0 ? 0 : widen(from[at])[0];
        }
        to[(int64_t)pixel * sweep.columns + share.column] = narrow<bf16x8>(values);
    }
}

/* The sweep is over [slices][folded weights]. */
static __global__ void __launch_bounds__(SWEEP_MAX_THREADS)
    add_unfolded(struct sweep sweep, struct folding folding, struct divisor channels,
                 const float *partials, float *sums)
{
    const struct share share = my_share(sweep);
    const float sum = sum_column(sweep, share, partials);
    const struct division weight = divide(share.column, channels);
    const int64_t at = unfolded_offset(folding, weight.quotient, weight.remainder);
    if (share.leads && at >= 0)
        sums[at] += sum;
}

struct conv_problem conv_folded(const struct conv_problem *problem)
{
    struct conv_problem folded = *problem;
    if (!conv_needs_fold(problem))
        return folded;
    const int stride = problem->window.stride[1];
    folded.window.kernel[1] = (int)ceil_div(problem->window.kernel[1], stride);
    folded.window.stride[1] = 1;
    folded.window.padding[1] = 0;
    folded.x.w = problem->y.w + folded.window.kernel[1] - 1;
    folded.x.c = round_up(stride * problem->x.c, bf16x8::N);
    return folded;
}

static struct shape filter_shape(const struct conv_problem *problem)
{
    return {DTYPE_BF16, problem->y.c, problem->window.kernel[0], problem->window.kernel[1],
            problem->x.c};
}

static int64_t aligned_bytes(struct shape shape)
{
    return round_up(shape_bytes(shape), TENSOR_ALIGNMENT);
}

int64_t conv_fold_bytes(const struct conv_problem *problem, enum conv_pass pass)
{
    if (!conv_needs_fold(problem))
        return 0;
    const struct conv_problem folded = conv_folded(problem);
    return aligned_bytes(folded.x) +
           (pass == CONV_FORWARD ? aligned_bytes(filter_shape(&folded)) : 0);
}

/* Folds *tensor into the start of *workspace, and moves both pointers. */
static rondo_status fold_tensor(struct device *device, struct shape folded, struct folding folding,
                                const void **tensor, void **workspace)
{
    const struct sweep sweep =
        sweep_in_bands(device, shape_pixels(folded, folded.n), folded.c / bf16x8::N, 1);
    const int64_t lines = folded.n * folded.h;
    TRY(LAUNCH_SWEEP(fold, device, lines * folding.line * sizeof(bf16x1) + shape_bytes(folded),
                     sweep, folding, (const bf16x1 *)*tensor, (bf16x8 *)*workspace));
    *tensor = *workspace;
    *workspace = (char *)*workspace + aligned_bytes(folded);
    return RONDO_OK;
}

rondo_status conv_fold(const struct conv_problem *problem, enum conv_pass pass,
                       struct conv_operands *operands)
{
    if (!conv_needs_fold(problem))
        return RONDO_OK;
    struct conv_problem folded = conv_folded(problem);
    folded.x.n = operands->batch;
    TRY(fold_tensor(problem->device, folded.x,
                    folding_of(problem, problem->x.w, folded.x.w, problem->window.padding[1]),
                    &operands->x, &operands->workspace));
    if (pass != CONV_FORWARD)
        return RONDO_OK;
    return fold_tensor(problem->device, filter_shape(&folded), filter_folding(problem),
                       &operands->w, &operands->workspace);
}

rondo_status conv_add_unfolded(const struct conv_problem *problem, const float *partials,
                               int64_t slices, float *sums)
{
    const struct conv_problem folded = conv_folded(problem);
    const struct sweep sweep = sweep_whole_columns(slices, folded.y.c * conv_patch(&folded));
    return LAUNCH_SWEEP(add_unfolded, problem->device,
                        sweep_bytes<float>(sweep) +
                            2 * float_bytes(problem->y.c * conv_patch(problem)),
                        sweep, filter_folding(problem), make_divisor(folded.x.c), partials, sums);
}
