/* Classification: one int32 label a sample, and one logit a class. */
#include "data/dataset/dataset.h"
#include "data/loader/mixup.h"
#include "engine/model/model.h"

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

static struct shape label_shape(const rondo_model_info *model)
{
    return (struct shape){DTYPE_I32, 1, 1, 1, 1, 1};
}

static rondo_status for_training(const rondo_model *model, const rondo_dataset *data,
                                 const rondo_train_options *options, struct training_loss *loss)
{
    const bool mixed = options->augment & AUGMENT_MIXING;
    const bool weighted = model->class_weights || rondo_dataset_describe(data)->missing > 0;
    if (mixed && weighted)
        return REFUSE("mixup and cutmix do not combine with --class-weights or ignored labels; "
                      "drop one of the two");
    if (model->class_weights && options->label_smoothing > 0)
        return REFUSE(
            "--label-smoothing does not combine with --class-weights; drop one of the two");
    *loss = (struct training_loss){
        .config.cross_entropy = {(float)options->label_smoothing, mixed, weighted},
        .target_bytes = mixed      ? sizeof(struct mixed_label)
                        : weighted ? sizeof(struct weighted_label)
                                   : sizeof(int32_t),
        .weighted = weighted};
    return RONDO_OK;
}

static double write_label(const rondo_model *model, const rondo_dataset *data, int64_t sample,
                          double scale, void *target)
{
    const int32_t label = dataset_label(data, sample);
    const bool ignored = label == LABEL_IGNORED;
    const double weight = ignored ? 0 : model->class_weights ? model->class_weights[label] : 1;
    *(struct weighted_label *)target =
        (struct weighted_label){ignored ? 0 : label, (float)(weight * scale)};
    return weight;
}

/* A float holds any class's number exactly. */
static void read_label(const rondo_model *model, const rondo_dataset *data, int64_t sample,
                       float *truth)
{
    const int32_t label = dataset_label(data, sample);
    *truth = label == LABEL_IGNORED ? NAN : (float)label;
}

static double count_prediction(const rondo_model *model, const float *logits, const float *truth,
                               struct totals *totals)
{
    if (isnan(*truth))
        return 0;
    const int64_t classes = model->info.classes, label = (int64_t)*truth;
    int64_t place = 0;
    for (int64_t k = 0; k < classes; k++)
        place += logits_prefer(logits, k, label);
    totals->terms++;
    totals->in_top5 += place < 5;
    totals->classes[label].labelled++;
    totals->classes[label].correct += place == 0;
    totals->classes[logits_top_class(logits, classes)].predicted++;
    return logits_log_sum(logits, classes) - logits[label];
}

/* Two classes have an ROC curve, over the log odds of the second. */
static int64_t score_columns(const rondo_model_info *model)
{
    return model->classes == 2;
}

static void log_odds(const rondo_model_info *model, const float *logits, float *score)
{
    *score = logits[1] - logits[0];
}

const struct task classification_task = {
    .losses = (const char *const[]){"cross-entropy", NULL},
    .metrics = (const char *const[]){"loss", "top1", "top5", "f1", "auc", NULL},
    .best = "top1",
    .layer = &cross_entropy_layer,
    .target_shape = label_shape,
    .for_training = for_training,
    .write_target = write_label,
    .read_truth = read_label,
    .add_to_totals = count_prediction,
    .score_columns = score_columns,
    .score = log_odds,
};
