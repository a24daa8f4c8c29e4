/* Sliding windows, shared by convolution and pooling. */
#ifndef LAYERS_WINDOW_H
#define LAYERS_WINDOW_H

#include "layers/voxel.h"
#include "util/numeric.h"
#include "util/spatial_axes.h"
#include "util/status.h"

/* Along an axis that it lacks, a window has one tap, a stride of 1 and no padding. */
struct window {
    int kernel[AXES], stride[AXES];
    int before[AXES], after[AXES]; /* padding */
    int dilation[AXES];            /* window_check turns 0 into 1 */
    int dimensions;                /* it has the last so many axes; likewise, 0 becomes 2 */
};

/* clang-format off */
#define SQUARE_WINDOW(side, step, padding) {                             \
    .kernel = {1, (side), (side)}, .stride = {1, (step), (step)},        \
    .before = {0, (padding), (padding)}, .after = {0, (padding), (padding)}}
/* clang-format on */

/* Fails unless it is a window, and has every axis along which `input` extends. */
rondo_status window_check(struct window *window, struct shape input);

/* The output's shape, with the input's channels. With `ceil_mode`, a last window may hang over the
 * padding's end, if it begins before the input's. */
rondo_status window_output(const struct window *window, bool ceil_mode, struct shape input,
                           struct shape *output);

static inline int64_t window_taps(const struct window *window)
{
    return (int64_t)window->kernel[0] * window->kernel[1] * window->kernel[2];
}

/* The pixels from the first tap to the last. */
static inline int64_t window_span(const struct window *window, int axis)
{
    return (int64_t)(window->kernel[axis] - 1) * window->dilation[axis] + 1;
}

/* Where an output's first tap lies, which may be in the padding. */
static inline int64_t window_origin(const struct window *window, int axis, int64_t output)
{
    return output * window->stride[axis] - window->before[axis];
}

/* Which of an axis's outputs has tap `tap` on an input; -1 if none has. */
static inline int64_t window_reaching(const struct window *window, int axis, int64_t outputs,
                                      int64_t input, int64_t tap)
{
    const int64_t reach = input + window->before[axis] - tap * window->dilation[axis];
    const int64_t stride = window->stride[axis];
    return reach < 0 || reach % stride != 0 || reach / stride >= outputs ? -1 : reach / stride;
}

static inline bool window_is_padded(const struct window *window)
{
    bool padded = false;
    for (int axis = 0; axis < AXES; axis++)
        padded |= window->before[axis] > 0 || window->after[axis] > 0;
    return padded;
}

/* Whether it has one place, in which each pixel of the input is under a tap. */
static inline bool window_covers_all(const struct window *window, struct shape input)
{
    return window->kernel[0] == input.d && window->kernel[1] == input.h &&
           window->kernel[2] == input.w && !window_is_padded(window);
}

/* The input pixel, counted over the whole batch, under tap `tap` of output pixel `pixel`; -1 in the
 * padding. Taps are in PyTorch's order. Slow and plain, for references. */
int64_t window_source(const struct window *window, struct shape input, struct shape output,
                      int64_t pixel, int64_t tap);

/* Makes an image of the input, and gives the one window that covers it. */
static inline struct window window_over_all(struct shape *input)
{
    *input = shape_as_image(*input);
    struct window window = {{1, 1, 1}, {1, 1, 1}, {0, 0, 0}, {0, 0, 0}, {1, 1, 1}, 2};
    window.kernel[AXIS_HEIGHT] = (int)input->h;
    window.kernel[AXIS_WIDTH] = (int)input->w;
    return window;
}

/* Whether its stride leaves some input pixels under no tap. */
static inline bool window_skips_pixels(const struct window *window)
{
    return window->kernel[0] < window->stride[0] || window->kernel[1] < window->stride[1] ||
           window->kernel[2] < window->stride[2];
}

static inline const char *axis_name(int axis)
{
    return axis == AXIS_DEPTH ? "depth" : axis == AXIS_HEIGHT ? "height" : "width";
}

#endif
