/* Choosing the kernels of convolutions. docs/internals/gpu-kernels.md gives the method. */
#ifndef LAYERS_CONV_CUDA_AUTOTUNE_AUTOTUNE_H
#define LAYERS_CONV_CUDA_AUTOTUNE_AUTOTUNE_H

#include "layers/conv/cuda/autotune/task.h"

/* Prepares the passes whose bits are set, with whichever of the norm's fusions make the layer and
 * the norm fastest together. It searches for what the cache lacks, unless the device forces a
 * kernel. The caller releases the plans, which are all zeros so far, also after a failure. */
rondo_status conv_plan_layer(const struct conv_algorithm *const *algorithms,
                             const struct conv_problem *problem, unsigned passes,
                             struct conv_plan plans[CONV_PASSES]);

/* Collective. Fills the cache for these tasks, which it reorders, and logs its progress. Ranks that
 * have the same tasks on the same kind of GPU divide them, and end with the same choices. */
rondo_status conv_autotune_together(struct conv_task *tasks, int count, rondo_group *group);

#endif
