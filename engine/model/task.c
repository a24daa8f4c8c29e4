/* Classification: one int32 label a sample, and one logit a class. */
#include "engine/model/task.h"

#include "data/dataset/dataset.h"
#include "data/loader/mixup.h"

#include <math.h>

double logits_log_sum(const float *logits, int64_t classes)
{
    float largest = logits[0];
    for (int64_t k = 0; k < classes; k++) {
        if (!isfinite(logits[k]))
            return NAN;
        largest = logits[k] > largest ? logits[k] : largest;
    }
    double sum = 0;
    for (int64_t k = 0; k < classes; k++)
        sum += exp((double)logits[k] - largest);
    return largest + log(sum);
}

int32_t logits_top_class(const float *logits, int64_t classes)
{
    int32_t best = 0;
    for (int32_t k = 1; k < classes; k++)
        best = logits_prefer(logits, k, best) ? k : best;
    return best;
}

static struct training_loss cross_entropy_for_training(const rondo_train_options *options)
{
    const bool mixed = options->augment & AUGMENT_MIXING;
    return (struct training_loss){.config.cross_entropy = {(float)options->label_smoothing, mixed},
                                  .target_bytes =
                                      mixed ? sizeof(struct mixed_label) : sizeof(int32_t)};
}

static double cross_entropy_value(const float *logits, int64_t classes, const void *label)
{
    return logits_log_sum(logits, classes) - logits[*(const int32_t *)label];
}

static const struct loss cross_entropy = {&cross_entropy_layer, cross_entropy_for_training,
                                          cross_entropy_value};

static struct shape label_shape(const rondo_model_info *model)
{
    return (struct shape){DTYPE_I32, 1, 1, 1, 1, 1};
}

static rondo_status accept_labels(const rondo_model_info *model, rondo_dataset *data)
{
    return dataset_match_classes(data, model->classes, model->class_names);
}

static void read_label(const rondo_dataset *data, int64_t sample, void *label)
{
    *(int32_t *)label = dataset_label(data, sample);
}

static void count_prediction(const float *logits, int64_t classes, const void *target,
                             struct totals *totals)
{
    const int32_t label = *(const int32_t *)target;
    int64_t place = 0;
    for (int64_t k = 0; k < classes; k++)
        place += logits_prefer(logits, k, label);
    totals->in_top5 += place < 5;
    totals->classes[label].labelled++;
    totals->classes[label].correct += place == 0;
    totals->classes[logits_top_class(logits, classes)].predicted++;
}

const struct task classification_task = {
    .target_shape = label_shape,
    .accept_targets = accept_labels,
    .read_target = read_label,
    .loss = &cross_entropy,
    .add_to_totals = count_prediction,
    .metrics = (const char *const[]){"loss", "top1", "top5", "f1", NULL},
    .best = "top1",
};
