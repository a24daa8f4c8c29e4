/* Depthwise convolution, where each channel is a group of its own. As matrix products it would have
 * one column, so it runs as vectors of channels instead. */
#ifndef LAYERS_CONV_CPU_DEPTHWISE_H
#define LAYERS_CONV_CPU_DEPTHWISE_H

#include "layers/conv/cpu/conv.h"

#define depthwise_workspace PER_ISA(depthwise_workspace)
#define depthwise_forward PER_ISA(depthwise_forward)
#define depthwise_backward PER_ISA(depthwise_backward)

/* In all of these, `x` has all of the layer's channels, and no source. Sizes are in floats. */
int64_t depthwise_workspace(const struct patches *x);
void depthwise_forward(const struct patches *x, const struct layer_call *call, int threads);
void depthwise_backward(const struct patches *x, const struct layer_call *call, int threads);

#endif
