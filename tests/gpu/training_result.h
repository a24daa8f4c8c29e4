/* What a training case comes to, and how near a GPU's run must be to the CPU's. */
#ifndef TESTS_GPU_TRAINING_RESULT_H
#define TESTS_GPU_TRAINING_RESULT_H

#include "tests/gpu/training_case.h"

struct result {
    double losses[STEPS];
    rondo_scores scores;
    float *updates; /* the last values less the first: weights, then running statistics */
    int64_t weights, floats;
    const char *transport;
};

/* Collective. Takes all the steps, and then scores the model. The caller frees `updates`. */
struct result result_of(const struct training *training);

/* The same, from beginning to end. */
struct result train(struct setup setup);

/* Relative errors: of each loss, and in the 2-norm of all updates of each kind. Rounding flips
 * ReLUs, so the weights' updates differ by far more than losses do. */
struct tolerance {
    double loss, statistics, weights;
};

/* PyTorch's own error under autocast on this case, as bf16_error.json records it, with a margin.
 * Fails unless `cpu` is still the run that was recorded. */
struct tolerance bf16_tolerance(const struct training_case *subject, const struct result *cpu);

void check_close(const struct result *got, const struct result *wanted, struct tolerance most);

#endif
