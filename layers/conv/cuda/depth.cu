#include "layers/cuda/window.cuh"

extern "C" {
#include "layers/conv/cuda/depth.h"
}

struct unfolding {
    struct window_axis depth;
    struct divisor plane_pixels, group_vecs;
    int groups;
};

/* The 2-D launch is over the unfolded tensor. */
template <typename Vec>
static __global__ void __launch_bounds__(BLOCK_THREADS)
    unfold_depth(struct grid_2d grid, struct unfolding layout, const Vec *__restrict__ x,
                 Vec *unfolded)
{
    const struct share share = my_share(grid);
    const struct window_axis &depth = layout.depth;
    const struct division vec = divide(share.column, layout.group_vecs);
    const struct division tap = divide(vec.quotient, depth.kernel);
    const int columns = layout.groups * layout.group_vecs.value;
    const int column = tap.quotient * layout.group_vecs.value + vec.remainder;
#pragma unroll 2
    for (int pixel = share.first; pixel < share.end; pixel += share.step) {
        const struct division image = divide(pixel, layout.plane_pixels);
        const struct division sample = divide(image.quotient, depth.output);
        const int z = sample.remainder * depth.stride.value - depth.padding +
                      tap.remainder * depth.dilation.value;
        const int64_t plane = (int64_t)sample.quotient * depth.input.value + z;
        unfolded[(int64_t)pixel * grid.columns + share.column] =
            (unsigned)z < (unsigned)depth.input.value
                ? x[(plane * layout.plane_pixels.value + image.remainder) * columns + column]
                : Vec{};
    }
}

/* The 2-D launch is over dx. */
template <typename Vec>
static __global__ void __launch_bounds__(BLOCK_THREADS)
    fold_depth(struct grid_2d grid, struct unfolding layout, const Vec *__restrict__ unfolded,
               Vec *dx, bool accumulate)
{
    const struct share share = my_share(grid);
    const struct window_axis &depth = layout.depth;
    const struct division vec = divide(share.column, layout.group_vecs);
    for (int pixel = share.first; pixel < share.end; pixel += share.step) {
        const struct division plane = divide(pixel, layout.plane_pixels);
        const struct division sample = divide(plane.quotient, depth.input);
        floats<Vec::N> sum = {};
        for_each_consumer(depth, sample.remainder, [&](int output, int tap) {
            const int64_t image = (int64_t)sample.quotient * depth.output.value + output;
            const int64_t group =
                (image * layout.plane_pixels.value + plane.remainder) * layout.groups +
                vec.quotient;
            const int64_t at = (group * depth.kernel.value + tap) * layout.group_vecs.value;
            sum = sum + widen(unfolded[at + vec.remainder]);
        });
        store_gradient(dx + (int64_t)pixel * grid.columns + share.column, sum, accumulate);
    }
}

/* The part of x that one group reads. */
static struct shape group_shape(const struct layer *layer)
{
    struct shape shape = conv_x(layer);
    shape.c /= ((const struct conv_config *)layer->config)->groups;
    return shape;
}

template <typename Vec> static struct unfolding unfolding_of(const struct layer *layer)
{
    const struct conv_config *config = (const struct conv_config *)layer->config;
    const struct shape x = conv_x(layer);
    return {make_axis(&config->window, AXIS_DEPTH, x, conv_y(layer)), make_divisor(x.h * x.w),
            make_divisor(group_shape(layer).c / Vec::N), config->groups};
}

template <typename Vec>
static rondo_status launch_unfold(const struct layer *layer, int64_t batch, const void *x,
                                  void *unfolded)
{
    const struct shape images = conv_unfolded_shape(layer);
    const struct grid_2d grid = grid_in_bands(
        layer->device, shape_pixels(images, batch * conv_y(layer).d), images.c / Vec::N);
    const int64_t written = grid_bytes<Vec>(grid);
    return LAUNCH_2D(unfold_depth<Vec>, layer->device,
                     written + min64(written, batch_bytes(conv_x(layer), batch)), grid,
                     unfolding_of<Vec>(layer), (const Vec *)x, (Vec *)unfolded);
}

template <typename Vec>
static rondo_status launch_fold(const struct layer *layer, int64_t batch, const void *unfolded,
                                void *dx, bool accumulate)
{
    const struct shape x = conv_x(layer);
    const struct grid_2d grid = grid_in_bands(layer->device, shape_pixels(x, batch), x.c / Vec::N);
    const int64_t bytes = batch_bytes(conv_unfolded_shape(layer), batch * conv_y(layer).d) +
                          stored_bytes(grid_bytes<Vec>(grid), accumulate);
    return LAUNCH_2D(fold_depth<Vec>, layer->device, bytes, grid, unfolding_of<Vec>(layer),
                     (const Vec *)unfolded, (Vec *)dx, accumulate);
}

rondo_status conv_unfold(const struct layer *layer, int64_t batch, const void *x, void *unfolded)
{
    return FOR_VEC(group_shape(layer), launch_unfold)(layer, batch, x, unfolded);
}

rondo_status conv_fold(const struct layer *layer, int64_t batch, const void *unfolded, void *dx,
                       bool accumulate)
{
    return FOR_VEC(group_shape(layer), launch_fold)(layer, batch, unfolded, dx, accumulate);
}
