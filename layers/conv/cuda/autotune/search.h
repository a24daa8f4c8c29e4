/* Finding the best algorithms for one pass of a convolution. */
#ifndef LAYERS_CONV_CUDA_AUTOTUNE_SEARCH_H
#define LAYERS_CONV_CUDA_AUTOTUNE_SEARCH_H

#include "layers/conv/cuda/autotune/task.h"

/* Runs nothing. Takes the preferred algorithms among those that the device forces or, if it forces
 * none, among all. Where none applies, the unfused choice is the baseline. */
struct autotune_results conv_choose_by_shape(const struct conv_task *task);

/* Takes the fastest of the algorithms that agree with the baseline. Each that disagrees or fails
 * is logged as a warning. A device that chooses by shape alone checks those choices in this way,
 * and times nothing. Fails with RONDO_ERROR_MEMORY if the GPU has no room for the operands. */
rondo_status conv_search(const struct conv_task *task, struct autotune_results *choices);

/* Fails unless the algorithm agrees with the baseline, fused and unfused. Adds the number of ways
 * in which it ran, which may be none, to `runs`. */
rondo_status conv_verify(const struct conv_task *task, int algorithm, int *runs);

#endif
