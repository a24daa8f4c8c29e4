/* The algorithm for halo_kernel.cuh. */
#include "layers/conv/cuda/hopper/halo_kernel.cuh"
#include "layers/conv/cuda/hopper/launch.cuh"

constexpr int SQUARE_PIXELS = SQUARE_SIDE * SQUARE_SIDE;

static bool applies(const struct conv_problem *problem, enum conv_pass pass)
{
    const rondo_window *window = &problem->window;
    bool plain = true;
    for (int axis = 0; axis < 2; axis++)
        plain &= window->kernel[axis] == HALO_KERNEL && window->stride[axis] == 1 &&
                 window->padding[axis] == 1 && problem->dilation[axis] == 1;
    return plain && hopper_takes(problem) && problem->x.c <= SLAB && problem->y.c <= SLAB &&
           problem->x.h % SQUARE_SIDE == 0 && problem->x.w % SQUARE_SIDE == 0;
}

static struct bands describe_squares(const struct conv_problem *problem, enum conv_pass pass,
                                     int64_t batch, halo_arguments *arguments)
{
    arguments->squares_down = make_divisor(problem->x.h / SQUARE_SIDE);
    arguments->squares_across = make_divisor(problem->x.w / SQUARE_SIDE);
    arguments->squares = (int)(shape_pixels(problem->x, batch) / SQUARE_PIXELS);
    const struct bands bands = bands_of(arguments->squares, usable_multiprocessors(problem, pass));
    arguments->band_squares = (int)bands.each;
    return bands;
}

template <enum conv_pass PASS>
static rondo_status convolve(const struct conv_problem *problem,
                             const struct conv_operands *operands)
{
    constexpr bool DGRAD = PASS == CONV_DGRAD;
    const struct shape in = DGRAD ? problem->y : problem->x, out = DGRAD ? problem->x : problem->y;
    const int64_t batch = operands->batch;
    halo_arguments arguments = {};
    const struct bands bands = describe_squares(problem, PASS, batch, &arguments);
    describe_output(problem, PASS, operands, 1, &arguments.out);
    arguments.norm = operands->norm;
    arguments.layout = ring_layout::fitting(
        OUTPUT_WARPS * arguments.out.warp_bytes + HALO_TAPS * SLAB_BYTES, HALO_STAGE_BYTES);
    arguments.layout.stages -= arguments.layout.stages % 2;
    TRY(tensor_map_tiled(view_of(DGRAD ? operands->dy : operands->x, in, batch), HALO_SIDE,
                         HALO_SIDE, &arguments.in));
    TRY(weights_map(problem, operands->w, SLAB, &arguments.other));
    const auto encode = [&](const void *tensor, CUtensorMap *map) {
        return tensor_map_tiled(view_of(tensor, out, batch), SQUARE_SIDE, PIECE_ROWS / SQUARE_SIDE,
                                map);
    };
    TRY(map_output(operands, 0, encode, &arguments.out));
    const int64_t bytes =
        DGRAD ? dgrad_bytes(problem, operands, shape_pixels(out, batch), bands.count)
              : forward_bytes(problem, operands, bands.count);
    const auto kernel =
        operands->norm.saved ? hopper_halo<DGRAD, !DGRAD> : hopper_halo<DGRAD, false>;
    TRY(roles<2>::launch("hopper_halo", kernel, bands.count,
                         cuda_stream_moving(problem->device, bytes), arguments));
    return merge_bands(problem, PASS, operands, bands.count, bands.each * SQUARE_PIXELS);
}

static rondo_status wgrad(const struct conv_problem *problem, const struct conv_operands *operands)
{
    halo_arguments arguments = {};
    const struct bands bands = describe_squares(problem, CONV_WGRAD, operands->batch, &arguments);
    arguments.norm = operands->norm;
    arguments.layout = ring_layout::fitting(0, HALO_STAGE_BYTES + SLAB_BYTES);
    arguments.channels = (int)problem->x.c;
    arguments.filters = (int)problem->y.c;
    arguments.partials = (float *)operands->workspace;
    TRY(tensor_map_tiled(view_of(operands->x, problem->x, operands->batch), HALO_SIDE, HALO_SIDE,
                         &arguments.in));
    TRY(tensor_map_tiled(view_of(operands->dy, problem->y, operands->batch), SQUARE_SIDE,
                         SQUARE_SIDE, &arguments.other));
    const int64_t bytes = wgrad_bytes(problem, operands, bands.count);
    const auto kernel = operands->norm.saved ? hopper_halo_wgrad<true> : hopper_halo_wgrad<false>;
    TRY(roles<HALO_KERNEL>::launch("hopper_halo_wgrad", kernel, bands.count,
                                   cuda_stream_moving(problem->device, bytes), arguments));
    return cuda_sum_rows(problem->device, arguments.partials, bands.count, gradient_floats(problem),
                         (float *)operands->result, true);
}

static rondo_status prepare(struct conv_plan *plan)
{
    const struct conv_problem *problem = &plan->problem;
    const int64_t bands = min64(usable_multiprocessors(problem, plan->pass),
                                shape_pixels(problem->x, problem->x.n) / SQUARE_PIXELS);
    plan->workspace_bytes = plan->pass == CONV_WGRAD ? float_bytes(bands * gradient_floats(problem))
                                                     : partials_bytes(problem, plan->pass, bands);
    return RONDO_OK;
}

const struct conv_algorithm conv_hopper_halo = {
    "hopper_halo", applies, prepare, {convolve<CONV_FORWARD>, convolve<CONV_DGRAD>, wgrad},
    nullptr,       true,    1,       PREFER_HOPPER + 3,
    nullptr};
