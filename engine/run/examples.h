/* What a person would look at after an evaluation, gathered as it goes, for evaluation.json and so
 * the report. Its size has a bound, whatever the data's. */
#ifndef ENGINE_RUN_EXAMPLES_H
#define ENGINE_RUN_EXAMPLES_H

#include "engine/inference/evaluator.h"
#include "engine/run/previews.h"

enum { MOST_MISTAKES = 12, SCATTER_POINTS = 400, SCATTER_COLUMNS = 4 };

struct mistake {
    double loss; /* 0: there is none */
    int64_t sample;
    int64_t column;  /* the predicted class, or the column that is furthest off */
    float truth;     /* the label, or that column's target */
    float predicted; /* the column's probability or value */
};

struct examples {
    struct input_reader reader;
    struct mistake worst[MOST_MISTAKES]; /* the worst first */
    /* A regression's target and prediction, of evenly spaced samples; 0 for other ranks' samples.
     */
    double points[SCATTER_COLUMNS][SCATTER_POINTS][2];
    struct previews previews;
};

/* Close it also after a failure. */
rondo_status examples_open(const rondo_model *model, rondo_dataset *data,
                           struct examples *examples);
void examples_close(struct examples *examples);

/* Collective. evaluator_run, after which rank 0 has the examples of all ranks. */
rondo_status examples_evaluate(struct examples *examples, struct evaluator *evaluator,
                               rondo_scores *scores);

/* On rank 0. Replaces the file `path`. */
rondo_status examples_write(struct examples *examples, const struct totals *totals,
                            const rondo_progress *progress, const char *path);

#endif
