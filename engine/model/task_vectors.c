/* Regression and multi-label classification: a row of floats a sample, one output a column, and an
 * element-wise loss that is averaged over the values that are known. */
#include "data/dataset/dataset.h"
#include "data/loader/mixup.h"
#include "engine/model/model.h"

#include <math.h>
#include <string.h>

void outputs_to_units(const rondo_model_info *model, const float *outputs, float *values)
{
    for (int64_t k = 0; k < model->classes; k++)
        values[k] = model->target_mean
                        ? fmaf(outputs[k], model->target_std[k], model->target_mean[k])
                        : outputs[k];
}

static double standardised(const rondo_model_info *model, int64_t column, double value)
{
    return model->target_mean ? (value - model->target_mean[column]) / model->target_std[column]
                              : value;
}

static enum elementwise_loss loss_row(const rondo_model_info *model)
{
    int row = 0;
    while (row < LOSS_COUNT && strcmp(elementwise_loss_layers[row].name, model->loss) != 0)
        row++;
    return row;
}

static struct shape row_shape(const rondo_model_info *model)
{
    return (struct shape){DTYPE_F32, 1, 1, 1, 1, 2 * model->classes};
}

static rondo_status for_training(const rondo_model *model, const rondo_dataset *data,
                                 const rondo_train_options *options, struct training_loss *loss)
{
    if (options->augment & AUGMENT_MIXING || options->label_smoothing > 0)
        return REFUSE("%s only for --task classify, and this is %s; leave that out",
                      options->label_smoothing > 0 ? "--label-smoothing is"
                                                   : "mixup and cutmix are",
                      rondo_task_name(model->info.task));
    *loss = (struct training_loss){.config.elementwise = loss_row(&model->info),
                                   .target_bytes = model_target_bytes(model),
                                   .weighted = true};
    return RONDO_OK;
}

static void read_row(const rondo_model *model, const rondo_dataset *data, int64_t sample,
                     float *truth)
{
    dataset_targets(data, sample, model->info.classes, truth);
}

/* The row is read into the first half of the memory, and spread out from its end. A target is 0 or
 * 1 wherever there are class weights, so weighting its term is PyTorch's pos_weight. */
static double write_row(const rondo_model *model, const rondo_dataset *data, int64_t sample,
                        double scale, void *target)
{
    read_row(model, data, sample, target);
    double known = 0;
    for (int64_t k = model->info.classes - 1; k >= 0; k--) {
        const float value = ((const float *)target)[k];
        const double weight = model->class_weights && value == 1 ? model->class_weights[k] : 1;
        ((struct weighted_target *)target)[k] =
            isnan(value) ? (struct weighted_target){0, 0}
                         : (struct weighted_target){(float)standardised(&model->info, k, value),
                                                    (float)(weight * scale)};
        known += !isnan(value);
    }
    return known;
}

static double add_row(const rondo_model *model, const float *outputs, const float *truth,
                      struct totals *totals)
{
    const enum elementwise_loss row = loss_row(&model->info);
    double sum = 0;
    for (int64_t k = 0; k < model->info.classes; k++) {
        if (isnan(truth[k]))
            continue;
        const double target = standardised(&model->info, k, truth[k]);
        sum += loss_in_double(row, LOSS_VALUE, outputs[k], target, outputs[k] - target);
        totals->terms++;
    }
    return sum;
}

static int64_t all_columns(const rondo_model_info *model)
{
    return model->classes;
}

#define VECTOR_TASK                                                                       \
    .layer = &masked_loss_layer, .target_shape = row_shape, .for_training = for_training, \
    .write_target = write_row, .read_truth = read_row, .add_to_totals = add_row,          \
    .score_columns = all_columns, .score = outputs_to_units

/* A loss here is the name of a row in layers/elementwise_loss/elementwise_loss.h. */
const struct task regression_task = {
    .losses = (const char *const[]){"mse", "mae", "huber", NULL},
    .metrics = (const char *const[]){"loss", "mae", "rmse", "r2", NULL},
    .best = "rmse",
    VECTOR_TASK,
};

const struct task multi_label_task = {
    .losses = (const char *const[]){"bce", NULL},
    .metrics = (const char *const[]){"loss", "map", "auc", "f1", NULL},
    .best = "map",
    VECTOR_TASK,
};
