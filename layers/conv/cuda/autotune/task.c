#include "layers/conv/cuda/autotune/task.h"

#include <inttypes.h>
#include <stdio.h>

static const char *norm_suffix(const struct conv_problem *problem, enum conv_pass pass)
{
    if (!conv_has_fusion(problem, pass))
        return "";
    return !problem->norm.relu ? "-norm" : problem->norm.residual ? "-normmask" : "-normrelu";
}

struct task_name conv_task_name(const struct conv_task *task)
{
    const struct conv_problem *problem = &task->problem;
    const struct shape x = problem->x;
    const rondo_window *window = &problem->window;
    const bool forward = task->pass == CONV_FORWARD;
    char uneven[48] = "";
    if (!conv_padded_evenly(problem))
        snprintf(uneven, sizeof uneven, "-out%" PRId64 "x%" PRId64, problem->y.h, problem->y.w);
    struct task_name name;
    snprintf(name.text, sizeof name.text,
             "%s-%s-%" PRId64 "x%" PRId64 "x%" PRId64 "x%" PRId64 "-to%" PRId64
             "-kernel%dx%d-stride%dx%d-pad%dx%d-dilation%dx%d-groups%d%s%s%s%s%s%s%s",
             conv_pass_name(task->pass), x.type == DTYPE_BF16 ? "bf16" : "fp32", x.n, x.h, x.w, x.c,
             problem->y.c, window->kernel[0], window->kernel[1], window->stride[0],
             window->stride[1], window->padding[0], window->padding[1], problem->dilation[0],
             problem->dilation[1], problem->groups, uneven,
             forward && problem->affine ? "-affine" : "",
             forward && problem->post_ops.residual ? "-add" : "",
             forward && problem->post_ops.relu ? "-relu" : "",
             forward && problem->stats ? "-moments" : "",
             task->pass == CONV_DGRAD && problem->accumulates ? "-accumulate" : "",
             norm_suffix(problem, task->pass));
    return name;
}

static struct conv_problem problem_for(const struct conv_task *task, bool fused)
{
    struct conv_problem problem = task->problem;
    problem.norm.fusions = (struct norm_fusions){.prologue = fused && task->pass != CONV_DGRAD,
                                                 .epilogue = fused && task->pass == CONV_DGRAD};
    return problem;
}

bool conv_task_admits(const struct conv_task *task, int algorithm, bool fused)
{
    const struct conv_problem problem = problem_for(task, fused);
    if (problem.device->disqualified >> algorithm & 1)
        return false;
    if (fused &&
        !(task->algorithms[algorithm]->fuses && conv_has_fusion(&task->problem, task->pass)))
        return false;
    return task->algorithms[algorithm]->applies(&problem, task->pass);
}

rondo_status conv_task_prepare(const struct conv_task *task, struct autotune_result choice,
                               bool fused, struct conv_plan *plan)
{
    *plan = (struct conv_plan){.algorithm = task->algorithms[choice.algorithm],
                               .problem = problem_for(task, fused),
                               .pass = task->pass,
                               .variant = choice.variant};
    const rondo_status status = plan->algorithm->prepare(plan);
    if (status != RONDO_OK)
        *plan = (struct conv_plan){0};
    return status;
}
