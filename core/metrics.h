/* The metrics, and the totals over a data set that they derive from. */
#ifndef CORE_METRICS_H
#define CORE_METRICS_H

#include "core/exact_sum.h"

#include <rondo/model.h>

/* The totals hold only doubles whose sums are exact, so that ranks add them up in any order. */
struct overall_totals {
    double terms; /* of the loss: the labels or values that are known */
    double in_top5;
    struct exact_sum loss;        /* which is averaged over the terms, */
    struct exact_sum sample_loss; /* and the part that is averaged over the samples */
};

struct class_totals {
    double labelled, predicted, correct;
    double known; /* the samples that say yes or no to this label, in multi-label data */
};

/* Of a regression's or a field's known values, in the user's units. */
struct column_totals {
    double known;
    struct exact_sum truth, squared_truth; /* less a constant that is near their mean */
    struct exact_sum absolute_error, squared_error;
};

enum { MOST_CONFUSED_CLASSES = 32 };

/* One allocation of `doubles` doubles, from `overall` on. */
struct totals {
    int64_t doubles, class_count, column_count;
    struct overall_totals *overall;
    struct class_totals *classes;
    struct column_totals *columns;
    double *confusion; /* [label][predicted]; NULL for more than MOST_CONFUSED_CLASSES classes */
};

/* They start at zero. Release `overall` with free. */
rondo_status totals_create(int64_t classes, int64_t columns, struct totals *totals);

struct scored {
    float score, truth;
};

/* All that an evaluation found, on every rank. */
struct outcomes {
    const struct totals *totals;
    int64_t samples;
    int64_t rows, columns;  /* of `scores` and `truths`; there may be no columns */
    const float *scores;    /* log odds */
    const float *truths;    /* NaN where unknown */
    struct scored *scratch; /* [rows] */
};

struct metric {
    rondo_metric about;                               /* all but the value */
    double (*value)(const struct outcomes *outcomes); /* NaN where it is not defined */
};

enum { METRIC_LOSS = 0, MAX_METRICS = 16 };

/* Of all tasks. */
extern const struct metric metrics[];
extern const int metric_count;

/* One evaluation's metrics, in the order of its task. The loss is the first. */
struct scores {
    int64_t samples;
    int count;
    rondo_metric items[MAX_METRICS];
};

/* `names` ends with NULL. A metric that is not defined for these outcomes is left out. */
struct scores scores_of(const char *const *names, const struct outcomes *outcomes);

/* Its value is NaN if the scores have no such metric. */
rondo_metric scores_find(const struct scores *scores, const char *name);

#endif
