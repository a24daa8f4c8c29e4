/* The autotune cache: choices, kept in this process and in core/cuda/cache.h's folder.
 *
 * Each task's are a file of their own that is replaced whole, so any number of ranks and jobs can
 * share the folder with no lock. A cache is never a reason to fail: what cannot be read is chosen
 * again. */
#ifndef LAYERS_CONV_CUDA_AUTOTUNE_CACHE_H
#define LAYERS_CONV_CUDA_AUTOTUNE_CACHE_H

#include "layers/conv/cuda/autotune/task.h"

/* Stands for all that the choices depend on: the task, the algorithms, their libraries, the GPU,
 * its driver, and the device's settings. */
uint64_t conv_cache_key(const struct conv_task *task);

/* Gives only choices that the task admits. */
bool conv_cache_find(const struct conv_task *task, struct autotune_results *choices);

/* In this process alone, for choices that another rank has made and stored. */
void conv_cache_adopt(const struct conv_task *task, struct autotune_results choices);

void conv_cache_store(const struct conv_task *task, struct autotune_results choices);

#endif
