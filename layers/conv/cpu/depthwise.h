/* Convolution whose groups each lie within one vector of channels: depthwise, and the narrow groups
 * of ResNeXt and RegNet. */
#ifndef LAYERS_CONV_CPU_DEPTHWISE_H
#define LAYERS_CONV_CPU_DEPTHWISE_H

#include "layers/conv/cpu/conv.h"

#define depthwise_applies PER_ISA(depthwise_applies)
#define depthwise_row_blocks PER_ISA(depthwise_row_blocks)
#define depthwise_scratch PER_ISA(depthwise_scratch)
#define depthwise_correlate PER_ISA(depthwise_correlate)
#define depthwise_weight_gradient PER_ISA(depthwise_weight_gradient)

struct depthwise {
    struct patches x;       /* with all of the channels; only its shape is used */
    int64_t group_channels; /* on both sides */
    bool backward;          /* the source is dy, and the result dx */
    const float *source;
    struct applied_norm norm; /* to apply to the source */
    const float *w;           /* [channels][taps][group_channels] */
    float *result;
    bool accumulate;
    struct epilogue epilogue;
    int threads;
};

bool depthwise_applies(const struct patches *x, int64_t group_channels);

/* As in struct cpu_algorithm. The scratch of a forward task also serves the weights' gradient. */
int64_t depthwise_row_blocks(const struct depthwise *task);
int64_t depthwise_scratch(const struct depthwise *task);
void depthwise_correlate(const struct depthwise *task, float *scratch);

/* Adds to the task's result, which is dw. */
void depthwise_weight_gradient(const struct depthwise *task, const float *dy, float *scratch);

#endif
