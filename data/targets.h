/* The tasks as the data sees them, and what counts as a target of each. */
#ifndef DATA_TARGETS_H
#define DATA_TARGETS_H

#include "util/status.h"

#include <rondo/data.h>

/* Stands for a label that --ignore-label left out. Among floats, NaN does. */
enum { LABEL_IGNORED = -100 };

/* Masks are read as floats, which hold whole numbers exactly up to this. */
enum { LARGEST_MASK_VALUE = 1 << 24 };

/* Whether a sample's target is a row of floats, which are all kept in memory. */
static inline bool task_has_rows(rondo_task task)
{
    return task == RONDO_TASK_MULTI_LABEL || task == RONDO_TASK_REGRESS;
}

/* Whether there is a target for each pixel. Those are read as the pixels are. */
static inline bool task_is_dense(rondo_task task)
{
    return task == RONDO_TASK_SEGMENT || task == RONDO_TASK_FIELD;
}

/* The int32 or float values of a pixel's targets, and of a sample's. */
static inline int64_t dense_target_columns(const rondo_dataset_info *data)
{
    return data->task == RONDO_TASK_FIELD ? data->classes : 1;
}

static inline int64_t dense_target_values(const rondo_dataset_info *data)
{
    return data->depth * data->height * data->width * dense_target_columns(data);
}

/* RONDO_TASK_AUTO for a name that is no task's. */
rondo_task task_named(const char *name);

/* Fails for a number that is no task's. AUTO passes. */
rondo_status task_check(rondo_task task);

/* A matrix of targets. NaN marks one that is unknown. */
struct targets {
    float *values; /* [rows][columns] */
    int64_t rows, columns;
};

void targets_free(struct targets *targets);

/* Replaces each value that equals `ignore_label` with NaN. */
void targets_ignore(struct targets targets, int64_t ignore_label);

/* The task of targets that are not classes: multi-label for columns of 0 and 1, regression if some
 * value has a fraction, and otherwise AUTO, since whole numbers leave it open. */
rondo_task targets_infer_task(struct targets targets);

/* Fails, naming `source`, the row and the value, unless all suit the task. */
rondo_status targets_check(struct targets targets, rondo_task task, const char *source);

#endif
