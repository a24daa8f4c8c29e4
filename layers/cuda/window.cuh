/* Sliding windows on the GPU, shared by convolution and pooling. Pixels are counted over the whole
 * batch, and cuda_check_window has made sure that every count fits an int. */
#ifndef LAYERS_CUDA_WINDOW_CUH
#define LAYERS_CUDA_WINDOW_CUH

#include "layers/cuda/launch_2d.cuh"

/* Divides numbers from 0 to 2^31 - 1 by a multiplication and a shift, where the GPU's own division
 * takes about twenty instructions (Granlund and Montgomery's method). */
struct divisor {
    int value;
    uint32_t multiplier, shift;
};

/* A divisor of 0 can be held but not used. */
static inline struct divisor make_divisor(int64_t value)
{
    const uint64_t by = (uint64_t)max64(value, 1);
    uint32_t shift = 0;
    while ((uint64_t)1 << shift < by)
        shift++;
    return {(int)value, (uint32_t)(((((uint64_t)1 << shift) - by) << 32) / by + 1), shift};
}

struct division {
    int quotient, remainder;
};

static DEVICE struct division divide(int number, const struct divisor &by)
{
    const int quotient = (int)((__umulhi(number, by.multiplier) + number) >> by.shift);
    return {quotient, number - quotient * by.value};
}

struct window_axis {
    struct divisor input, output, kernel, stride, dilation;
    int padding;
};

struct cuda_window {
    struct window_axis y, x;
};

static inline struct window_axis make_axis(int64_t input, int64_t output, int64_t kernel,
                                           int64_t stride, int64_t dilation, int64_t padding)
{
    return {make_divisor(input),  make_divisor(output),   make_divisor(kernel),
            make_divisor(stride), make_divisor(dilation), (int)padding};
}

static inline struct window_axis make_axis(const struct window *window, int axis,
                                           struct shape input, struct shape output)
{
    return make_axis(shape_extent(input, axis), shape_extent(output, axis), window->kernel[axis],
                     window->stride[axis], window->dilation[axis], window->before[axis]);
}

static inline struct cuda_window make_window(const rondo_window *window, const int dilation[2],
                                             struct shape input, struct shape output)
{
    const int *kernel = window->kernel, *stride = window->stride, *padding = window->padding;
    return {make_axis(input.h, output.h, kernel[0], stride[0], dilation[0], padding[0]),
            make_axis(input.w, output.w, kernel[1], stride[1], dilation[1], padding[1])};
}

struct position {
    int n, y, x;
};

static DEVICE struct position locate(int pixel, const struct divisor &height,
                                     const struct divisor &width)
{
    const struct division across = divide(pixel, width), down = divide(across.quotient, height);
    return {down.quotient, down.remainder, across.remainder};
}

/* The input position under the first tap of an output pixel. It may lie in the padding. */
static DEVICE struct position window_corner(const struct cuda_window &window, int output_pixel)
{
    const struct position at = locate(output_pixel, window.y.output, window.x.output);
    return {at.n, at.y * window.y.stride.value - window.y.padding,
            at.x * window.x.stride.value - window.x.padding};
}

static DEVICE bool inside_input(const struct cuda_window &window, int y, int x)
{
    return (unsigned)y < (unsigned)window.y.input.value &&
           (unsigned)x < (unsigned)window.x.input.value;
}

/* Unsigned, so that a position in the padding plus a tap's distance wraps round to its pixel. */
static DEVICE uint32_t input_pixel(const struct cuda_window &window, int n, int y, int x)
{
    return ((uint32_t)n * window.y.input.value + y) * window.x.input.value + x;
}

struct tap_range {
    int begin, end;
};

/* The taps along one axis that miss the padding. If there are none, end <= begin. */
static DEVICE struct tap_range taps_inside(const struct window_axis &axis, int corner)
{
    const auto taps_before = [&](int edge) {
        return divide(max(edge - corner, 0) + (axis.dilation.value - 1), axis.dilation).quotient;
    };
    return {taps_before(0), min(taps_before(axis.input.value), axis.kernel.value)};
}

/* Calls visit(input pixel, tap) for each tap of an output pixel that misses the padding. */
template <typename Visit>
static DEVICE void for_each_tap(const struct cuda_window &window, int output_pixel, Visit visit)
{
    const struct position corner = window_corner(window, output_pixel);
    const struct tap_range rows = taps_inside(window.y, corner.y);
    const struct tap_range columns = taps_inside(window.x, corner.x);
#pragma unroll 1
    for (int r = rows.begin; r < rows.end; r++) {
        const int y = corner.y + r * window.y.dilation.value;
#pragma unroll 3
        for (int s = columns.begin; s < columns.end; s++) {
            const int x = corner.x + s * window.x.dilation.value;
            visit((int64_t)input_pixel(window, corner.n, y, x), r * window.x.kernel.value + s);
        }
    }
}

