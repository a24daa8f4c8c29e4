/* Space-to-depth lets tensor-core kernels, which move eight channels at a time, take any input.
 *
 * Each run of `stride` pixels along a row becomes one pixel, with zeros added to reach a multiple
 * of eight channels. Filters are rearranged alike, and the result is the same convolution with a
 * stride of 1 across. ResNet's 7x7x3 stem becomes 7x4x8, where padding would give 7x7x8. */
#ifndef LAYERS_CONV_CUDA_SPACE_TO_DEPTH_H
#define LAYERS_CONV_CUDA_SPACE_TO_DEPTH_H

#include "layers/conv/cuda/algorithm.h"

/* Whether forward and wgrad are rearranged. The layer does that, so algorithms see only the
 * result. */
bool conv_uses_space_to_depth(const struct conv_problem *problem);

/* The problem after space-to-depth; one that is not rearranged is unchanged. */
struct conv_problem conv_space_to_depth(const struct conv_problem *problem);

/* An input before space-to-depth: activations, or else the pixels of a normalize layer. */
struct space_to_depth_source {
    const void *x;
    enum dtype type;
    const void *normalizer_saved; /* NULL for activations */
};

/* The rest take the problem as it was before space-to-depth. */
rondo_status space_to_depth_input(const struct conv_problem *problem, int64_t batch,
                                  struct space_to_depth_source source, void *rearranged);
rondo_status space_to_depth_weights(const struct conv_problem *problem, const void *w,
                                    void *rearranged);

/* The rearranged weights' fp32 gradient is cleared for wgrad to add to, and then added to
 * `sums`. */
rondo_status space_to_depth_clear(const struct conv_problem *problem, float *gradient);
rondo_status space_to_depth_add_back(const struct conv_problem *problem, const float *gradient,
                                     float *sums);

#endif
