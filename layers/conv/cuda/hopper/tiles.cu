/* Hopper's implicit-GEMM algorithms: which layers each tile takes, and their launches. */
#include "layers/conv/cuda/hopper/gather_kernel.cuh"
#include "layers/conv/cuda/hopper/launch.cuh"
#include "layers/conv/cuda/hopper/wgrad_kernel.cuh"

/* Of padding, and of the distance between a window's taps. An im2col map's corners then fit. */
constexpr int MOST_REACH = (IM2COL_MAX_CORNER - IM2COL_MAX_STRIDE) / 2;

/* dgrad's classes of pixels must all be of one size. */
static bool takes_window(const struct conv_problem *problem, enum conv_pass pass)
{
    const rondo_window *window = &problem->window;
    for (int axis = 0; axis < 2; axis++) {
        if (window->padding[axis] > MOST_REACH || window->stride[axis] > IM2COL_MAX_STRIDE ||
            (int64_t)(window->kernel[axis] - 1) * problem->dilation[axis] > MOST_REACH)
            return false;
    }
    return conv_taps(problem) <= MOST_TAPS &&
           (pass != CONV_DGRAD ||
            (window->stride[0] * window->stride[1] <= MOST_CLASSES &&
             problem->x.h % window->stride[0] == 0 && problem->x.w % window->stride[1] == 0));
}

/* A tile that would be half empty cannot beat a narrower one, so it is not tried. */
template <int N> static bool applies(const struct conv_problem *problem, enum conv_pass pass)
{
    return hopper_takes(problem) && takes_window(problem, pass) &&
           output_channels(problem, pass) > N / 2;
}

static bool is_padded(const struct conv_problem *problem)
{
    return problem->window.padding[0] > 0 || problem->window.padding[1] > 0;
}

/* A walk over every pixel, of a window with one tap, needs no im2col. */
static rondo_status make_windows(const struct conv_problem *problem, const void *tensor,
                                 struct shape shape, int64_t batch, struct pixel_walk walk,
                                 int box_pixels, struct windows *windows)
{
    *windows = {{},
                conv_taps(problem) > 1 || is_padded(problem) || walk.stride[0] > 1 ||
                    walk.stride[1] > 1,
                make_divisor(walk.count[1]),
                make_divisor(walk.count[0]),
                walk.first[1],
                walk.first[0],
                walk.stride[1],
                walk.stride[0],
                (int)shape.h,
                (int)shape.w};
    if (windows->im2col)
        return tensor_map_im2col(view_of(tensor, shape, batch), walk, box_pixels, &windows->map);
    return tensor_map_tiled(matrix_of(tensor, shape, batch), box_pixels, 1, &windows->map);
}

static rondo_status input_windows(const struct conv_problem *problem,
                                  const struct conv_operands *operands, int box_pixels,
                                  struct windows *windows)
{
    const int *padding = problem->window.padding, *stride = problem->window.stride;
    const struct pixel_walk walk = {
        {-padding[1], -padding[0]}, {stride[1], stride[0]}, {(int)problem->y.w, (int)problem->y.h}};
    return make_windows(problem, operands->x, problem->x, operands->batch, walk, box_pixels,
                        windows);
}

template <typename Tile>
static int64_t most_bands(const struct conv_problem *problem, enum conv_pass pass)
{
    const int64_t tiles_across = ceil_div(output_channels(problem, pass), Tile::N);
    return max64(usable_multiprocessors(problem, pass) / tiles_across, 1);
}

/* For a pass whose classes have so many pixels each. */
template <typename Tile>
static struct bands describe_tiles(const struct conv_problem *problem, enum conv_pass pass,
                                   const struct conv_operands *operands, int64_t pixels,
                                   gather_arguments *arguments)
{
    const struct bands bands = bands_of(ceil_div(pixels, Tile::M), most_bands<Tile>(problem, pass));
    describe_output(problem, pass, operands, Tile::PIECES, &arguments->out);
    arguments->layout =
        ring_layout::fitting(OUTPUT_WARPS * arguments->out.warp_bytes, Tile::STAGE_BYTES);
    arguments->pixels = (int)pixels;
    arguments->channels = (int)(pass == CONV_DGRAD ? problem->y.c : problem->x.c);
    arguments->band_tiles = (int)bands.each;
    arguments->tiles_across = make_divisor(ceil_div(arguments->out.channels, Tile::N));
    return bands;
}

