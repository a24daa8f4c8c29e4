/* Folding lets tensor-core kernels, which move eight channels at a time, take any input.
 *
 * Each run of `stride` pixels along a row becomes one pixel, with zeros added to reach a multiple
 * of eight channels. Filters are folded alike, and the result is the same convolution with a stride
 * of 1 across. ResNet's 7x7x3 stem becomes 7x4x8, where padding each pixel would give 7x7x8. */
#ifndef LAYERS_CONV_CUDA_FOLD_H
#define LAYERS_CONV_CUDA_FOLD_H

#include "layers/conv/cuda/algorithm.h"

/* Whether forward and wgrad are folded. The layer does that, so algorithms see only the result. */
bool conv_folds(const struct conv_problem *problem);

/* The problem after folding; one that is not folded is unchanged. */
struct conv_problem conv_folded(const struct conv_problem *problem);

/* An input before folding: activations, or else the pixels of a normalize layer. */
struct fold_source {
    const void *x;
    enum dtype type;
    const void *normalizer_saved; /* NULL for activations */
};

/* The rest take the problem as it was before folding. */
rondo_status conv_fold_input(const struct conv_problem *problem, int64_t batch,
                             struct fold_source source, void *folded);
rondo_status conv_fold_weights(const struct conv_problem *problem, const void *w, void *folded);

/* The folded weights' fp32 gradient is cleared for wgrad to add to, and then added to `sums`. */
rondo_status conv_clear_folded(const struct conv_problem *problem, float *gradient);
rondo_status conv_add_unfolded(const struct conv_problem *problem, const float *gradient,
                               float *sums);

#endif
