#include "layers/window.h"

#include "layers/layer.h"

#include <inttypes.h>

static rondo_status output_extent(const rondo_window *window, int axis, int64_t input,
                                  int64_t *output)
{
    const int kernel = window->kernel[axis], stride = window->stride[axis];
    const int padding = window->padding[axis];
    if (kernel < 1 || stride < 1 || padding < 0)
        return REFUSE("kernel %d and stride %d must be at least 1, and padding %d at least 0",
                      kernel, stride, padding);
    const int64_t padded = input + 2 * (int64_t)padding;
    if (padded < kernel)
        return REFUSE("a kernel of %d exceeds the padded input's %s of %" PRId64, kernel,
                      axis == 0 ? "height" : "width", padded);
    *output = (padded - kernel) / stride + 1;
    return RONDO_OK;
}

rondo_status window_output(const rondo_window *window, struct shape input, struct shape *output)
{
    TRY(layer_require_image(input));
    *output = input;
    TRY(output_extent(window, 0, input.h, &output->h));
    return output_extent(window, 1, input.w, &output->w);
}

int64_t window_source(const rondo_window *window, struct shape input, struct shape output,
                      int64_t pixel, int64_t tap)
{
    const int64_t n = pixel / (output.h * output.w);
    const int64_t p = pixel / output.w % output.h, q = pixel % output.w;
    const int64_t h = p * window->stride[0] - window->padding[0] + tap / window->kernel[1];
    const int64_t w = q * window->stride[1] - window->padding[1] + tap % window->kernel[1];
    if (h < 0 || h >= input.h || w < 0 || w >= input.w)
        return -1;
    return (n * input.h + h) * input.w + w;
}
