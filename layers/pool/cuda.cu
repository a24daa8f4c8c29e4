/* Max and average pooling on the GPU. Forward runs over the output's pixels, and backward the
 * input's. Both do the dReLU of a batch norm before them, and max pooling also applies it. */
#include "layers/batch_norm/cuda_fused.cuh"
#include "layers/cuda/argmax.cuh"

extern "C" {
#include "layers/pool/pool.h"
}

template <typename Vec> struct max_outputs {
    Vec *y, *winning_x; /* either may be NULL */
    winning_taps<Vec> taps;
};

template <typename Vec>
static __global__ void __launch_bounds__(BLOCK_THREADS, 2)
    max_pool_forward(struct grid_2d grid, struct volume_window window, struct fused_norm fused,
                     const Vec *__restrict__ x, const max_outputs<Vec> outputs)
{
    constexpr int N = Vec::N;
    const struct share share = my_share(grid);
    const channel_norm<N> constants = load_norm_if_any<N>(fused, share.column);
    for (int pixel = share.first; pixel < share.end; pixel += share.step) {
        floats<N> best = {}, best_x = {};
        int best_taps[N] = {};
        bool first = true;
        for_each_tap(window, pixel, [&](int64_t source, int tap) {
            const Vec vec = x[source * grid.columns + share.column];
            const floats<N> value = widen(fused.saved ? apply_norm(fused, constants, vec) : vec);
#pragma unroll
            for (int i = 0; i < N; i++) {
                if (first || value[i] > best[i] || value[i] != value[i]) {
                    best[i] = value[i];
                    best_x[i] = widen(vec)[i];
                    best_taps[i] = tap;
                }
            }
            first = false;
        });
        const int64_t at = (int64_t)pixel * grid.columns + share.column;
        if (outputs.y)
            outputs.y[at] = narrow<Vec>(best);
        if (outputs.winning_x)
            outputs.winning_x[at] = narrow<Vec>(best_x);
        if (outputs.taps.low)
            outputs.taps.store(at, best_taps);
    }
}

/* How many of an output's taps along one axis an average counts. */
static DEVICE int counted_taps(struct window_axis axis, struct counted_range range, int output)
{
    axis.input.value = (int)(range.end - range.begin);
    const struct tap_range taps =
        taps_inside(axis, output * axis.stride.value - axis.padding - (int)range.begin);
    return taps.end - taps.begin;
}

/* A mean over a window. The two passes differ only in which pixels they gather. */
template <typename Vec, bool BACKWARD> struct window_mean {
    struct volume_window window;
    const Vec *from;
    struct counted_range counted[AXES];
    float each; /* a tap's share, if that is the same in all windows; or else 0 */

    window_mean(const struct layer *layer, const void *source)
        : window(pool_window(layer)), from((const Vec *)source), counted()
    {
        const struct pool_config *config = (const struct pool_config *)layer->config;
        for (int axis = 0; axis < AXES; axis++)
            counted[axis] = pool_counted_range(layer, axis);
        const bool whole =
            !config->ceil_mode && (config->count_include_pad || !window_is_padded(&config->window));
        each = whole ? 1 / (float)window_taps(&config->window) : 0;
    }

    DEVICE float share_in(int output) const
    {
        if (each > 0)
            return each;
        const struct position at = locate(output, window.plane.y.output, window.plane.x.output);
        const int z = divide(at.n, window.z.output).remainder;
        return 1 / (float)(counted_taps(window.z, counted[AXIS_DEPTH], z) *
                           counted_taps(window.plane.y, counted[AXIS_HEIGHT], at.y) *
                           counted_taps(window.plane.x, counted[AXIS_WIDTH], at.x));
    }

    DEVICE floats<Vec::N> operator()(int pixel, int columns, int column) const
    {
        floats<Vec::N> sum = {};
        const float own = BACKWARD ? 0 : share_in(pixel);
        const auto add = [&](int64_t source, int) {
            const floats<Vec::N> value = widen(from[source * columns + column]);
            const float share = BACKWARD ? share_in((int)source) : own;
#pragma unroll
            for (int i = 0; i < Vec::N; i++)
                sum[i] += value[i] * share;
        };
        if constexpr (BACKWARD)
            for_each_cover(window, pixel, add);
        else
            for_each_tap(window, pixel, add);
        return sum;
    }
};

template <typename Vec>
static __global__ void __launch_bounds__(BLOCK_THREADS, 2)
    avg_pool_forward(struct grid_2d grid, const window_mean<Vec, false> mean, Vec *y)
{
    const struct share share = my_share(grid);
    for (int pixel = share.first; pixel < share.end; pixel += share.step)
        y[(int64_t)pixel * grid.columns + share.column] =
            narrow<Vec>(mean(pixel, grid.columns, share.column));
}

template <typename Vec, typename Gradient>
static __global__ void __launch_bounds__(BLOCK_THREADS, 2)
    pool_backward(struct grid_2d grid, const Gradient gradient, Vec *dx, bool accumulate,
                  struct fused_norm fused, float *partials)
{
    const struct share share = my_share(grid);
    drelu<Vec> mine(fused, share.column);
    for (int pixel = share.first; pixel < share.end; pixel += share.step) {
        const int64_t own = (int64_t)pixel * grid.columns + share.column;
        const Vec earlier = accumulate ? dx[own] : Vec{};
        const drelu_inputs<Vec> inputs =
            fused.saved ? load_drelu<Vec>(fused, own) : drelu_inputs<Vec>{};
        const floats<Vec::N> sum = gradient(pixel, grid.columns, share.column);
        dx[own] = fused.saved ? mine.pass(sum, earlier, inputs) : narrow<Vec>(sum + widen(earlier));
    }
    if (fused.saved)
        mine.finish_band(partials, share);
}

