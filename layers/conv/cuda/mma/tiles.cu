/* The tensor-core algorithms: which layers each tile takes, and how each pass is launched. */
#include "layers/conv/cuda/mma/kernels.cuh"

extern "C" {
#include "layers/cuda/reduce.h"
}

constexpr int NARROWEST_TILE = 32;

/* Whether a tensor's pixels can be counted in an int, and its vectors in 32 bits. */
static bool is_countable(struct shape shape)
{
    const double pixels = (double)shape.n * (double)shape.h * (double)shape.w;
    return pixels <= CUDA_MAX_COUNT && pixels * (double)shape.c / VEC <= UINT32_MAX;
}

/* Stride classes need taps that lie side by side, or a stride of 1. */
static bool has_stride_classes(const struct conv_problem *problem)
{
    const int *stride = problem->window.stride, *dilation = problem->dilation;
    return (stride[0] == 1 || dilation[0] == 1) && (stride[1] == 1 || dilation[1] == 1);
}

static bool mma_applies(const struct conv_problem *problem, enum conv_pass pass)
{
    const rondo_window *window = &problem->window;
    return problem->x.type == DTYPE_BF16 && cuda_device_of(problem->device)->capability >= 80 &&
           problem->x.c % VEC == 0 && problem->y.c % VEC == 0 && !conv_is_depthwise(problem) &&
           (pass != CONV_DGRAD || has_stride_classes(problem)) &&
           window->kernel[0] <= MMA_MAX_KERNEL && window->kernel[1] <= MMA_MAX_KERNEL &&
           is_countable(problem->x) && is_countable(problem->y) &&
           (double)problem->y.c * (double)conv_taps(problem) * (double)problem->x.c <=
               CUDA_MAX_COUNT;
}

/* A tile that one group leaves half empty cannot beat a narrower one, so it is not tried. */
template <typename Tile>
static bool applies(const struct conv_problem *problem, enum conv_pass pass)
{
    const int64_t channels = (pass == CONV_DGRAD ? problem->x.c : problem->y.c) / problem->groups;
    return mma_applies(problem, pass) && (Tile::N == NARROWEST_TILE || channels > Tile::N / 2) &&
           Tile::SHARED_BYTES <= cuda_device_of(problem->device)->max_shared_bytes;
}

#define LAUNCH_TILES(kernel, problem, bytes, grid, arguments) \
    LAUNCH(kernel, grid, Tile::THREADS, Tile::SHARED_BYTES,   \
           cuda_stream_moving((problem)->device, bytes), arguments)

static struct patches input_patches(const struct conv_problem *problem,
                                    const struct conv_operands *operands, struct group_spans spans)
{
    return make_patches(operands->x,
                        make_window(&problem->window, problem->dilation, problem->x, problem->y),
                        operands->batch, problem->x.c, spans);
}

template <typename Tile>
static rondo_status forward(const struct conv_problem *problem, const struct conv_operands *given)
{
    const struct spreading spreading = spreading_of(problem, CONV_FORWARD, Tile::N);
    struct conv_operands spread = *given, *const operands = &spread;
    TRY(spread_operands(problem, CONV_FORWARD, spreading, operands));
    const struct patches x = input_patches(problem, operands, spreading.spans);
    const int64_t filters = problem->y.c, tiles_across = ceil_div(filters, Tile::N);
    const struct forward_arguments arguments = {
        x,
        operands->norm,
        {(const bf16x8 *)operands->w, (int)filters, x.vecs},
        make_divisor(tiles_across),
        epilogue_of<bf16x8>(problem, operands),
        (bf16x8 *)operands->result,
        problem->stats ? (float *)operands->workspace : nullptr,
    };
    const int64_t bytes =
        conv_input_bytes(problem, operands->batch) + norm_bytes(operands->norm) +
        2 * spread_count(spreading) + conv_output_bytes(problem, operands->batch) +
        (problem->stats ? float_bytes(2 * filters * ceil_div(x.pixels, Tile::M)) : 0);
    const auto forward_kernel =
        operands->norm.saved ? mma_forward<Tile, true> : mma_forward<Tile, false>;
    TRY(LAUNCH_TILES(forward_kernel, problem, bytes,
                     (unsigned)(ceil_div(x.pixels, Tile::M) * tiles_across), arguments));
    if (!problem->stats)
        return RONDO_OK;
    return cuda_merge_stats(problem->device, arguments.tile_stats, x.pixels, Tile::M, filters,
                            operands->stats);
}

/* One axis of a stride class. */
struct class_axis {
    struct window_axis window; /* over dy */
    int last_tap;
};

/* Input `first + i x stride` is reached by tap `nearest + j x stride` from output `reach + i - j`.
 * Taken with j falling, those outputs are a window of stride 1, which any dilation spreads. */
static struct class_axis class_axis_of(const rondo_window *window, int axis, int64_t input,
                                       int64_t output, int dilation, int first)
{
    const int stride = window->stride[axis], padded = first + window->padding[axis];
    const int nearest = padded % stride, reach = padded / stride;
    const int taps = (int)ceil_div(max64(window->kernel[axis] - nearest, 0), stride);
    return {make_axis(output, ceil_div(input - first, stride), taps, 1, dilation,
                      (taps - 1) * dilation - reach),
            nearest + (taps - 1) * stride};
}

