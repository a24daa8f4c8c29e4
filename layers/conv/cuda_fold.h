/* Folding lets tensor-core kernels, which move eight channels at a time, take any input.
 *
 * Each run of `stride` pixels along a row becomes one pixel, with zeros added to reach a multiple
 * of eight channels. Filters are folded alike, and the result is the same convolution with a stride
 * of 1 across. ResNet's 7x7x3 stem becomes 7x4x8, where padding each pixel would give 7x7x8. */
#ifndef LAYERS_CONV_CUDA_FOLD_H
#define LAYERS_CONV_CUDA_FOLD_H

#include "layers/conv/cuda_candidate.h"

static inline bool conv_needs_fold(const struct conv_problem *problem)
{
    return problem->x.c % 8 != 0;
}

/* The problem after folding; one that needs none is unchanged. */
struct conv_problem conv_folded(const struct conv_problem *problem);

/* The workspace that conv_fold takes. */
int64_t conv_fold_bytes(const struct conv_problem *problem, enum conv_pass pass);

/* Folds the pass's inputs, if need be, into the start of the workspace, and points the operands at
 * them and at the rest of the workspace. */
rondo_status conv_fold(const struct conv_problem *problem, enum conv_pass pass,
                       struct conv_operands *operands);

/* Adds the folded weight gradients in partials[slices] to the unfolded `sums`. */
rondo_status conv_add_unfolded(const struct conv_problem *problem, const float *partials,
                               int64_t slices, float *sums);

#endif
