/* Scoring a model on every sample of a data set, exactly once, across the ranks. */
#ifndef ENGINE_EVALUATOR_H
#define ENGINE_EVALUATOR_H

#include "engine/feeder.h"
#include "engine/model.h"

/* The data is cut into batches whatever the number of ranks, and each rank takes whole batches. So
 * nothing is padded, and the scores have the same bits on any number of ranks. */
struct evaluator {
    rondo_model *model;
    struct program program;
    struct feeder feeder;
    int64_t samples, batch;
    int64_t first, end, next; /* this rank's batches, and the next to read */
    float *tallies;           /* [end - first][TALLY_COUNT], in staging memory */
};

/* Collective. `batch` is as for rondo_evaluate. Close it also after a failure. */
rondo_status evaluator_open(rondo_model *model, rondo_dataset *data, int64_t batch,
                            struct evaluator *evaluator);

/* Collective. No training step may be under way. */
rondo_status evaluator_run(struct evaluator *evaluator, rondo_scores *scores);

void evaluator_close(struct evaluator *evaluator);

#endif
