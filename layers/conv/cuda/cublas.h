/* Each pass as a cuBLAS product with a matrix of patches[output pixels][groups][R x S x C /
 * groups], which holds `count` output pixels from `first`. */
#ifndef LAYERS_CONV_CUDA_CUBLAS_H
#define LAYERS_CONV_CUDA_CUBLAS_H

#include "layers/conv/cuda/algorithm.h"

/* Stores those pixels of y, with no epilogue. */
rondo_status conv_forward_product(const struct conv_problem *problem,
                                  const struct conv_operands *operands, const void *patches,
                                  int64_t first, int64_t count);

/* Adds their part of the weights' gradient to the sums. */
rondo_status conv_wgrad_product(const struct conv_problem *problem,
                                const struct conv_operands *operands, const void *patches,
                                int64_t first, int64_t count);

/* Stores or adds the patches' gradient, in `type`. */
rondo_status conv_dgrad_product(const struct conv_problem *problem,
                                const struct conv_operands *operands, void *patches,
                                enum dtype type, bool accumulate, int64_t first, int64_t count);

#endif
