/* Which problems are folded, and into what. */
#include "layers/conv/cuda/fold.h"

enum { PACK = 8, LARGEST_KERNEL = 8 }; /* of the tensor-core kernels */

static struct conv_problem fold_problem(struct conv_problem problem)
{
    rondo_window *window = &problem.window;
    window->kernel[1] = (int)ceil_div(window->kernel[1], window->stride[1]);
    problem.x.w = problem.y.w + window->kernel[1] - 1;
    problem.x.c = round_up(window->stride[1] * problem.x.c, PACK);
    window->stride[1] = 1;
    window->padding[1] = 0;
    return problem;
}

/* It pays only where tensor-core kernels take the result, and where a wide stride does not make
 * that mostly zeros. The taps of a run must lie side by side. */
bool conv_folds(const struct conv_problem *problem)
{
    if (problem->x.type != DTYPE_BF16 || problem->x.c % PACK == 0 || problem->y.c % PACK != 0 ||
        problem->groups != 1 || problem->dilation[1] != 1)
        return false;
    const struct conv_problem folded = fold_problem(*problem);
    return max64(folded.window.kernel[0], folded.window.kernel[1]) <= LARGEST_KERNEL &&
           conv_patch(&folded) <= PACK * conv_patch(problem) &&
           shape_pixels(folded.x, folded.x.n) <= CUDA_MAX_COUNT &&
           conv_patch(&folded) <= CUDA_MAX_COUNT / folded.y.c;
}

struct conv_problem conv_folded(const struct conv_problem *problem)
{
    return conv_folds(problem) ? fold_problem(*problem) : *problem;
}
