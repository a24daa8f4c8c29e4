/* What the autotuner is asked, and what it answers. */
#ifndef LAYERS_CONV_CUDA_AUTOTUNE_TASK_H
#define LAYERS_CONV_CUDA_AUTOTUNE_TASK_H

#include "layers/conv/cuda/algorithm.h"

struct conv_task {
    const struct conv_algorithm *const *algorithms; /* the baseline first, and NULL last */
    struct conv_problem problem;                    /* with the fusions that the norm offers */
    enum conv_pass pass;
};

enum { NO_ALGORITHM = -1 };

struct autotune_result {
    int algorithm, variant; /* an index into the task's list, or NO_ALGORITHM */
    float seconds;          /* with the norm's own pass, if it is unfused; 0 if it was not timed */
};

/* The best plan that leaves the pass's fusion to the norm, and the best that does it, if any. */
struct autotune_results {
    struct autotune_result unfused, fused;
};

/* Names a task, in a form that serves as a file's name and in messages. */
struct task_name {
    char text[240];
};
struct task_name conv_task_name(const struct conv_task *task);

/* Whether the device may use the algorithm, and it takes the task: with the pass's fusion if
 * `fused`. */
bool conv_task_admits(const struct conv_task *task, int algorithm, bool fused);

/* Prepares a choice that the task admits. After a failure the plan is all zeros. */
rondo_status conv_task_prepare(const struct conv_task *task, struct autotune_result choice,
                               bool fused, struct conv_plan *plan);

#endif
