/* What a run folder's files say, in memory that does not grow with the run. */
#ifndef REPORT_HISTORY_H
#define REPORT_HISTORY_H

#include "core/metrics.h"
#include "report/split.h"

#include <sys/types.h>

enum { CURVE_BINS = 400 };
enum { EVALUATION_FORMAT = 1 }; /* of evaluation.json; see docs/reference/formats.md */

struct bin {
    double steps, values; /* sums */
    double low, high;
    int64_t count;
};

/* Records in bins of equal count, which is doubled whenever the bins run out. */
struct curve {
    struct bin bins[CURVE_BINS];
    int used, doublings;
    double last, low, high;
};

enum measure {
    MEASURE_LOSS,
    MEASURE_LR,
    MEASURE_SPEED,
    MEASURE_METRICS,                                  /* one for each of core/metrics.c, */
    MEASURE_AVERAGED = MEASURE_METRICS + MAX_METRICS, /* and the same of the moving average */
    MEASURE_COUNT = MEASURE_AVERAGED + MAX_METRICS
};

/* Starts zeroed. */
struct history {
    json_t *status, *config, *evaluation; /* NULL if missing or damaged */
    struct curve curves[MEASURE_COUNT];
    double step, epoch;            /* of the latest record of a step */
    double ranks;                  /* in that record */
    double best_epoch, best_score; /* of best.safetensors; epoch 0 if no record says */
    int best_metric;               /* its row in core/metrics.c */
    double split[SPLIT_PARTS];     /* seconds, summed over `split_steps` steps */
    double slowness;               /* seconds an image, summed over `timed_steps` steps */
    double split_steps, timed_steps;
    int64_t damaged_lines;
    off_t offset; /* in metrics.jsonl, of the first line not yet read */
};

/* Reads what has been added to the folder since the last call. A last line that is still being
 * written is left for the next. */
rondo_status history_update(struct history *history, const char *folder);

void history_free(struct history *history);

/* Images a second over the whole run; NaN if no record says. */
double history_speed(const struct history *history);

#endif
