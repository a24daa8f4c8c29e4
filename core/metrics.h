/* The metrics, and the totals over a data set that they derive from. */
#ifndef CORE_METRICS_H
#define CORE_METRICS_H

#include <rondo/model.h>

/* Only doubles, whose sums are exact, so that ranks add them up as one array in any order. */
struct totals {
    double samples, loss, in_top5;
    double terms; /* of the loss: the labels or values that are known */
    struct class_totals {
        double labelled, predicted, correct;
    } classes[];
};

struct scored {
    float score, truth;
};

/* All that an evaluation found, on every rank. */
struct outcomes {
    const struct totals *totals;
    int64_t classes;        /* of the totals; 0 unless a sample has one class */
    int64_t rows, columns;  /* of `scores` and `truths`; there may be no columns */
    const float *scores;    /* log odds, or a regression's values */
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
