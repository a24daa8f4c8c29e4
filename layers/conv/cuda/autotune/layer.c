/* From the best choices for each pass to the plans of a whole layer. */
#include "layers/conv/cuda/autotune/autotune.h"
#include "layers/conv/cuda/autotune/cache.h"
#include "layers/conv/cuda/autotune/search.h"

static rondo_status choose(const struct conv_task *task, bool afresh,
                           struct autotune_results *choices)
{
    const struct device *device = task->problem.device;
    if (device->forced_kernel[0]) {
        *choices = conv_choose_by_shape(task);
        return RONDO_OK;
    }
    if (!afresh && conv_cache_find(task, choices))
        return RONDO_OK;
    const rondo_status status = conv_search(task, choices);
    if (status == RONDO_OK)
        conv_cache_store(task, *choices);
    if (status != RONDO_ERROR_MEMORY)
        return status;
    /* The network is unlikely to fit either, and its own refusal will name a size that does. */
    const struct autotune_results baseline = {.fused.algorithm = NO_ALGORITHM};
    *choices = device->by_shape_alone ? conv_choose_by_shape(task) : baseline;
    rondo_log(RONDO_LOG_INFO, "there is no room on the GPU to try kernels for %s, so it gets %s",
              conv_task_name(task).text, task->algorithms[choices->unfused.algorithm]->name);
    return RONDO_OK;
}

/* Whether these passes, which share one fusion, are at least as fast with it. */
static bool fusing_pays(const struct autotune_results choices[CONV_PASSES], unsigned passes)
{
    float gain = 0;
    for (int pass = 0; pass < CONV_PASSES; pass++) {
        if (!(passes >> pass & 1))
            continue;
        if (choices[pass].fused.algorithm == NO_ALGORITHM)
            return false;
        gain += choices[pass].unfused.seconds - choices[pass].fused.seconds;
    }
    return gain >= 0;
}

static rondo_status plan_passes(struct conv_task task, unsigned passes, bool afresh,
                                struct conv_plan plans[CONV_PASSES])
{
    struct autotune_results choices[CONV_PASSES] = {0};
    for (task.pass = CONV_FORWARD; task.pass < CONV_PASSES; task.pass++) {
        if (passes >> task.pass & 1)
            TRY(choose(&task, afresh, &choices[task.pass]));
    }
    const unsigned dgrad = 1U << CONV_DGRAD;
    for (task.pass = CONV_FORWARD; task.pass < CONV_PASSES; task.pass++) {
        if (!(passes >> task.pass & 1))
            continue;
        const bool fused = fusing_pays(choices, task.pass == CONV_DGRAD ? dgrad : passes & ~dgrad);
        const struct autotune_results *best = &choices[task.pass];
        conv_plan_release(&plans[task.pass]);
        TRY(conv_task_prepare(&task, fused ? best->fused : best->unfused, fused,
                              &plans[task.pass]));
    }
    return RONDO_OK;
}

rondo_status conv_plan_layer(const struct conv_algorithm *const *algorithms,
                             const struct conv_problem *problem, unsigned passes,
                             struct conv_plan plans[CONV_PASSES])
{
    const struct conv_task task = {algorithms, *problem, CONV_FORWARD};
    const rondo_status status = plan_passes(task, passes, false, plans);
    /* A library may not build again what it built when the choice was cached. */
    return status == RONDO_ERROR_UNAVAILABLE ? plan_passes(task, passes, true, plans) : status;
}
