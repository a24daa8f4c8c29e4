/* The algorithm for depthwise layers, where each channel has a filter of its own. They do too
 * little arithmetic for a matrix product to pay, so a thread sums one vector of channels
 * directly. */
#include "layers/conv/cuda/epilogue.cuh"
#include "layers/cuda/window.cuh"

extern "C" {
#include "layers/cuda/reduce.h"
}

/* From [channels][taps] to [taps][channels], so that a tap's weights load as vectors. */
template <typename Element>
static __global__ void transpose_filters(int64_t count, struct divisor channels, int taps,
                                         const Element *from, Element *to)
{
    if (thread_item() >= count)
        return;
    const struct division at = divide((int)thread_item(), channels);
    to[thread_item()] = from[at.remainder * taps + at.quotient];
}

template <int N>
static DEVICE void add_products(floats<N> &sums, const floats<N> &a, const floats<N> &b)
{
#pragma unroll
    for (int i = 0; i < N; i++)
        sums[i] += a[i] * b[i];
}

/* Forward and dgrad differ only in which pixels they gather. */
template <typename Vec, bool BACKWARD>
static __global__ void __launch_bounds__(BLOCK_THREADS, 2)
    depthwise_gather(struct grid_2d grid, struct cuda_window window, const Vec *__restrict__ from,
                     const Vec *__restrict__ weights, epilogue<Vec> steps, Vec *to)
{
    const struct share share = my_share(grid);
    const auto affine = load_affine<Vec::N>(steps.affine, grid.columns, share.column);
    for (int pixel = share.first; pixel < share.end; pixel += share.step) {
        floats<Vec::N> sums = {};
        const auto add = [&](int64_t source, int tap) {
            add_products(sums, widen(from[source * grid.columns + share.column]),
                         widen(weights[tap * grid.columns + share.column]));
        };
        if constexpr (BACKWARD)
            for_each_cover(window, pixel, add);
        else
            for_each_tap(window, pixel, add);
        const int64_t at = (int64_t)pixel * grid.columns + share.column;
        to[at] = apply_epilogue(steps, affine, sums, steps.addend ? steps.addend[at] : Vec{});
    }
}

/* The 2-D launch is over [output pixels][taps x vectors], and leaves
 * partials[bands][channels][taps]. */
template <typename Vec>
static __global__ void __launch_bounds__(BLOCK_THREADS, 2)
    depthwise_wgrad(struct grid_2d grid, struct cuda_window window, struct divisor vecs,
                    const Vec *__restrict__ x, const Vec *__restrict__ dy, float *partials)
{
    constexpr int N = Vec::N;
    const struct share share = my_share(grid);
    const struct division column = divide(share.column, vecs);
    const int tap = column.quotient, vec = column.remainder;
    const struct position distance = tap_distance(window, tap);
    floats<N> sums = {};
#pragma unroll 2
    for (int pixel = share.first; pixel < share.end; pixel += share.step)
        add_products(sums, widen(dy[(int64_t)pixel * vecs.value + vec]),
                     widen(load_under_tap(window, pixel, distance, x, vecs.value, vec)));
    sum_over_band<BLOCK_THREADS>(sums);
    if (!share.leads)
        return;
    const int taps = window.y.kernel.value * window.x.kernel.value;
#pragma unroll
    for (int i = 0; i < N; i++)
        partials[(((int64_t)share.band * vecs.value + vec) * N + i) * taps + tap] = sums[i];
}

static bool applies(const struct conv_problem *problem, enum conv_pass pass)
{
    return problem->groups == problem->x.c && problem->groups == problem->y.c;
}

static int64_t weight_count(const struct conv_problem *problem)
{
    return problem->y.c * conv_patch(problem);
}

static struct cuda_window window_of(const struct conv_problem *problem)
{
    return make_window(&problem->window, problem->dilation, problem->x, problem->y);
}

template <typename Element>
static rondo_status transpose(const struct conv_problem *problem,
                              const struct conv_operands *operands)
{
    return LAUNCH_ITEMS(transpose_filters<Element>, problem->device, 2 * conv_weight_bytes(problem),
                        weight_count(problem), make_divisor(problem->y.c), (int)conv_patch(problem),
                        (const Element *)operands->w, (Element *)operands->workspace);
}

