/* The targets of a task that has a row of floats for each sample. */
#include "data/dataset/state.h"

#include <inttypes.h>
#include <math.h>

const float *dataset_row(const rondo_dataset *dataset, int64_t sample)
{
    if (dataset->targets)
        return dataset->targets + sample * dataset->info.classes;
    const struct place place = dataset_place(dataset, sample);
    return place.shard->targets + place.row * place.shard->columns;
}

void dataset_targets(const rondo_dataset *dataset, int64_t sample, int64_t columns, float *targets)
{
    const float *row = dataset_row(dataset, sample);
    for (int64_t k = 0; k < columns; k++)
        targets[k] = NAN;
    for (int64_t k = 0; k < dataset->info.classes; k++) {
        if (dataset->model_classes[k] >= 0)
            targets[dataset->model_classes[k]] = row[k];
    }
}

void dataset_count_columns(rondo_dataset *dataset)
{
    rondo_dataset_info *info = &dataset->info;
    for (int64_t sample = 0; sample < info->samples; sample++) {
        const float *row = dataset_row(dataset, sample);
        for (int64_t k = 0; k < info->classes; k++) {
            info->missing += isnan(row[k]) != 0;
            dataset->class_counts[k] +=
                info->task == RONDO_TASK_REGRESS ? !isnan(row[k]) : row[k] == 1;
        }
    }
}

rondo_status dataset_check_columns(const rondo_dataset *dataset, int64_t columns, bool by_name,
                                   const int32_t *map)
{
    const rondo_dataset_info *info = &dataset->info;
    if (!by_name && info->classes != columns)
        return REFUSE("%s has %" PRId64 " targets a sample, but the model gives %" PRId64,
                      info->path, info->classes, columns);
    for (int64_t k = 0; by_name && k < info->classes; k++) {
        if (map[k] < 0 && info->class_counts[k] > 0)
            return REFUSE("%s has the target \"%s\", which the model does not give; leave it out",
                          info->path, info->class_names[k]);
    }
    return RONDO_OK;
}
