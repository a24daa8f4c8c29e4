/* A 3-D convolution runs as a 2-D one, so that every algorithm takes it.
 *
 * *Unfolding* gives each plane of y one image, whose channels are those of the T planes of x under
 * its window: x [N][D][pixels][groups][C / groups] becomes [N x O][pixels][groups][T][C / groups].
 * The weights lie in that order already. *Folding* adds such a gradient back into the planes. */
#ifndef LAYERS_CONV_CUDA_DEPTH_H
#define LAYERS_CONV_CUDA_DEPTH_H

#include "layers/conv/conv.h"

/* If not, the planes of x are those images as they are. */
static inline bool conv_unfolds(const struct layer *layer)
{
    const struct window *window = &((const struct conv_config *)layer->config)->window;
    return window->kernel[AXIS_DEPTH] > 1 || window->stride[AXIS_DEPTH] > 1 ||
           window->before[AXIS_DEPTH] > 0 || conv_x(layer).d != conv_y(layer).d;
}

static inline struct shape conv_unfolded_shape(const struct layer *layer)
{
    struct shape shape = conv_x(layer);
    shape.n *= conv_y(layer).d;
    shape.d = 1;
    shape.c *= ((const struct conv_config *)layer->config)->window.kernel[AXIS_DEPTH];
    return shape;
}

rondo_status conv_unfold(const struct layer *layer, int64_t batch, const void *x, void *unfolded);
rondo_status conv_fold(const struct layer *layer, int64_t batch, const void *unfolded, void *dx,
                       bool accumulate);

#endif