/* Calls visit(output, tap) for each output along one axis that has a tap on `input`. */
template <typename Visit>
static DEVICE void for_each_consumer(const struct window_axis &axis, int input, Visit visit)
{
    const int padded = input + axis.padding;
    const int last = min(divide(padded, axis.stride).quotient, axis.output.value - 1);
#pragma unroll 1
    for (int output = last; output >= 0; output--) {
        const struct division tap = divide(padded - output * axis.stride.value, axis.dilation);
        if (tap.quotient >= axis.kernel.value)
            break;
        if (tap.remainder == 0)
            visit(output, tap.quotient);
    }
}

/* Calls visit(output pixel, tap) for each window that covers an input pixel. Gradients are gathered
 * this way, since scattering them would take atomics. */
template <typename Visit>
static DEVICE void for_each_cover(const struct cuda_window &window, int pixel, Visit visit)
{
    const struct position at = locate(pixel, window.y.input, window.x.input);
    for_each_consumer(window.y, at.y, [&](int p, int r) {
        for_each_consumer(window.x, at.x, [&](int q, int s) {
            visit((int64_t)((at.n * window.y.output.value + p) * window.x.output.value + q),
                  r * window.x.kernel.value + s);
        });
    });
}

/* A window that may have a depth. Its taps are in PyTorch's order. */
struct volume_window {
    struct window_axis z;
    struct cuda_window plane;
    struct divisor input_pixels, output_pixels; /* of a plane */
    bool flat;                                  /* it keeps to one plane, and skips none */
};

static inline struct volume_window make_volume_window(const struct window *window,
                                                      struct shape input, struct shape output)
{
    return {make_axis(window, AXIS_DEPTH, input, output),
            {make_axis(window, AXIS_HEIGHT, input, output),
             make_axis(window, AXIS_WIDTH, input, output)},
            make_divisor(input.h * input.w),
            make_divisor(output.h * output.w),
            window->kernel[AXIS_DEPTH] == 1 && window->stride[AXIS_DEPTH] == 1 &&
                input.d == output.d};
}

template <typename Visit>
static DEVICE void for_each_tap(const struct volume_window &window, int output_pixel, Visit visit)
{
    if (window.flat)
        return for_each_tap(window.plane, output_pixel, visit);
    const struct division plane = divide(output_pixel, window.output_pixels);
    const struct division sample = divide(plane.quotient, window.z.output);
    const int corner = sample.remainder * window.z.stride.value - window.z.padding;
    const int plane_taps = window.plane.y.kernel.value * window.plane.x.kernel.value;
    const struct tap_range taps = taps_inside(window.z, corner);
#pragma unroll 1
    for (int t = taps.begin; t < taps.end; t++) {
        const int z = corner + t * window.z.dilation.value;
        const int first = (sample.quotient * window.z.input.value + z) * window.input_pixels.value;
        for_each_tap(window.plane, plane.remainder,
                     [&](int64_t source, int tap) { visit(first + source, t * plane_taps + tap); });
    }
}

template <typename Visit>
static DEVICE void for_each_cover(const struct volume_window &window, int pixel, Visit visit)
{
    if (window.flat)
        return for_each_cover(window.plane, pixel, visit);
    const struct division plane = divide(pixel, window.input_pixels);
    const struct division sample = divide(plane.quotient, window.z.input);
    const int plane_taps = window.plane.y.kernel.value * window.plane.x.kernel.value;
    for_each_consumer(window.z, sample.remainder, [&](int z, int t) {
        const int first =
            (sample.quotient * window.z.output.value + z) * window.output_pixels.value;
        for_each_cover(window.plane, plane.remainder, [&](int64_t output, int tap) {
            visit(first + output, t * plane_taps + tap);
        });
    });
}

/* The rows and columns from a window's corner to one of its taps. */
static DEVICE struct position tap_distance(const struct cuda_window &window, int tap)
{
    const struct division at = divide(tap, window.x.kernel);
    return {0, at.quotient * window.y.dilation.value, at.remainder * window.x.dilation.value};
}

/* Vector `column` of the input pixel at `distance` from an output pixel's corner, as `finish`
 * leaves it; or zeros. */
template <typename Vec, typename Finish>
static DEVICE Vec load_under_tap(const struct cuda_window &window, int output_pixel,
                                 struct position distance, const Vec *input, int columns,
                                 int column, Finish finish)
{
    const struct position corner = window_corner(window, output_pixel);
    const int y = corner.y + distance.y, x = corner.x + distance.x;
    if (!inside_input(window, y, x))
        return {};
    return finish(input[(int64_t)input_pixel(window, corner.n, y, x) * columns + column]);
}

#endif
