#ifndef TESTS_GPU_HOPPER_WRAPPERS_H
#define TESTS_GPU_HOPPER_WRAPPERS_H

#include "tests/support/test.h"

/* Adds nothing on any other chip. It starts CUDA, so on a real GPU the tests must not fork. */
void add_hopper_case(Suite *suite);

#endif
