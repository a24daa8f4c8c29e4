/* Scoring a model on a labelled data set. The scores have the same bits on any number of ranks. */
#ifndef ENGINE_INFERENCE_EVALUATOR_H
#define ENGINE_INFERENCE_EVALUATOR_H

#include "engine/inference/scan.h"

struct evaluator {
    rondo_model *model;
    struct scan scan;
    int64_t columns; /* of scores that are kept for each sample */
    float *scores;   /* [scan_room][columns], of this rank's samples */
    float *truths;   /* [samples][columns], or one sample's if there are no columns */
    struct scored *scratch;
    struct totals *totals;
    /* If the caller sets it, is shown the outputs of this rank's samples, counted from 0. */
    void (*observe)(void *user, int64_t index, const float *outputs, int64_t count);
    void *user;
};

/* Collective. `batch` is as for rondo_evaluate. Close it also after a failure. */
rondo_status evaluator_open(rondo_model *model, rondo_dataset *data, int64_t batch,
                            struct evaluator *evaluator);

/* Collective. No training step may be under way. The model keeps all the metrics. */
rondo_status evaluator_run(struct evaluator *evaluator, rondo_scores *scores);

void evaluator_close(struct evaluator *evaluator);

#endif
