/* Sliding windows on the GPU, shared by convolution and pooling. Pixels are counted over the whole
 * batch, and cuda_check_window has made sure that every count fits an int. */
#ifndef LAYERS_CUDA_WINDOW_CUH
#define LAYERS_CUDA_WINDOW_CUH

#include "layers/cuda_sweep.cuh"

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
    struct divisor input, output, kernel, stride;
    int padding;
};

struct cuda_window {
    struct window_axis y, x;
};

static inline struct window_axis make_axis(int64_t input, int64_t output, int64_t kernel,
                                           int64_t stride, int64_t padding)
{
    return {make_divisor(input), make_divisor(output), make_divisor(kernel), make_divisor(stride),
            (int)padding};
}

static inline struct cuda_window make_window(const rondo_window *window, struct shape input,
                                             struct shape output)
{
    return {make_axis(input.h, output.h, window->kernel[0], window->stride[0], window->padding[0]),
            make_axis(input.w, output.w, window->kernel[1], window->stride[1], window->padding[1])};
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

/* Calls visit(input pixel, tap) for each tap of an output pixel that misses the padding. */
template <typename Visit>
static DEVICE void for_each_tap(const struct cuda_window &window, int output_pixel, Visit visit)
{
    const struct position corner = window_corner(window, output_pixel);
    const int r_end = min(window.y.kernel.value, window.y.input.value - corner.y);
    const int s_end = min(window.x.kernel.value, window.x.input.value - corner.x);
#pragma unroll 1
    for (int r = max(0, -corner.y); r < r_end; r++) {
#pragma unroll 3
        for (int s = max(0, -corner.x); s < s_end; s++)
            visit((int64_t)input_pixel(window, corner.n, corner.y + r, corner.x + s),
                  r * window.x.kernel.value + s);
    }
}

/* Calls visit(output pixel, tap) for each window that covers an input pixel. Gradients are gathered
 * this way, since scattering them would take atomics. */
template <typename Visit>
static DEVICE void for_each_cover(const struct cuda_window &window, int pixel, Visit visit)
{
    const struct window_axis &y = window.y, &x = window.x;
    const struct position at = locate(pixel, y.input, x.input);
    const int row = at.y + y.padding, column = at.x + x.padding;
    const int last_p = min(divide(row, y.stride).quotient, y.output.value - 1);
    const int last_q = min(divide(column, x.stride).quotient, x.output.value - 1);
#pragma unroll 1
    for (int p = last_p; p >= 0 && row - p * y.stride.value < y.kernel.value; p--) {
#pragma unroll 1
        for (int q = last_q; q >= 0 && column - q * x.stride.value < x.kernel.value; q--)
            visit((int64_t)((at.n * y.output.value + p) * x.output.value + q),
                  (row - p * y.stride.value) * x.kernel.value + column - q * x.stride.value);
    }
}

#endif
