/* Timing a candidate as a step would run it: replayed from a CUDA graph. */
#ifndef LAYERS_CONV_CUDA_TIMING_H
#define LAYERS_CONV_CUDA_TIMING_H

#include "layers/conv/cuda_trial.h"

/* The GPU's time for one run. The candidate has run before, so its code is loaded. */
rondo_status conv_time_candidate(const struct conv_trial *trial,
                                 const struct conv_candidate *candidate, double *seconds);

#endif
