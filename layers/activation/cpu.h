/* An activation over a run of floats, for its own layer and for a batch norm that fused it. */
#ifndef LAYERS_ACTIVATION_CPU_H
#define LAYERS_ACTIVATION_CPU_H

#include "core/simd.h"
#include "layers/activation/activation.h"

#define activation_run PER_ISA(activation_run)

/* Gives y, or with `dy` the gradient of x. The result may be in either's place. */
void activation_run(const struct activation_config *config, const float *x, const float *dy,
                    float *result, int64_t count, bool accumulate);

#endif
