/* Timing a plan as a step would run it: replayed from a CUDA graph, with most of L2 cold. */
#ifndef LAYERS_CONV_CUDA_AUTOTUNE_TIMING_H
#define LAYERS_CONV_CUDA_AUTOTUNE_TIMING_H

#include "layers/conv/cuda/autotune/benchmark.h"

/* The GPU's time for one run. The plan has run before, so its code is loaded. */
rondo_status conv_time_plan(const struct conv_benchmark *benchmark, const struct conv_plan *plan,
                            float *seconds);

#endif
