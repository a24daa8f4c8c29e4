/* The table of tasks. */
#include "engine/model/task.h"

#include "data/dataset/dataset.h"
#include "util/numeric.h"

#include <string.h>

static const struct task *const tasks[] = {
    [RONDO_TASK_CLASSIFY] = &classification_task,
    [RONDO_TASK_MULTI_LABEL] = &multi_label_task,
    [RONDO_TASK_REGRESS] = &regression_task,
    [RONDO_TASK_SEGMENT] = &segmentation_task,
    [RONDO_TASK_FIELD] = &field_task,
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

static bool is_in_earlier_task(int task, const char *loss)
{
    while (--task >= RONDO_TASK_CLASSIFY) {
        if (task_find_loss(tasks[task], loss))
            return true;
    }
    return false;
}

const char *rondo_loss_name(int index)
{
    for (int task = RONDO_TASK_CLASSIFY; task < COUNT_OF(tasks); task++) {
        for (const char *const *loss = tasks[task]->losses; *loss; loss++) {
            if (!is_in_earlier_task(task, *loss) && index-- == 0)
                return *loss;
        }
    }
    return NULL;
}

void task_read_targets(const rondo_model_info *model, const rondo_dataset *data, int64_t sample,
                       void *targets)
{
    if (model->task == RONDO_TASK_CLASSIFY)
        *(int32_t *)targets = dataset_label(data, sample);
    else
        dataset_targets(data, sample, model->classes, targets);
}

int64_t task_ranked_columns(const rondo_model_info *model)
{
    if (model->task == RONDO_TASK_MULTI_LABEL)
        return model->classes;
    return model->task == RONDO_TASK_CLASSIFY && model->classes == 2;
}
