/* The algorithm for depthwise layers, where each channel has a filter of its own. They do too
 * little arithmetic for a matrix product to pay, so a thread sums one vector of channels
 * directly. */
#include "layers/batch_norm/cuda_fused.cuh"
#include "layers/conv/cuda/epilogue.cuh"
#include "layers/cuda/batch_stats.cuh"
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

/* The 2-D launch is over y. `partials` is NULL, or gets each band's batch statistics. */
template <typename Vec>
static __global__ void __launch_bounds__(BLOCK_THREADS, 2)
    depthwise_forward(struct grid_2d grid, struct cuda_window window, struct fused_norm fused,
                      const Vec *__restrict__ x, const Vec *__restrict__ weights,
                      epilogue<Vec> steps, Vec *y, float *partials)
{
    constexpr int N = Vec::N;
    const struct share share = my_share(grid);
    const channel_norm<N> constants = load_norm_if_any<N>(fused, share.column);
    const auto convolve = [&](int pixel) {
        floats<N> sums = {};
        for_each_tap(window, pixel, [&](int64_t source, int tap) {
            const Vec vec = x[source * grid.columns + share.column];
            add_products(sums, widen(fused.saved ? apply_norm(fused, constants, vec) : vec),
                         widen(weights[tap * grid.columns + share.column]));
        });
        return sums;
    };
    if (!partials) {
        const auto affine = load_affine<N>(steps.affine, grid.columns, share.column);
        for (int pixel = share.first; pixel < share.end; pixel += share.step) {
            const int64_t at = (int64_t)pixel * grid.columns + share.column;
            y[at] = apply_epilogue(steps, affine, convolve(pixel),
                                   steps.addend ? steps.addend[at] : Vec{});
        }
        return;
    }
    const int top = share.band * grid.band_rows, channels = grid.columns * N;
    const floats<N> pivot = widen(narrow<Vec>(convolve(top)));
    floats<2 *N> deviations = {};
    for (int pixel = share.first; pixel < share.end; pixel += share.step) {
        const Vec stored = narrow<Vec>(convolve(pixel));
        y[(int64_t)pixel * grid.columns + share.column] = stored;
        add_deviations(deviations, widen(stored), pivot);
    }
    sum_over_band<BLOCK_THREADS>(deviations);
    if (share.leads)
        store_band_stats(partials + (int64_t)share.band * 2 * channels, channels, share.column,
                         deviations, pivot, share.end - top);
}

/* The 2-D launch is over dx. */
template <typename Vec>
static __global__ void __launch_bounds__(BLOCK_THREADS, 2)
    depthwise_dgrad(struct grid_2d grid, struct cuda_window window, struct fused_norm fused,
                    const Vec *__restrict__ dy, const Vec *__restrict__ weights, const Vec *addend,
                    Vec *dx, float *partials)
{
    const struct share share = my_share(grid);
    drelu<Vec> mine(fused, share.column);
    for (int pixel = share.first; pixel < share.end; pixel += share.step) {
        const int64_t at = (int64_t)pixel * grid.columns + share.column;
        const Vec earlier = addend ? addend[at] : Vec{};
        const drelu_inputs<Vec> inputs =
            fused.saved ? load_drelu<Vec>(fused, at) : drelu_inputs<Vec>{};
        floats<Vec::N> sums = {};
        for_each_cover(window, pixel, [&](int64_t source, int tap) {
            add_products(sums, widen(dy[source * grid.columns + share.column]),
                         widen(weights[tap * grid.columns + share.column]));
        });
        dx[at] =
            fused.saved ? mine.pass(sums, earlier, inputs) : narrow<Vec>(sums + widen(earlier));
    }
    if (fused.saved)
        mine.finish_band(partials, share);
}

/* The 2-D launch is over [output pixels][taps x vectors], and leaves
 * partials[bands][channels][taps]. */
