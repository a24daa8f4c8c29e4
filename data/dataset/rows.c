/* The targets of a task that has a row of floats for each sample. */
#include "data/dataset/state.h"

#include "util/numeric.h"

#include <inttypes.h>
#include <math.h>

const float *dataset_row(const rondo_dataset *dataset, int64_t sample)
{
    if (dataset->targets && !dataset->images)
        sample %= SYNTHETIC_ROWS;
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
    const int64_t samples =
        dataset->store || dataset->images ? info->samples : min64(SYNTHETIC_ROWS, info->samples);
    for (int64_t sample = 0; sample < samples; sample++) {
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

rondo_status dataset_check_field_columns(const rondo_dataset *dataset, int64_t columns,
                                         bool by_name, const int32_t *map)
{
    const rondo_dataset_info *info = &dataset->info;
    if (info->classes != columns)
        return REFUSE("%s has %" PRId64 " targets a pixel, but the model gives %" PRId64,
                      info->path, info->classes, columns);
    for (int64_t k = 0; by_name && k < columns; k++) {
        if (map[k] >= 0 && map[k] != k)
            return REFUSE("%s has \"%s\" as target %" PRId64
                          ", but the model gives it as %d; name the "
                          "targets in the order of training",
                          info->path, info->class_names[k], k, (int)map[k]);
    }
    return RONDO_OK;
}