template <typename Tile>
static rondo_status forward(const struct conv_problem *problem,
                            const struct conv_operands *operands)
{
    gather_arguments arguments = {};
    const struct bands bands = describe_tiles<Tile>(
        problem, CONV_FORWARD, operands, shape_pixels(problem->y, operands->batch), &arguments);
    const int taps = (int)conv_taps(problem), width = problem->window.kernel[1];
    for (int tap = 0; tap < taps; tap++)
        arguments.taps[tap] = {(uint8_t)(tap / width * problem->dilation[0]),
                               (uint8_t)(tap % width * problem->dilation[1]), (uint8_t)tap};
    arguments.classes[arguments.class_count++] = {0, taps, 0};
    arguments.norm = operands->norm;
    TRY(input_windows(problem, operands, Tile::M, &arguments.in));
    TRY(weights_map(problem, operands->w, Tile::N, &arguments.weights));
    const auto encode = [&](const void *tensor, CUtensorMap *map) {
        return tensor_map_tiled(matrix_of(tensor, problem->y, operands->batch), PIECE_ROWS, 1, map);
    };
    TRY(map_output(operands, 0, encode, &arguments.out));
    const int64_t bytes = forward_bytes(problem, operands, bands.count);
    const auto kernel =
        operands->norm.saved ? hopper_gather<Tile, false, true> : hopper_gather<Tile, false, false>;
    TRY(roles<2>::launch("hopper_gather", kernel, bands.count * arguments.tiles_across.value,
                         cuda_stream_moving(problem->device, bytes), arguments));
    return merge_bands(problem, CONV_FORWARD, operands, bands.count, bands.each * Tile::M);
}

/* Along an axis, tap t reaches input i x stride + remainder from output i + (remainder + padding -
 * t x dilation) / stride, where that division is exact. This is the least such offset. */
static int lowest_offset(const struct conv_problem *problem, int axis)
{
    const rondo_window *window = &problem->window;
    const int lowest = window->padding[axis] - (window->kernel[axis] - 1) * problem->dilation[axis];
    return (int)ceil_div(lowest, window->stride[axis]);
}

/* That offset less the least, or -1 if the tap reaches none of those inputs. */
static int tap_offset(const struct conv_problem *problem, int axis, int remainder, int tap)
{
    const int stride = problem->window.stride[axis];
    const int distance = remainder + problem->window.padding[axis] - tap * problem->dilation[axis];
    return distance % stride != 0 ? -1 : distance / stride - lowest_offset(problem, axis);
}

/* Gives the class of the pixels from (y, x), having appended its taps after `first_tap`. */
static struct pixel_class class_at(const struct conv_problem *problem, int y, int x, int first_tap,
                                   struct gather_tap *taps)
{
    const int width = problem->window.kernel[1];
    struct pixel_class pixels = {first_tap, first_tap, y * (int)problem->x.w + x};
    for (int tap = 0; tap < conv_taps(problem); tap++) {
        const int dy = tap_offset(problem, 0, y, tap / width);
        const int dx = tap_offset(problem, 1, x, tap % width);
        if (dy >= 0 && dx >= 0)
            taps[pixels.end_tap++] = {(uint8_t)dy, (uint8_t)dx, (uint8_t)tap};
    }
    return pixels;
}