template <typename Vec>
static __global__ void __launch_bounds__(BLOCK_THREADS, 2)
    depthwise_wgrad(struct grid_2d grid, struct cuda_window window, struct divisor vecs,
                    struct fused_norm fused, const Vec *__restrict__ x, const Vec *__restrict__ dy,
                    float *partials)
{
    constexpr int N = Vec::N;
    const struct share share = my_share(grid);
    const struct division column = divide(share.column, vecs);
    const int tap = column.quotient, vec = column.remainder;
    const struct position distance = tap_distance(window, tap);
    const channel_norm<N> constants = load_norm_if_any<N>(fused, vec);
    const auto normalize = [&](Vec loaded) {
        return fused.saved ? apply_norm(fused, constants, loaded) : loaded;
    };
    floats<N> sums = {};
#pragma unroll 2
    for (int pixel = share.first; pixel < share.end; pixel += share.step)
        add_products(sums, widen(dy[(int64_t)pixel * vecs.value + vec]),
                     widen(load_under_tap(window, pixel, distance, x, vecs.value, vec, normalize)));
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
    return conv_is_depthwise(problem);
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

/* The workspace of forward and dgrad has the transposed weights, and then the bands' sums. */
static int64_t partials_offset(const struct conv_problem *problem)
{
    return round_up(conv_weight_bytes(problem), TENSOR_ALIGNMENT);
}

static float *partials_of(const struct conv_problem *problem, const struct conv_operands *operands)
{
    return (float *)((char *)operands->workspace + partials_offset(problem));
}

/* A band that leaves sums is made longer, to keep those few. */
template <typename Vec>
static struct grid_2d grid_over(const struct conv_problem *problem, struct shape result,
                                int64_t batch, bool sums)
{
    return grid_in_bands(problem->device, shape_pixels(result, batch), result.c / Vec::N,
                         sums ? GRID_UNROLL : 1);
}

template <typename Vec>
static rondo_status convolve(const struct conv_problem *problem,
                             const struct conv_operands *operands)
{
    const struct grid_2d grid =
        grid_over<Vec>(problem, problem->y, operands->batch, problem->stats);
    float *partials = problem->stats ? partials_of(problem, operands) : nullptr;
    const int64_t bytes = conv_weight_bytes(problem) + conv_input_bytes(problem, operands->batch) +
                          norm_bytes(operands->norm) + conv_output_bytes(problem, operands->batch) +
                          (partials ? float_bytes(2 * grid.bands * problem->y.c) : 0);
    TRY(LAUNCH_2D(depthwise_forward<Vec>, problem->device, bytes, grid, window_of(problem),
                  operands->norm, (const Vec *)operands->x, (const Vec *)operands->workspace,
                  epilogue_of<Vec>(problem, operands), (Vec *)operands->result, partials));
    return partials ? cuda_merge_stats(problem->device, partials, grid.rows, grid.band_rows,
                                       problem->y.c, operands->stats)
                    : RONDO_OK;
}

static rondo_status forward(const struct conv_problem *problem,
                            const struct conv_operands *operands)
{
    TRY(FOR_ELEMENT(problem->x.type, transpose)(problem, operands));
    return FOR_VEC(problem->x, convolve)(problem, operands);
}

template <typename Vec>
static rondo_status gather_gradient(const struct conv_problem *problem,
                                    const struct conv_operands *operands)
{
    const struct fused_norm fused = operands->norm;
    const struct grid_2d grid = grid_over<Vec>(problem, problem->x, operands->batch, fused.saved);
    float *partials = partials_of(problem, operands);
    const int64_t bytes = conv_weight_bytes(problem) + batch_bytes(problem->y, operands->batch) +
                          stored_bytes(grid_bytes<Vec>(grid), operands->addend) +
                          drelu_bytes<Vec>(fused, grid.rows, grid.bands);
    TRY(LAUNCH_2D(depthwise_dgrad<Vec>, problem->device, bytes, grid, window_of(problem), fused,
                  (const Vec *)operands->dy, (const Vec *)operands->workspace,
                  (const Vec *)operands->addend, (Vec *)operands->result, partials));
    return fused.saved ? merge_drelu(problem->device, fused, partials, grid.bands) : RONDO_OK;
}

static rondo_status dgrad(const struct conv_problem *problem, const struct conv_operands *operands)
{
    TRY(FOR_ELEMENT(problem->x.type, transpose)(problem, operands));
    return FOR_VEC(problem->x, gather_gradient)(problem, operands);
}

template <typename Vec>
static rondo_status sum_weight_gradients(const struct conv_problem *problem,
                                         const struct conv_operands *operands)
{
    const struct grid_2d grid = grid_in_bands(
        problem->device, shape_pixels(problem->y, operands->batch), weight_count(problem) / Vec::N);
    float *partials = (float *)operands->workspace;
    TRY(LAUNCH_2D(depthwise_wgrad<Vec>, problem->device,
                  conv_input_bytes(problem, operands->batch) + norm_bytes(operands->norm) +
                      batch_bytes(problem->y, operands->batch) +
                      float_bytes(grid.bands * weight_count(problem)),
                  grid, window_of(problem), make_divisor(problem->x.c / Vec::N), operands->norm,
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
    return partials_offset(problem) +
           cuda_reduce_workspace(problem->device, pass == CONV_FORWARD ? problem->y : problem->x);
}

static rondo_status prepare(struct conv_plan *plan)
{
    plan->workspace_bytes = workspace_bytes(&plan->problem, plan->pass);
    return RONDO_OK;
}

const struct conv_algorithm conv_depthwise = {
    "depthwise", applies,          prepare, {forward, dgrad, wgrad}, nullptr, true,
    1,           PREFER_DEPTHWISE, nullptr};