static struct stride_class stride_class_of(const struct conv_problem *problem,
                                           const struct conv_operands *operands,
                                           struct group_spans spans, int first_y, int first_x)
{
    const rondo_window *window = &problem->window;
    const struct class_axis y =
        class_axis_of(window, 0, problem->x.h, problem->y.h, problem->dilation[0], first_y);
    const struct class_axis x =
        class_axis_of(window, 1, problem->x.w, problem->y.w, problem->dilation[1], first_x);
    const struct patches dy =
        make_patches(operands->dy, {y.window, x.window}, operands->batch, problem->y.c, spans);
    const uint32_t tap_vecs = (uint32_t)(problem->x.c / VEC);
    const uint32_t row_vecs = tap_vecs * window->kernel[1];
    const struct filters w = {
        (const bf16x8 *)operands->w,
        make_divisor(spans.vecs * VEC),
        x.window.kernel,
        dy.vecs * VEC,
        (int)(conv_taps(problem) * tap_vecs),
        (int)tap_vecs,
        y.last_tap * row_vecs + x.last_tap * tap_vecs,
        window->stride[0] * row_vecs,
        window->stride[1] * tap_vecs,
    };
    return {dy, w, first_y, first_x, 0};
}

template <typename Tile>
static int64_t classes_bytes(const struct conv_problem *problem,
                             const struct dgrad_arguments &arguments, int count, int64_t batch)
{
    int64_t pixels = 0, bands = 0, filter_rows = 0;
    for (int i = 0; i < count; i++) {
        pixels += arguments.classes[i].dy.pixels;
        bands += ceil_div(arguments.classes[i].dy.pixels, Tile::M);
        filter_rows += arguments.classes[i].w.rows;
    }
    const int64_t row_bytes = problem->x.c * dtype_bytes(DTYPE_BF16);
    return (filter_rows > 0 ? batch_bytes(problem->y, batch) : 0) + filter_rows * row_bytes +
           stored_bytes(pixels * row_bytes, arguments.addend) +
           drelu_bytes<bf16x8>(arguments.norm, pixels, bands);
}

template <typename Tile>
static rondo_status launch_classes(const struct conv_problem *problem,
                                   struct dgrad_arguments *arguments, int count, int64_t batch)
{
    int64_t tiles_down = 0;
    for (int i = 0; i < count; i++)
        tiles_down = max64(tiles_down, ceil_div(arguments->classes[i].dy.pixels, Tile::M));
    const int64_t tiles_across = ceil_div(problem->x.c, Tile::N);
    arguments->tiles_across = make_divisor(tiles_across);
    const dim3 grid((unsigned)(tiles_down * tiles_across), (unsigned)count);
    return LAUNCH_TILES(mma_dgrad<Tile>, problem,
                        classes_bytes<Tile>(problem, *arguments, count, batch), grid, *arguments);
}

template <typename Tile>
static rondo_status dgrad(const struct conv_problem *problem, const struct conv_operands *given)
{
    const struct spreading spreading = spreading_of(problem, CONV_DGRAD, Tile::N);
    struct conv_operands spread = *given, *const operands = &spread;
    TRY(spread_operands(problem, CONV_DGRAD, spreading, operands));
    struct dgrad_arguments arguments = {};
    arguments.height = (int)problem->x.h;
    arguments.width = (int)problem->x.w;
    arguments.stride_y = problem->window.stride[0];
    arguments.stride_x = problem->window.stride[1];
    arguments.dx = (bf16x8 *)operands->result;
    arguments.addend = (const bf16x8 *)operands->addend;
    arguments.norm = operands->norm;
    arguments.partials = (float *)operands->workspace;
    /* A class that no tap reaches gets zeros, so it may have nothing to add and nothing to mask. */
    const bool skips = operands->addend && (!operands->norm.saved || operands->norm.drelu_done);
    int count = 0, bands = 0;
    for (int y = 0; y < min64(arguments.stride_y, arguments.height); y++) {
        for (int x = 0; x < min64(arguments.stride_x, arguments.width); x++) {
            struct stride_class next = stride_class_of(problem, operands, spreading.spans, y, x);
            if (skips && next.dy.vecs == 0)
                continue;
            next.first_band = bands;
            bands += (int)ceil_div(next.dy.pixels, Tile::M);
            arguments.classes[count++] = next;
            if (count == CLASSES_PER_LAUNCH) {
                TRY(launch_classes<Tile>(problem, &arguments, count, operands->batch));
                count = 0;
            }
        }
    }
    if (count > 0)
        TRY(launch_classes<Tile>(problem, &arguments, count, operands->batch));
    if (!operands->norm.saved || bands == 0)
        return RONDO_OK;
    return merge_drelu(problem->device, operands->norm, arguments.partials, bands);
}