/* A class is an image of its own, with wider pitches. */
static rondo_status class_map(const struct conv_problem *problem, int64_t batch, const void *tensor,
                              int first_pixel, CUtensorMap *map)
{
    const struct shape x = problem->x;
    const int *stride = problem->window.stride;
    if (stride[0] * stride[1] == 1)
        return tensor_map_tiled(matrix_of(tensor, x, batch), PIECE_ROWS, 1, map);
    const int height = (int)x.h / stride[0], width = (int)x.w / stride[1];
    const struct tensor_view view = {(const bf16x1 *)tensor + first_pixel * x.c,
                                     {x.c, width, height, batch},
                                     {stride[1] * x.c, stride[0] * x.w * x.c, x.h * x.w * x.c}};
    return tensor_map_im2col(view, {{0, 0}, {1, 1}, {width, height}}, PIECE_ROWS, map);
}

/* A class that no tap reaches gets zeros, so it may have nothing to add and nothing to mask. */
static rondo_status describe_classes(const struct conv_problem *problem,
                                     const struct conv_operands *operands,
                                     gather_arguments *arguments)
{
    const int *stride = problem->window.stride;
    const bool skips = operands->addend && (!operands->norm.saved || operands->norm.drelu_done);
    arguments->out.im2col = stride[0] * stride[1] > 1;
    arguments->row_jump = stride[0] * (int)problem->x.w;
    arguments->column_jump = stride[1];
    for (int i = 0, taps = 0; i < stride[0] * stride[1]; i++) {
        const struct pixel_class next =
            class_at(problem, i / stride[1], i % stride[1], taps, arguments->taps);
        if (skips && next.end_tap == taps)
            continue;
        const auto encode = [&](const void *tensor, CUtensorMap *map) {
            return class_map(problem, operands->batch, tensor, next.first_pixel, map);
        };
        TRY(map_output(operands, arguments->class_count, encode, &arguments->out));
        arguments->classes[arguments->class_count++] = next;
        taps = next.end_tap;
    }
    return RONDO_OK;
}

template <typename Tile>
static rondo_status dgrad(const struct conv_problem *problem, const struct conv_operands *operands)
{
    const int *stride = problem->window.stride;
    const struct pixel_walk walk = {{lowest_offset(problem, 1), lowest_offset(problem, 0)},
                                    {1, 1},
                                    {(int)problem->x.w / stride[1], (int)problem->x.h / stride[0]}};
    const int64_t pixels = operands->batch * walk.count[0] * walk.count[1];
    gather_arguments arguments = {};
    const struct bands bands =
        describe_tiles<Tile>(problem, CONV_DGRAD, operands, pixels, &arguments);
    TRY(describe_classes(problem, operands, &arguments));
    TRY(make_windows(problem, operands->dy, problem->y, operands->batch, walk, Tile::M,
                     &arguments.in));
    TRY(weights_map(problem, operands->w, SLAB, &arguments.weights));
    const int64_t bytes =
        dgrad_bytes(problem, operands, arguments.class_count * pixels, bands.count);
    TRY(roles<2>::launch("hopper_gather", hopper_gather<Tile, true, false>,
                         bands.count * arguments.tiles_across.value,
                         cuda_stream_moving(problem->device, bytes), arguments));
    return merge_bands(problem, CONV_DGRAD, operands, bands.count, bands.each * Tile::M);
}

static int64_t filter_slabs(const struct conv_problem *problem)
{
    return conv_taps(problem) * ceil_div(problem->x.c, SLAB);
}

/* A work item's partial sums are written and read again, which takes about as long as so many
 * steps. */
template <typename Tile> static int64_t wgrad_splits(const struct conv_problem *problem)
{
    constexpr int OVERHEAD_STEPS = 14;
    const int64_t tiles =
        ceil_div(filter_slabs(problem) * SLAB, Tile::M) * ceil_div(problem->y.c, Tile::N);
    return conv_split_k(tiles, ceil_div(shape_pixels(problem->y, problem->y.n), SLAB),
                        usable_multiprocessors(problem, CONV_WGRAD), OVERHEAD_STEPS);
}

