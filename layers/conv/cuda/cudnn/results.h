/* Turning what cuDNN leaves in the workspace into a pass's results. */
#ifndef LAYERS_CONV_CUDA_CUDNN_RESULTS_H
#define LAYERS_CONV_CUDA_CUDNN_RESULTS_H

#include "layers/conv/cuda/algorithm.h"

/* sums += gradient, which has the activations' type. */
rondo_status cudnn_add_weight_gradient(const struct conv_problem *problem, const void *gradient,
                                       float *sums);

/* From fp32 [2][K]: each channel's sum of y over the largest batch, then its sum of squares. */
rondo_status cudnn_store_stats(const struct conv_problem *problem, const float *sums, float *stats);

#endif
