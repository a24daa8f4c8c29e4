#include "data/targets.h"

#include "util/numeric.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static const char *const task_names[] = {"auto",    "classify", "multi-label",
                                         "regress", "segment",  "field"};

const char *rondo_task_name(rondo_task task)
{
    return (unsigned)task < COUNT_OF(task_names) ? task_names[task] : NULL;
}

rondo_task task_named(const char *name)
{
    for (int task = 0; task < COUNT_OF(task_names); task++) {
        if (strcmp(task_names[task], name) == 0)
            return task;
    }
    return RONDO_TASK_AUTO;
}

rondo_status task_check(rondo_task task)
{
    if (!rondo_task_name(task))
        return REFUSE("--task has no choice numbered %d", task);
    return RONDO_OK;
}

void targets_free(struct targets *targets)
{
    free(targets->values);
    targets->values = NULL;
}

void targets_ignore(struct targets targets, int64_t ignore_label)
{
    for (int64_t i = 0; i < targets.rows * targets.columns; i++) {
        if (targets.values[i] == (float)ignore_label)
            targets.values[i] = NAN;
    }
}

rondo_task targets_infer_task(struct targets targets)
{
    bool binary = targets.columns > 1;
    for (int64_t i = 0; i < targets.rows * targets.columns; i++) {
        const float value = targets.values[i];
        if (isfinite(value) && value != floorf(value))
            return RONDO_TASK_REGRESS;
        binary &= value == 0 || value == 1 || isnan(value);
    }
    return binary ? RONDO_TASK_MULTI_LABEL : RONDO_TASK_AUTO;
}

rondo_status targets_check(struct targets targets, rondo_task task, const char *source)
{
    for (int64_t i = 0; i < targets.rows * targets.columns; i++) {
        const float value = targets.values[i];
        if (isinf(value))
            return REFUSE("%s, row %" PRId64 ": a target is infinite, or too large for float32; "
                          "rescale it, or store NaN to leave it out",
                          source, i / targets.columns);
        if (task == RONDO_TASK_MULTI_LABEL && value != 0 && value != 1 && !isnan(value))
            return REFUSE("%s, row %" PRId64
                          ": --task multi-label takes 0 or 1 for each class, not "
                          "%g; if that marks an unknown label, name it with --ignore-label",
                          source, i / targets.columns, value);
    }
    return RONDO_OK;
}