/* Each stride class may end in a partial tile. */
template <typename Tile> static int64_t most_drelu_bands(const struct conv_problem *problem)
{
    const struct shape x = problem->x;
    return shape_pixels(x, x.n) / Tile::M +
           min64(problem->window.stride[0], x.h) * min64(problem->window.stride[1], x.w);
}

template <typename Tile> static int64_t wgrad_tiles(const struct conv_problem *problem)
{
    const int64_t patch = spread_count(spreading_of(problem, CONV_WGRAD, Tile::N)) / problem->y.c;
    return ceil_div(patch, Tile::M) * ceil_div(problem->y.c, Tile::N);
}

template <typename Tile> static int64_t wgrad_splits(const struct conv_problem *problem)
{
    constexpr int OVERHEAD_STEPS = 6;
    const int64_t wave = (int64_t)Tile::BLOCKS * cuda_device_of(problem->device)->multiprocessors;
    const int64_t steps = ceil_div(shape_pixels(problem->y, problem->y.n), STEP);
    return conv_split_k(wgrad_tiles<Tile>(problem), steps, wave, OVERHEAD_STEPS);
}

template <typename Tile>
static rondo_status wgrad(const struct conv_problem *problem, const struct conv_operands *operands)
{
    const struct spreading spreading = spreading_of(problem, CONV_WGRAD, Tile::N);
    const struct patches x = input_patches(problem, operands, spreading.spans);
    const int64_t filters = problem->y.c, steps = ceil_div(x.pixels, STEP);
    const int64_t split_steps = ceil_div(steps, wgrad_splits<Tile>(problem));
    const int64_t splits = ceil_div(steps, split_steps);
    const struct wgrad_arguments arguments = {
        x,
        operands->norm,
        {(const bf16x8 *)operands->dy, x.pixels, (int)(filters / VEC)},
        make_divisor(ceil_div(filters, Tile::N)),
        (int)steps,
        (int)split_steps,
        (float *)operands->workspace,
    };
    const dim3 grid((unsigned)wgrad_tiles<Tile>(problem), (unsigned)splits);
    const int64_t bytes = conv_input_bytes(problem, operands->batch) + norm_bytes(operands->norm) +
                          batch_bytes(problem->y, operands->batch) +
                          float_bytes(splits * spread_count(spreading));
    const auto wgrad_kernel = operands->norm.saved ? mma_wgrad<Tile, true> : mma_wgrad<Tile, false>;
    TRY(LAUNCH_TILES(wgrad_kernel, problem, bytes, grid, arguments));
    const int64_t count = filters * conv_patch(problem);
    float *dw = (float *)operands->result;
    if (problem->groups == 1)
        return cuda_sum_rows(problem->device, arguments.partials, splits, count, dw, true);
    return LAUNCH_ITEMS(gather_weight_gradients, problem->device, float_bytes((splits + 2) * count),
                        count, spreading, (int)splits, arguments.partials, dw);
}

template <typename Tile>
static int64_t workspace_bytes(const struct conv_problem *problem, enum conv_pass pass)
{
    const int64_t channel_bytes = problem->y.c * (int64_t)sizeof(float);
    const struct spreading spreading = spreading_of(problem, pass, Tile::N);
    if (pass == CONV_WGRAD)
        return float_bytes(wgrad_splits<Tile>(problem) * spread_count(spreading));
    int64_t bytes = 0;
    if (pass == CONV_FORWARD && problem->stats)
        bytes = ceil_div(shape_pixels(problem->y, problem->y.n), Tile::M) * 2 * channel_bytes;
    else if (pass == CONV_DGRAD && problem->norm.fusions.epilogue)
        bytes = most_drelu_bands<Tile>(problem) * 2 * problem->x.c * (int64_t)sizeof(float);
    return spread_bytes(problem, spreading) + bytes;
}

template <typename Tile> static rondo_status prepare(struct conv_plan *plan)
{
    plan->workspace_bytes = workspace_bytes<Tile>(&plan->problem, plan->pass);
    return RONDO_OK;
}

template <typename Tile>
static constexpr struct conv_algorithm algorithm(const char *name, int preference)
{
    return {name,
            applies<Tile>,
            prepare<Tile>,
            {forward<Tile>, dgrad<Tile>, wgrad<Tile>},
            nullptr,
            true,
            1,
            preference,
            nullptr};
}

#define TILE_ALGORITHM(m, n, preference, ...)        \
    const struct conv_algorithm conv_mma_##m##x##n = \
        algorithm<tile<m, n, __VA_ARGS__>>("mma_" #m "x" #n, preference)

/* Warps of 64 x 64 load the least from shared memory for each product, and large tiles the least
 * from L2. Small tiles are for narrow layers, and those too small to fill the GPU otherwise. */
TILE_ALGORITHM(256, 128, PREFER_NEVER, 4, 2, 1);
TILE_ALGORITHM(128, 128, PREFER_MMA + 2, 2, 2, 2);
TILE_ALGORITHM(128, 64, PREFER_MMA + 1, 2, 2, 3);
TILE_ALGORITHM(64, 64, PREFER_NEVER, 2, 2, 4);
TILE_ALGORITHM(128, 32, PREFER_MMA, 4, 1, 3);
