/* Running a prepared layer's kernels on a device, as unkindly as the interface allows. */
#ifndef TESTS_LAYERS_KERNEL_RUN_H
#define TESTS_LAYERS_KERNEL_RUN_H

#include "tests/layers/reference.h"

/* Runs prepack, forward and any backward on the operands, and replaces the output, sums and input
 * gradients with the results. Scratch starts as NaN, and a write past any buffer fails the test.
 * Returns the output's batch statistics if the layer gives them; release their values with free. */
struct operand kernel_run(const struct layer *layer, struct usage usage, struct operands *operands);

/* The same for a batch norm and the layer whose last input it feeds, with the fusions that the
 * consumer took. What passes between the two is left undefined. */
void kernel_run_pair(const struct layer *norm, const struct layer *consumer, struct usage usage,
                     struct operands *of_norm, struct operands *of_consumer);

#endif
