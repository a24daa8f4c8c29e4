/* What a model is trained to do: its targets, its losses, its metrics, and what "best" means. */
#ifndef ENGINE_MODEL_TASK_H
#define ENGINE_MODEL_TASK_H

#include "core/metrics.h"
#include "layers/cross_entropy/cross_entropy.h"
#include "layers/masked_loss/masked_loss.h"
#include "layers/segmentation_loss/segmentation_loss.h"

#include <rondo/train.h>

/* What a run's options make of the loss. Only training sees smoothed, mixed or weighted targets. */
struct training_loss {
    union {
        struct cross_entropy_config cross_entropy;
        struct masked_loss_config masked;
        struct segmentation_loss_config segmentation;
    } config;             /* of the layer */
    int64_t target_bytes; /* of one sample */
    int64_t terms;        /* that each sample adds to the denominator; 0: each step must count */
};

/* What an evaluation adds its samples to. */
struct tally {
    struct totals totals;
    struct exact_sum (*dice)[DICE_SUMS]; /* [classes], of the tiles of one sample so far; or NULL */
    double *scratch;                     /* [classes][1 + DICE_SUMS] */
};

/* A sample's targets have the task's target_shape. They are int32 classes or LABEL_IGNORED, or else
 * floats in the user's units or NaN. */
struct task {
    const char *const *losses;  /* names, from the default to NULL */
    const char *const *metrics; /* names in core/metrics.c, from "loss" to NULL */
    const char *best;           /* the metric that chooses a run's best weights */

    const struct layer_type *layer; /* reads outputs and targets, and adds to ACCUMULATOR_LOSS */
    struct shape (*target_shape)(const rondo_model_info *model);
    /* Refuses the options that the task cannot honour. */
    rondo_status (*for_training)(const rondo_model *model, const rondo_dataset *data,
                                 const rondo_train_options *options, struct training_loss *loss);
    /* Adds a sample's known targets to `counts`, [classes], and weighs such counts. */
    void (*count_known)(const rondo_model_info *model, const void *targets, int64_t *counts);
    double (*denominator)(const rondo_model *model, const double *counts);

    /* Adds a sample or a tile to the tally, all but the loss over its terms, which it returns. */
    double (*add_to_tally)(const rondo_model_info *model, const float *outputs, const void *targets,
                           const struct tally *tally);
};

extern const struct task classification_task, segmentation_task;        /* task_labels.c */
extern const struct task multi_label_task, regression_task, field_task; /* task_values.c */

/* NULL for one that this version lacks. */
const struct task *task_find(rondo_task task);

/* The task's own copy of a loss's name, or NULL if it has no such loss. */
const char *task_find_loss(const struct task *task, const char *name);

/* Of a sample in a task that is not dense, whose targets every rank holds. */
void task_read_targets(const rondo_model_info *model, const rondo_dataset *data, int64_t sample,
                       void *targets);

/* Some metrics rank the samples, by so many log odds of each. */
int64_t task_ranked_columns(const rondo_model_info *model);

/* What a segmentation's loss is made of, without smoothing. */
struct segmentation_loss_config segmentation_loss_of(const rondo_model_info *model);

/* Adds the Dice loss of the sample whose tiles the tally holds, and forgets those. */
void tally_finish_dice(const struct tally *tally);

/* Turn an output, or those of so many pixels, into the targets' units, if those were standardised.
 */
float output_in_units(const rondo_model_info *model, int64_t column, float output);
void outputs_to_units(const rondo_model_info *model, const float *outputs, int64_t pixels,
                      float *values);

/* The logarithm of softmax's denominator; NaN if a logit is not finite. */
double logits_log_sum(const float *logits, int64_t classes);

/* Whether class `a` ranks before class `b`. A tie goes to the lower index. */
static inline bool logits_prefer(const float *logits, int64_t a, int64_t b)
{
    return logits[a] > logits[b] || (logits[a] == logits[b] && a < b);
}

int32_t logits_top_class(const float *logits, int64_t classes);

#endif
