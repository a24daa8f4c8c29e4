/* Sliding windows, shared by convolution and pooling. */
#ifndef LAYERS_WINDOW_H
#define LAYERS_WINDOW_H

#include "core/tensor.h"
#include "util/status.h"

#include <rondo/graph.h>

/* Checks the window against `input`, and gives the output's shape with the input's channels. */
rondo_status window_output(const rondo_window *window, struct shape input, struct shape *output);

static inline int64_t window_taps(const rondo_window *window)
{
    return (int64_t)window->kernel[0] * window->kernel[1];
}

/* The input pixel, counted over the whole batch, under tap `tap` of output pixel `pixel`; -1 in the
 * padding. Slow and plain, for references. */
int64_t window_source(const rondo_window *window, struct shape input, struct shape output,
                      int64_t pixel, int64_t tap);

/* Makes an image of the input, and gives the one window that covers it. */
static inline rondo_window window_over_all(struct shape *input)
{
    *input = shape_as_image(*input);
    return (rondo_window){{(int)input->h, (int)input->w}, {1, 1}, {0, 0}};
}

/* Whether its stride leaves some input pixels under no tap. */
static inline bool window_skips_pixels(const rondo_window *window)
{
    return window->kernel[0] < window->stride[0] || window->kernel[1] < window->stride[1];
}

#endif
