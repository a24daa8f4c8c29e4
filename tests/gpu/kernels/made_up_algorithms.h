/* Algorithms whose faults and speeds are known, for a 1x1 convolution of this size. The right
 * result of every pass is all zeros, or what was there for a pass that adds. */
#ifndef TESTS_GPU_KERNELS_MADE_UP_ALGORITHMS_H
#define TESTS_GPU_KERNELS_MADE_UP_ALGORITHMS_H

#include "layers/conv/cuda/algorithm.h"

enum { BATCH = 4, SIDE = 9, CHANNELS = 24 };

typedef rondo_status made_up_pass(const struct conv_problem *, const struct conv_operands *);
made_up_pass do_nothing, overwrite, spoil_one, give_nan, spoil_moment, lose_sum, fail_to_launch;

extern int runs;        /* of any of them */
extern int live_states; /* prepared and not yet released */

/* From the slowest to the fastest. Only the baseline takes wgrad. */
extern const struct conv_algorithm baseline, slow, quick;

/* Its variant 0 is slow, 2 is quick, and the others do not exist. */
extern const struct conv_algorithm varied;
extern int varied_library_version;
extern bool quick_variant_exists;

/* It does the norm's prologue, at a cost in each pass of so many times what `slow` takes. */
extern const struct conv_algorithm fusing;
extern int fusing_costs[CONV_PASSES];

#endif
