/* What a model is trained to do: its targets, its loss, its metrics, and what "best" means. */
#ifndef ENGINE_MODEL_TASK_H
#define ENGINE_MODEL_TASK_H

#include "core/metrics.h"
#include "layers/cross_entropy/cross_entropy.h"

#include <rondo/train.h>

/* What a run's options make of the loss. Only training sees smoothed or mixed targets. */
struct training_loss {
    union {
        struct cross_entropy_config cross_entropy;
    } config;             /* of the layer */
    int64_t target_bytes; /* of one sample */
};

struct loss {
    const struct layer_type *layer; /* reads outputs and targets, and adds to ACCUMULATOR_LOSS */
    struct training_loss (*for_training)(const rondo_train_options *options);
    /* Of one sample in an evaluation; not finite if an output is not. */
    double (*value)(const float *outputs, int64_t count, const void *target);
};

struct task {
    struct shape (*target_shape)(const rondo_model_info *model); /* of one sample */
    /* Collective. Checks that the data's targets suit the model, and makes them the model's. */
    rondo_status (*accept_targets)(const rondo_model_info *model, rondo_dataset *data);
    void (*read_target)(const rondo_dataset *data, int64_t sample, void *target);
    const struct loss *loss;
    /* Adds one sample to the totals, apart from their `samples` and `loss`. */
    void (*add_to_totals)(const float *outputs, int64_t count, const void *target,
                          struct totals *totals);
    const char *const *metrics; /* names in core/metrics.c, from "loss" to NULL */
    const char *best;           /* the metric that chooses a run's best weights */
};

extern const struct task classification_task;

/* The logarithm of softmax's denominator; NaN if a logit is not finite. */
double logits_log_sum(const float *logits, int64_t classes);

/* Whether class `a` ranks before class `b`. A tie goes to the lower index. */
static inline bool logits_prefer(const float *logits, int64_t a, int64_t b)
{
    return logits[a] > logits[b] || (logits[a] == logits[b] && a < b);
}

int32_t logits_top_class(const float *logits, int64_t classes);

#endif