static rondo_status prepare(struct layer *layer)
{
    TRY(cuda_check_window(layer, pool_window_of(layer)));
    layer->taken[0].epilogue = layer->offered[0].fusions.epilogue && !layer->norm_unpools;
    if (layer->taken[0].epilogue)
        layer->workspace_bytes = cuda_reduce_workspace(layer->device, layer->inputs[0]);
    return RONDO_OK;
}

/* One thread would take too long over all of a large sample. */
static bool averages_by_bands(const struct layer *layer)
{
    enum { MOST_SERIAL_PIXELS = 64 };
    return pool_is_global(layer) && shape_pixels(layer->inputs[0], 1) > MOST_SERIAL_PIXELS;
}

static rondo_status prepare_avg(struct layer *layer)
{
    TRY(prepare(layer));
    if (averages_by_bands(layer))
        layer->workspace_bytes =
            max64(layer->workspace_bytes, cuda_sample_sums_workspace(layer->output));
    return RONDO_OK;
}

static rondo_status prepare_max(struct layer *layer)
{
    layer->taken[0].prologue = layer->offered[0].fusions.prologue;
    layer->saved_bytes = winning_taps_offset(layer) +
                         FOR_VEC(layer->output, winning_taps_bytes)(layer, layer->output.n);
    return prepare(layer);
}

template <typename Vec>
static struct grid_2d output_grid(const struct layer *layer, const struct layer_call *call)
{
    return grid_in_bands(layer->device, shape_pixels(layer->output, call->batch),
                         layer->output.c / Vec::N, 1);
}

template <typename Vec>
static rondo_status max_forward(const struct layer *layer, const struct layer_call *call)
{
    const struct grid_2d grid = output_grid<Vec>(layer, call);
    const struct fused_norm fused = fused_norm_of(layer, call, 0, layer->taken[0].prologue);
    const max_outputs<Vec> outputs = {(Vec *)call->output,
                                      (Vec *)(layer->norm_unpools ? call->saved : nullptr),
                                      winning_taps_of<Vec>(layer, call->saved)};
    const int64_t bytes = call_bytes(layer, call) + norm_bytes(fused) +
                          (outputs.winning_x ? grid_bytes<Vec>(grid) : 0) +
                          winning_taps_bytes<Vec>(layer, call->batch);
    return LAUNCH_2D(max_pool_forward<Vec>, layer->device, bytes, grid, pool_window(layer), fused,
                     (const Vec *)call->inputs[0], outputs);
}

template <typename Vec>
static rondo_status avg_forward(const struct layer *layer, const struct layer_call *call)
{
    if (averages_by_bands(layer))
        return cuda_sample_means(layer->device, layer->inputs[0], call->batch, call->inputs[0],
                                 call->workspace, call->output);
    const struct grid_2d grid = output_grid<Vec>(layer, call);
    const window_mean<Vec, false> mean = {layer, call->inputs[0]};
    return LAUNCH_2D(avg_pool_forward<Vec>, layer->device, call_bytes(layer, call), grid, mean,
                     (Vec *)call->output);
}

/* `gradient` reads the output's gradient, and `saved_bytes` more. */
template <typename Vec, typename Gradient>
static rondo_status backward(const struct layer *layer, const struct layer_call *call,
                             const Gradient &gradient, int64_t saved_bytes)
{
    const struct shape x = layer->inputs[0];
    const struct grid_2d grid =
        grid_in_bands(layer->device, shape_pixels(x, call->batch), x.c / Vec::N);
    const struct fused_norm fused = fused_norm_of(layer, call, 0, layer->taken[0].epilogue);
    float *partials = (float *)call->workspace;
    const int64_t bytes =
        call_bytes(layer, call) + saved_bytes + drelu_bytes<Vec>(fused, grid.rows, grid.bands);
    TRY(LAUNCH_2D((pool_backward<Vec, Gradient>), layer->device, bytes, grid, gradient,
                  (Vec *)call->input_gradients[0], call->accumulate[0], fused, partials));
    return fused.saved ? merge_drelu(layer->device, fused, partials, grid.bands) : RONDO_OK;
}

template <typename Vec>
static rondo_status max_backward(const struct layer *layer, const struct layer_call *call)
{
    return backward<Vec>(layer, call, max_gradient<Vec>(layer, call->saved, call->output_gradient),
                         winning_taps_bytes<Vec>(layer, call->batch));
}

template <typename Vec>
static rondo_status avg_backward(const struct layer *layer, const struct layer_call *call)
{
    const window_mean<Vec, true> mean = {layer, call->output_gradient};
    return backward<Vec>(layer, call, mean, 0);
}

extern "C" const struct layer_kernels max_pool_cuda =
    make_kernels(prepare_max, PASS_FOR_VEC(max_forward), PASS_FOR_VEC(max_backward));
extern "C" const struct layer_kernels avg_pool_cuda =
    make_kernels(prepare_avg, PASS_FOR_VEC(avg_forward), PASS_FOR_VEC(avg_backward));
