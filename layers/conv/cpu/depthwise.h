/* Convolution with one group a channel, vectorised over channels. The patches hold all of the
 * channels, and the weights are [channels][taps]. */
#ifndef LAYERS_CONV_CPU_DEPTHWISE_H
#define LAYERS_CONV_CPU_DEPTHWISE_H

#include "layers/conv/cpu/conv.h"
#include "layers/window.h"

#define depthwise_workspace PER_ISA(depthwise_workspace)
#define depthwise_forward PER_ISA(depthwise_forward)
#define depthwise_data_gradient PER_ISA(depthwise_data_gradient)
#define depthwise_weight_gradient PER_ISA(depthwise_weight_gradient)

/* A pass reads two of x, w and y, and writes the third; in backward, they stand for gradients too.
 */
struct depthwise {
    struct patches patches;
    const struct window *window;
    const float *x, *w, *y;
    float *result;
    bool accumulate; /* the weights' gradient always does */
    float *workspace;
    int threads;
};

int64_t depthwise_workspace(const struct patches *x); /* in floats */
void depthwise_forward(const struct depthwise *task);
void depthwise_data_gradient(const struct depthwise *task);
void depthwise_weight_gradient(const struct depthwise *task);

#endif
