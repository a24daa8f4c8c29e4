/* Multi-label classification, regression and fields: a float target for each output, and an
 * element-wise loss that is averaged over the targets that are known. */
#include "data/dataset/dataset.h"
#include "engine/model/model.h"

#include <math.h>
#include <string.h>

float output_in_units(const rondo_model_info *model, int64_t column, float output)
{
    return model->target_mean
               ? (float)((double)output * model->target_std[column] + model->target_mean[column])
               : output;
}

void outputs_to_units(const rondo_model_info *model, const float *outputs, int64_t pixels,
                      float *values)
{
    for (int64_t i = 0; i < pixels * model->classes; i += model->classes) {
        for (int64_t k = 0; k < model->classes; k++)
            values[i + k] = output_in_units(model, k, outputs[i + k]);
    }
}

static enum elementwise_loss loss_row(const rondo_model_info *model)
{
    int row = 0;
    while (row < LOSS_COUNT && strcmp(elementwise_loss_layers[row].name, model->loss) != 0)
        row++;
    return row;
}

static struct shape value_shape(const rondo_model_info *model)
{
    return model_target_extents(model, DTYPE_F32, model->classes);
}

static rondo_status for_training(const rondo_model *model, const rondo_dataset *data,
                                 const rondo_train_options *options, struct training_loss *loss)
{
    const rondo_model_info *info = &model->info;
    const rondo_dataset_info *own = rondo_dataset_describe(data);
    if (options->label_smoothing > 0 && model_regresses(info))
        return REFUSE("--label-smoothing is for classes, and --task %s has none; leave it out",
                      rondo_task_name(info->task));
    const bool varies = own->classes != info->classes ||
                        (model_is_dense(info) ? dataset_may_miss_targets(data, options->augment)
                                              : own->missing > 0);
    *loss =
        (struct training_loss){.config.masked = {loss_row(info), (float)options->label_smoothing},
                               .target_bytes = model_target_bytes(model),
                               .terms = varies ? 0 : info->outputs};
    return RONDO_OK;
}

/* The columns weigh alike, so the first count serves them all. */
static void count_values(const rondo_model_info *model, const void *targets, int64_t *counts)
{
    int64_t known = 0;
#pragma omp simd reduction(+ : known)
    for (int64_t i = 0; i < model->outputs; i++)
        known += !isnan(((const float *)targets)[i]);
    counts[0] += known;
}

static double known_values(const rondo_model *model, const double *counts)
{
    return counts[0];
}

static double add_labels(const rondo_model_info *model, const float *logits, const void *targets,
                         const struct tally *tally)
{
    double loss = 0;
    for (int64_t k = 0; k < model->classes; k++) {
        const double x = logits[k], truth = ((const float *)targets)[k];
        struct class_totals *own = &tally->totals.classes[k];
        if (isnan(truth))
            continue;
        loss += loss_in_double(loss_row(model), LOSS_VALUE, x, truth, x - truth);
        tally->totals.overall->terms++;
        own->known++;
        own->labelled += truth;
        own->predicted += x > 0;
        own->correct += x > 0 ? truth : 0;
    }
    return loss;
}

/* Squares are taken about the first known target, so that those of a constant column are exact. */
static double add_column(const rondo_model_info *model, enum elementwise_loss row, int64_t column,
                         const float *outputs, const float *targets, struct column_totals *totals)
{
    const double mean = model->target_mean[column], std = model->target_std[column];
    double known = 0, first = 0, sum = 0, squares = 0, absolute = 0, squared = 0, loss = 0;
    for (int64_t i = column; i < model->outputs; i += model->classes) {
        if (isnan(targets[i]))
            continue;
        first = known++ == 0 ? targets[i] : first;
        const double target = (targets[i] - mean) / std, gap = targets[i] - first;
        const double error = (double)output_in_units(model, column, outputs[i]) - targets[i];
        sum += gap;
        squares += gap * gap;
        absolute += fabs(error);
        squared += error * error;
        loss += loss_in_double(row, LOSS_VALUE, outputs[i], target, outputs[i] - target);
    }
    const double offset = first - mean;
    totals->known += known;
    exact_add(&totals->truth, sum + known * offset);
    exact_add(&totals->squared_truth, squares + offset * (2 * sum + known * offset));
    exact_add(&totals->absolute_error, absolute);
    exact_add(&totals->squared_error, squared);
    return loss;
}

static double add_values(const rondo_model_info *model, const float *outputs, const void *targets,
                         const struct tally *tally)
{
    const enum elementwise_loss row = loss_row(model);
    double loss = 0;
    for (int64_t k = 0; k < model->classes; k++) {
        struct column_totals *own = &tally->totals.columns[k];
        const double before = own->known;
        loss += add_column(model, row, k, outputs, targets, own);
        tally->totals.overall->terms += own->known - before;
    }
    return loss;
}

#define VALUE_TASK                                                                          \
    .layer = &masked_loss_layer, .target_shape = value_shape, .for_training = for_training, \
    .count_known = count_values, .denominator = known_values

/* A loss here is the name of a row in layers/elementwise_loss/elementwise_loss.h. */
static const char *const regression_losses[] = {"mse", "mae", "huber", NULL};
static const char *const regression_metrics[] = {"loss", "mae", "rmse", "r2", NULL};

const struct task regression_task = {regression_losses, regression_metrics, .best = "rmse",
                                     VALUE_TASK, .add_to_tally = add_values};

const struct task field_task = {regression_losses, regression_metrics, .best = "rmse", VALUE_TASK,
                                .add_to_tally = add_values};

const struct task multi_label_task = {
    .losses = (const char *const[]){"bce", NULL},
    .metrics = (const char *const[]){"loss", "map", "auc", "f1", NULL},
    .best = "map",
    VALUE_TASK,
    .add_to_tally = add_labels,
};