template <typename Tile>
static wgrad_arguments describe_wgrad(const struct conv_problem *problem,
                                      const struct conv_operands *operands, struct bands splits)
{
    wgrad_arguments arguments = {};
    arguments.norm = operands->norm;
    arguments.layout = ring_layout::fitting(0, Tile::STAGE_BYTES);
    arguments.slabs = (int)filter_slabs(problem);
    arguments.tiles_down = make_divisor(ceil_div((int64_t)arguments.slabs * SLAB, Tile::M));
    arguments.tiles_across = make_divisor(ceil_div(problem->y.c, Tile::N));
    arguments.tap_slabs = make_divisor(ceil_div(problem->x.c, SLAB));
    arguments.filter_width = make_divisor(problem->window.kernel[1]);
    arguments.channels = (int)problem->x.c;
    arguments.filters = (int)problem->y.c;
    arguments.patch = (int)conv_patch(problem);
    arguments.dilation_y = problem->dilation[0];
    arguments.dilation_x = problem->dilation[1];
    arguments.work_items =
        arguments.tiles_down.value * arguments.tiles_across.value * (int)splits.count;
    arguments.split_steps = (int)splits.each;
    arguments.padded = is_padded(problem);
    arguments.adds = splits.count == 1;
    arguments.result = (float *)(arguments.adds ? operands->result : operands->workspace);
    return arguments;
}

template <typename Tile>
static rondo_status wgrad(const struct conv_problem *problem, const struct conv_operands *operands)
{
    const int64_t steps = ceil_div(shape_pixels(problem->y, operands->batch), SLAB);
    const struct bands splits = bands_of(steps, wgrad_splits<Tile>(problem));
    wgrad_arguments arguments = describe_wgrad<Tile>(problem, operands, splits);
    arguments.steps = (int)steps;
    TRY(input_windows(problem, operands, SLAB, &arguments.x));
    TRY(tensor_map_tiled(matrix_of(operands->dy, problem->y, operands->batch), SLAB, 1,
                         &arguments.dy));
    const int64_t bytes = wgrad_bytes(problem, operands, arguments.adds ? 2 : splits.count);
    const auto kernel = operands->norm.saved ? hopper_wgrad<Tile, true> : hopper_wgrad<Tile, false>;
    TRY(roles<2>::launch("hopper_wgrad", kernel,
                         min64(arguments.work_items, usable_multiprocessors(problem, CONV_WGRAD)),
                         cuda_stream_moving(problem->device, bytes), arguments));
    if (arguments.adds)
        return RONDO_OK;
    return cuda_sum_rows(problem->device, arguments.result, splits.count, gradient_floats(problem),
                         (float *)operands->result, true);
}

template <typename Tile, typename WgradTile> static rondo_status prepare(struct conv_plan *plan)
{
    const struct conv_problem *problem = &plan->problem;
    if (plan->pass != CONV_WGRAD) {
        plan->workspace_bytes =
            partials_bytes(problem, plan->pass, most_bands<Tile>(problem, plan->pass));
        return RONDO_OK;
    }
    const int64_t splits = wgrad_splits<WgradTile>(problem);
    plan->workspace_bytes = splits > 1 ? float_bytes(splits * gradient_floats(problem)) : 0;
    return RONDO_OK;
}

template <int SLABS, int N, bool PING_PONG>
static constexpr struct conv_algorithm algorithm(const char *name, int preference)
{
    using Tile = gather_tile<SLABS, N, PING_PONG>;
    using WgradTile = wgrad_tile<SLABS, N>;
    return {name,
            applies<N>,
            prepare<Tile, WgradTile>,
            {forward<Tile>, dgrad<Tile>, wgrad<WgradTile>},
            nullptr,
            true,
            1,
            preference,
            nullptr};
}

/* 128x256 asks least of L2 for each product. 128x128 hides its epilogue, which pays where the sum
 * is short, and fills the SMs better at 7x7; its wgrad is 256x128. 256x64 is for 64 channels. */
const struct conv_algorithm conv_hopper_128x256 =
    algorithm<1, 256, false>("hopper_128x256", PREFER_HOPPER + 2);
const struct conv_algorithm conv_hopper_128x128 =
    algorithm<2, 128, true>("hopper_128x128", PREFER_HOPPER + 1);
const struct conv_algorithm conv_hopper_256x64 =
    algorithm<2, 64, false>("hopper_256x64", PREFER_HOPPER);
