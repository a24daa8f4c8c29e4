/* Space-to-depth lets Winograd take a stem's large kernel with a stride of 2.
 *
 * Each 2x2 square of the padded input becomes one pixel, with four times the channels. Filters are
 * rearranged alike, with zeros to make their size even. A 7x7 convolution then is a 4x4 one with a
 * stride of 1, and takes 16 products for each output and channel in place of 49. */
#ifndef LAYERS_CONV_CPU_SPACE_TO_DEPTH_H
#define LAYERS_CONV_CPU_SPACE_TO_DEPTH_H

#include "layers/conv/cpu/tasks.h"

#define space_to_depth_shape PER_ISA(space_to_depth_shape)
#define space_to_depth_input PER_ISA(space_to_depth_input)
#define space_to_depth_weights PER_ISA(space_to_depth_weights)
#define space_to_depth_add_back PER_ISA(space_to_depth_add_back)

/* All take the shape as it was before. */
static inline bool space_to_depth_applies(const struct conv_shape *shape)
{
    const struct patches *x = &shape->input;
    return shape->groups == 1 && x->step[0] == 2 && x->step[1] == 2 && x->dilation[0] == 1 &&
           x->dilation[1] == 1;
}

struct conv_shape space_to_depth_shape(const struct conv_shape *shape);

void space_to_depth_input(const struct conv_shape *shape, int64_t batch, const float *x,
                          float *rearranged, int threads);
void space_to_depth_weights(const struct conv_shape *shape, const float *w, float *rearranged);

/* Adds the rearranged weights' gradient to dw. */
void space_to_depth_add_back(const struct conv_shape *shape, const float *gradient, float *dw);

#endif
