#include "layers/window.h"

#include "layers/layer.h"

#include <inttypes.h>

static rondo_status check_axis(struct window *window, int axis)
{
    const int kernel = window->kernel[axis], stride = window->stride[axis];
    const int padding = (int)min64(window->before[axis], window->after[axis]);
    if (kernel < 1 || stride < 1 || padding < 0)
        return REFUSE("kernel %d and stride %d must be at least 1, and padding %d at least 0",
                      kernel, stride, padding);
    window->dilation[axis] += window->dilation[axis] == 0;
    if (window->dilation[axis] < 1 || (int64_t)kernel * window->dilation[axis] > INT32_MAX)
        return REFUSE("there is no window of kernel %d and dilation %d", kernel,
                      window->dilation[axis]);
    if (axis < AXES - window->dimensions &&
        (kernel > 1 || stride > 1 || window->before[axis] > 0 || window->after[axis] > 0))
        return REFUSE("a %d-D window has no %s", window->dimensions, axis_name(axis));
    return RONDO_OK;
}

rondo_status window_check(struct window *window, struct shape input)
{
    window->dimensions = window->dimensions ? window->dimensions : 2;
    if (window->dimensions < 1 || window->dimensions > AXES)
        return REFUSE("a window has 1, 2 or 3 dimensions, not %d", window->dimensions);
    for (int axis = 0; axis < AXES; axis++) {
        TRY(check_axis(window, axis));
        if (axis < AXES - window->dimensions && shape_extent(input, axis) > 1)
            return REFUSE("its window is %d-D and takes a %s of 1 only, but its input is %s of %s",
                          window->dimensions, axis_name(axis),
                          input.d > 1 ? "a volume" : "an image", format_sample(input).text);
    }
    if ((double)window->kernel[0] * window->kernel[1] * window->kernel[2] > INT32_MAX)
        return REFUSE("a window has at most %d taps", INT32_MAX);
    return RONDO_OK;
}

static rondo_status output_extent(const struct window *window, bool ceil_mode, int axis,
                                  int64_t input, int64_t *output)
{
    const int64_t padded = input + window->before[axis] + window->after[axis];
    const int64_t stride = window->stride[axis];
    const int64_t room = padded - window_span(window, axis) + (ceil_mode ? stride - 1 : 0);
    if (room < 0)
        return REFUSE("a kernel of %" PRId64 " exceeds the padded input's %s of %" PRId64,
                      window_span(window, axis), axis_name(axis), padded);
    *output = room / stride + 1;
    *output -= ceil_mode && window_origin(window, axis, *output - 1) >= input;
    return RONDO_OK;
}

rondo_status window_output(const struct window *window, bool ceil_mode, struct shape input,
                           struct shape *output)
{
    *output = input;
    TRY(output_extent(window, ceil_mode, AXIS_DEPTH, input.d, &output->d));
    TRY(output_extent(window, ceil_mode, AXIS_HEIGHT, input.h, &output->h));
    return output_extent(window, ceil_mode, AXIS_WIDTH, input.w, &output->w);
}

int64_t window_source(const struct window *window, struct shape input, struct shape output,
                      int64_t pixel, int64_t tap)
{
    const struct voxel place = voxel_at(output, pixel);
    int64_t at[AXES] = {place.z, place.y, place.x};
    for (int axis = AXES - 1; axis >= 0; tap /= window->kernel[axis], axis--) {
        at[axis] = window_origin(window, axis, at[axis]) +
                   tap % window->kernel[axis] * window->dilation[axis];
        if (at[axis] < 0 || at[axis] >= shape_extent(input, axis))
            return -1;
    }
    return pixel_index(input, place.n, at[0], at[1], at[2]);
}
