/* What a model is trained to do: its targets, its losses, its metrics, and what "best" means. */
#ifndef ENGINE_MODEL_TASK_H
#define ENGINE_MODEL_TASK_H

#include "core/metrics.h"
#include "layers/cross_entropy/cross_entropy.h"
#include "layers/masked_loss/masked_loss.h"

#include <rondo/train.h>

/* What a run's options make of the loss. Only training sees smoothed, mixed or weighted targets. */
struct training_loss {
    union {
        struct cross_entropy_config cross_entropy;
        enum elementwise_loss elementwise;
    } config;             /* of the layer */
    int64_t target_bytes; /* of one sample */
    bool weighted;        /* the task's write_target replaces the loader's labels */
};

struct task {
    const char *const *losses;  /* names, from the default to NULL */
    const char *const *metrics; /* names in core/metrics.c, from "loss" to NULL */
    const char *best;           /* the metric that chooses a run's best weights */

    const struct layer_type *layer; /* reads outputs and targets, and adds to ACCUMULATOR_LOSS */
    struct shape (*target_shape)(const rondo_model_info *model); /* of one sample */
    /* Refuses the options that the task cannot honour. */
    rondo_status (*for_training)(const rondo_model *model, const rondo_dataset *data,
                                 const rondo_train_options *options, struct training_loss *loss);
    /* Writes a sample's target for the layer, with its weights times `scale`. Returns what the
     * sample adds to the denominator of its batch's mean loss. */
    double (*write_target)(const rondo_model *model, const rondo_dataset *data, int64_t sample,
                           double scale, void *target);

    /* In an evaluation, a sample's truth is a row of floats, with NaN for what is unknown. */
    void (*read_truth)(const rondo_model *model, const rondo_dataset *data, int64_t sample,
                       float *truth);
    /* Adds a sample to the totals, all but `samples` and `loss`, and returns its summed loss. */
    double (*add_to_totals)(const rondo_model *model, const float *outputs, const float *truth,
                            struct totals *totals);
    /* Some metrics need every sample's scores: so many a sample, which `score` gives. */
    int64_t (*score_columns)(const rondo_model_info *model);
    void (*score)(const rondo_model_info *model, const float *outputs, float *scores);
};

extern const struct task classification_task, multi_label_task, regression_task;

/* NULL for one that this version lacks. */
const struct task *task_find(rondo_task task);

/* The task's own copy of a loss's name, or NULL if it has no such loss. */
const char *task_find_loss(const struct task *task, const char *name);

/* Turns a sample's outputs into the targets' units, if those were standardised. */
void outputs_to_units(const rondo_model_info *model, const float *outputs, float *values);

/* The logarithm of softmax's denominator; NaN if a logit is not finite. */
double logits_log_sum(const float *logits, int64_t classes);

/* Whether class `a` ranks before class `b`. A tie goes to the lower index. */
static inline bool logits_prefer(const float *logits, int64_t a, int64_t b)
{
    return logits[a] > logits[b] || (logits[a] == logits[b] && a < b);
}

int32_t logits_top_class(const float *logits, int64_t classes);

#endif
