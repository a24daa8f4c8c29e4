/* The table of tasks. */
#include "engine/model/task.h"

#include "util/numeric.h"

#include <string.h>

static const struct task *const tasks[] = {
    [RONDO_TASK_CLASSIFY] = &classification_task,
    [RONDO_TASK_MULTI_LABEL] = &multi_label_task,
    [RONDO_TASK_REGRESS] = &regression_task,
};

const struct task *task_find(rondo_task task)
{
    return (unsigned)task < COUNT_OF(tasks) ? tasks[task] : NULL;
}

const char *task_find_loss(const struct task *task, const char *name)
{
    const char *const *loss = task->losses;
    while (*loss && strcmp(*loss, name) != 0)
        loss++;
    return *loss;
}

const char *rondo_loss_name(int index)
{
    for (int task = RONDO_TASK_CLASSIFY; task < COUNT_OF(tasks); task++) {
        for (const char *const *loss = tasks[task]->losses; *loss; loss++) {
            if (index-- == 0)
                return *loss;
        }
    }
    return NULL;
}
