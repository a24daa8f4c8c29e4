/* Which problems are rearranged, and into what. */
#include "layers/conv/cuda/space_to_depth.h"

enum { VEC = 8, LARGEST_KERNEL = 8 }; /* of the tensor-core kernels */

static struct conv_problem rearrange_problem(struct conv_problem problem)
{
    rondo_window *window = &problem.window;
    window->kernel[1] = (int)ceil_div(window->kernel[1], window->stride[1]);
    problem.x.w = problem.y.w + window->kernel[1] - 1;
    problem.x.c = round_up(window->stride[1] * problem.x.c, VEC);
    window->stride[1] = 1;
    window->padding[1] = 0;
    return problem;
}

/* It pays only where tensor-core kernels take the result, and where a wide stride does not make
 * that mostly zeros. The taps of a run must lie side by side. */
bool conv_uses_space_to_depth(const struct conv_problem *problem)
{
    if (problem->x.type != DTYPE_BF16 || problem->x.c % VEC == 0 || problem->y.c % VEC != 0 ||
        problem->groups != 1 || problem->dilation[1] != 1)
        return false;
    const struct conv_problem rearranged = rearrange_problem(*problem);
    return max64(rearranged.window.kernel[0], rearranged.window.kernel[1]) <= LARGEST_KERNEL &&
           conv_patch(&rearranged) <= VEC * conv_patch(problem) &&
           shape_pixels(rearranged.x, rearranged.x.n) <= CUDA_MAX_COUNT &&
           conv_patch(&rearranged) <= CUDA_MAX_COUNT / rearranged.y.c;
}

struct conv_problem conv_space_to_depth(const struct conv_problem *problem)
{
    return conv_uses_space_to_depth(problem) ? rearrange_problem(*problem) : *problem;
}
