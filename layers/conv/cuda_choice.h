/* The checked choice of a kernel for one pass of a convolution. */
#ifndef LAYERS_CONV_CUDA_CHOICE_H
#define LAYERS_CONV_CUDA_CHOICE_H

#include "layers/conv/cuda_candidate.h"

enum { CONV_MAX_CANDIDATES = 16 };

/* Chooses among `candidates`, which begin with the plain one and end with NULL.
 *
 * If the device forces a kernel, that is the choice where it applies, and elsewhere the plain one
 * is. Otherwise the choice is the one that was made before, or else the fastest of those that agree
 * with the plain one. Each that disagrees is logged as a warning. A device that chooses by shape
 * alone checks one candidate in this way, and times none. */
rondo_status conv_choose(const struct conv_problem *problem, enum conv_pass pass,
                         const struct conv_candidate *const *candidates,
                         const struct conv_candidate **chosen);

#endif
