/* Classification and segmentation: one int32 label and a logit for each class, of a sample or of
 * each of its pixels. */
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
    return model_target_extents(model, DTYPE_I32, 1);
}

static void count_labels(const rondo_model_info *model, const void *targets, int64_t *counts)
{
    const int32_t *labels = targets;
    for (int64_t i = 0, pixels = model->outputs / model->classes; i < pixels; i++) {
        if (labels[i] >= 0)
            counts[labels[i]]++;
    }
}

static double sum_of_weights(const rondo_model *model, const double *counts)
{
    double sum = 0;
    for (int64_t k = 0; k < model->info.classes; k++)
        sum += counts[k] * (model->class_weights ? model->class_weights[k] : 1);
    return sum;
}

static void count_prediction(const struct totals *totals, int32_t label, int32_t predicted)
{
    totals->overall->terms++;
    totals->classes[label].labelled++;
    totals->classes[label].correct += predicted == label;
    totals->classes[predicted].predicted++;
    if (totals->confusion)
        totals->confusion[label * totals->class_count + predicted]++;
}

static rondo_status classify_for_training(const rondo_model *model, const rondo_dataset *data,
                                          const rondo_train_options *options,
                                          struct training_loss *loss)
{
    const bool mixed = options->augment & AUGMENT_MIXING;
    const bool weighted = model->class_weights || rondo_dataset_describe(data)->missing > 0;
    if (mixed && weighted)
        return REFUSE("mixup and cutmix do not combine with --class-weights or ignored labels; "
                      "drop one of the two");
    if (model->class_weights && options->label_smoothing > 0)
        return REFUSE("--label-smoothing does not combine with --class-weights in --task classify; "
                      "drop one of the two");
    *loss = (struct training_loss){
        .config.cross_entropy = {(float)options->label_smoothing, mixed, weighted},
        .target_bytes = mixed      ? sizeof(struct mixed_label)
                        : weighted ? sizeof(struct weighted_label)
                                   : sizeof(int32_t),
        .terms = !weighted};
    return RONDO_OK;
}

static double add_sample(const rondo_model_info *model, const float *logits, const void *targets,
                         const struct tally *tally)
{
    const int32_t label = *(const int32_t *)targets;
    if (label == LABEL_IGNORED)
        return 0;
    int64_t place = 0;
    for (int64_t k = 0; k < model->classes; k++)
        place += logits_prefer(logits, k, label);
    tally->totals.overall->in_top5 += place < 5;
    count_prediction(&tally->totals, label, logits_top_class(logits, model->classes));
    return logits_log_sum(logits, model->classes) - logits[label];
}

const struct task classification_task = {
    .losses = (const char *const[]){"cross-entropy", NULL},
    .metrics = (const char *const[]){"loss", "top1", "top5", "f1", "auc", NULL},
    .best = "top1",
    .layer = &cross_entropy_layer,
    .target_shape = label_shape,
    .for_training = classify_for_training,
    .count_known = count_labels,
    .denominator = sum_of_weights,
    .add_to_tally = add_sample,
};

struct segmentation_loss_config segmentation_loss_of(const rondo_model_info *model)
{
    return (struct segmentation_loss_config){strstr(model->loss, "cross-entropy"),
                                             strstr(model->loss, "dice"), 0};
}

static rondo_status segment_for_training(const rondo_model *model, const rondo_dataset *data,
                                         const rondo_train_options *options,
                                         struct training_loss *loss)
{
    struct segmentation_loss_config config = segmentation_loss_of(&model->info);
    config.smoothing = (float)options->label_smoothing;
    if (options->augment & RONDO_AUGMENT_MIXUP)
        return REFUSE("mixup cannot blend masks; --augment cutmix moves them with their pixels");
    if (config.smoothing > 0 && !config.cross_entropy)
        return REFUSE("--label-smoothing acts on cross-entropy, which --loss dice lacks; leave it "
                      "out, or choose --loss cross-entropy+dice");
    const bool varies = model->class_weights || dataset_may_miss_targets(data, options->augment);
    *loss = (struct training_loss){
        .config.segmentation = config,
        .target_bytes = model_target_bytes(model),
        .terms = varies && config.cross_entropy ? 0 : model_pixels(&model->info)};
    return RONDO_OK;
}

/* Returns the pixel's cross-entropy, and adds to each class's `sums` for Dice. */
static double add_pixel(int64_t classes, const float *logits, int32_t label,
                        const struct tally *tally, double (*sums)[DICE_SUMS])
{
    const int32_t top = logits_top_class(logits, classes);
    count_prediction(&tally->totals, label, top);
    double *powers = tally->scratch, total = 0;
    for (int64_t k = 0; k < classes; k++)
        total += powers[k] = k == top ? 1 : expf(logits[k] - logits[top]);
    for (int64_t k = 0; k < classes; k++)
        sums[k][DICE_PREDICTED] += powers[k] / total;
    sums[label][DICE_OVERLAP] += powers[label] / total;
    sums[label][DICE_LABELLED]++;
    return log(total) + ((double)logits[top] - logits[label]);
}

static double add_mask(const rondo_model_info *model, const float *logits, const void *targets,
                       const struct tally *tally)
{
    const int64_t classes = model->classes;
    const int32_t *labels = targets;
    double(*sums)[DICE_SUMS] = (void *)(tally->scratch + classes), loss = 0;
    memset(sums, 0, (size_t)classes * sizeof *sums);
    for (int64_t i = 0; i < model_pixels(model); i++) {
        if (labels[i] >= 0)
            loss += add_pixel(classes, logits + i * classes, labels[i], tally, sums);
    }
    for (int64_t i = 0; tally->dice && i < classes * DICE_SUMS; i++)
        exact_add(&tally->dice[i / DICE_SUMS][i % DICE_SUMS], sums[i / DICE_SUMS][i % DICE_SUMS]);
    return segmentation_loss_of(model).cross_entropy ? loss : 0;
}

void tally_finish_dice(const struct tally *tally)
{
    const int64_t classes = tally->totals.class_count;
    double loss = 0;
    for (int64_t k = 0; k < classes; k++) {
        const struct exact_sum *sums = tally->dice[k];
        loss += dice_term(exact_value(&sums[DICE_OVERLAP]), exact_value(&sums[DICE_PREDICTED]),
                          exact_value(&sums[DICE_LABELLED]), 1 / (double)classes,
                          &(struct dice_slopes){0});
    }
    exact_add(&tally->totals.overall->sample_loss, loss);
    memset(tally->dice, 0, (size_t)classes * sizeof *tally->dice);
}

const struct task segmentation_task = {
    .losses = (const char *const[]){"cross-entropy", "dice", "cross-entropy+dice", NULL},
    .metrics = (const char *const[]){"loss", "miou", "dice", "pixel_accuracy", NULL},
    .best = "miou",
    .layer = &segmentation_loss_layer,
    .target_shape = label_shape,
    .for_training = segment_for_training,
    .count_known = count_labels,
    .denominator = sum_of_weights,
    .add_to_tally = add_mask,
};