template <typename Vec>
static rondo_status gather(const struct conv_problem *problem, const struct conv_operands *operands,
                           bool backward)
{
    TRY(FOR_ELEMENT(problem->x.type, transpose)(problem, operands));
    const struct shape result = backward ? problem->x : problem->y;
    const struct grid_2d grid =
        grid_in_bands(problem->device, shape_pixels(result, operands->batch), result.c / Vec::N, 1);
    const Vec *weights = (const Vec *)operands->workspace;
    if (backward)
        return LAUNCH_2D((depthwise_gather<Vec, true>), problem->device,
                         conv_weight_bytes(problem) + batch_bytes(problem->y, operands->batch) +
                             stored_bytes(grid_bytes<Vec>(grid), operands->addend),
                         grid, window_of(problem), (const Vec *)operands->dy, weights,
                         (epilogue<Vec>{nullptr, (const Vec *)operands->addend, false}),
                         (Vec *)operands->result);
    return LAUNCH_2D((depthwise_gather<Vec, false>), problem->device,
                     conv_weight_bytes(problem) + conv_input_bytes(problem, operands->batch) +
                         conv_output_bytes(problem, operands->batch),
                     grid, window_of(problem), (const Vec *)operands->x, weights,
                     epilogue_of<Vec>(problem, operands), (Vec *)operands->result);
}

static rondo_status forward(const struct conv_problem *problem,
                            const struct conv_operands *operands)
{
    TRY(FOR_VEC(problem->x, gather)(problem, operands, false));
    if (!problem->stats)
        return RONDO_OK;
    return cuda_take_stats(problem->device, problem->y, operands->batch, operands->result,
                           operands->workspace, operands->stats);
}

static rondo_status dgrad(const struct conv_problem *problem, const struct conv_operands *operands)
{
    return FOR_VEC(problem->x, gather)(problem, operands, true);
}

template <typename Vec>
static rondo_status sum_weight_gradients(const struct conv_problem *problem,
                                         const struct conv_operands *operands)
{
    const struct grid_2d grid = grid_in_bands(
        problem->device, shape_pixels(problem->y, operands->batch), weight_count(problem) / Vec::N);
    float *partials = (float *)operands->workspace;
    TRY(LAUNCH_2D(depthwise_wgrad<Vec>, problem->device,
                  conv_input_bytes(problem, operands->batch) +
                      batch_bytes(problem->y, operands->batch) +
                      float_bytes(grid.bands * weight_count(problem)),
                  grid, window_of(problem), make_divisor(problem->x.c / Vec::N),
                  (const Vec *)operands->x, (const Vec *)operands->dy, partials));
    return cuda_sum_rows(problem->device, partials, grid.bands, weight_count(problem),
                         (float *)operands->result, true);
}

static rondo_status wgrad(const struct conv_problem *problem, const struct conv_operands *operands)
{
    return FOR_VEC(problem->x, sum_weight_gradients)(problem, operands);
}

template <typename Vec> static int64_t wgrad_bands(const struct conv_problem *problem)
{
    return grid_most_bands(problem->device, shape_pixels(problem->y, problem->y.n),
                           weight_count(problem) / Vec::N);
}

static int64_t workspace_bytes(const struct conv_problem *problem, enum conv_pass pass)
{
    if (pass == CONV_WGRAD)
        return FOR_VEC(problem->x, wgrad_bands)(problem) * weight_count(problem) *
               dtype_bytes(DTYPE_F32);
    return max64(weight_count(problem) * dtype_bytes(problem->x.type),
                 conv_separate_workspace(problem, pass));
}

static rondo_status prepare(struct conv_plan *plan)
{
    plan->workspace_bytes = workspace_bytes(&plan->problem, plan->pass);
    return RONDO_OK;
}

const struct conv_algorithm conv_depthwise = {
    "depthwise", applies,          prepare, {forward, dgrad, wgrad}, nullptr, false,
    1,           PREFER_DEPTHWISE, nullptr};
