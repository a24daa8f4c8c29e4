/* GPU kernels count pixels and channels in 32 bits, which makes their divisions cheap, and reach
 * elements by 64-bit offsets. A layer whose counts do not fit is refused when it is prepared. */
#ifndef LAYERS_CUDA_LIMITS_H
#define LAYERS_CUDA_LIMITS_H

#include "layers/layer.h"
#include "layers/window.h"

/* Low enough that the sum of two counts fits an int. */
enum { CUDA_MAX_COUNT = (1 << 30) - 1 };

/* Checks the pixels and channels of the layer's first input and of its output. */
rondo_status cuda_check_counts(struct layer *layer);

/* The same, and the extents of a window over that input. */
rondo_status cuda_check_window(struct layer *layer, const struct window *window);

#endif
