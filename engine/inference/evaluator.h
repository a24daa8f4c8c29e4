/* Scoring a model on a labelled data set. The scores' sums are exact, so they have the same bits on
 * any number of ranks if the outputs have. */
#ifndef ENGINE_INFERENCE_EVALUATOR_H
#define ENGINE_INFERENCE_EVALUATOR_H

#include "engine/inference/tiles.h"

struct evaluator {
    rondo_model *model;
    struct scan scan;
    struct tiler tiler; /* open for a dense task */
    struct tally tally;
    void *targets; /* of one sample, unless they are dense */

    int64_t columns; /* of log odds that are kept for each sample */
    float *scores;   /* [scan_room][columns], of this rank's samples */
    float *truths;   /* [samples][columns] */
    struct scored *scratch;

    /* If the caller sets it, is shown each of this rank's samples or tiles, with its targets. */
    rondo_status (*observe)(void *user, const struct scanned *sample, double loss);
    void *user;
};

/* Collective. `batch` is as for rondo_evaluate. Close it also after a failure. */
rondo_status evaluator_open(rondo_model *model, rondo_dataset *data, int64_t batch,
                            struct evaluator *evaluator);

/* Collective. No training step may be under way. The model keeps all the metrics, and the tally the
 * totals of all ranks. */
rondo_status evaluator_run(struct evaluator *evaluator, rondo_scores *scores);

void evaluator_close(struct evaluator *evaluator);

#endif
