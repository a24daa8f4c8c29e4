/* The metrics, and the totals over a data set that they derive from. */
#ifndef CORE_METRICS_H
#define CORE_METRICS_H

#include <rondo/model.h>

/* Only doubles, whose sums are exact, so that ranks add them up as one array in any order. */
struct totals {
    double samples, loss, in_top5;
    struct class_totals {
        double labelled, predicted, correct;
    } classes[];
};

struct metric {
    rondo_metric about; /* all but the value */
    double (*value)(const struct totals *totals, int64_t classes);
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

/* `names` ends with NULL. */
struct scores scores_from_totals(const char *const *names, const struct totals *totals,
                                 int64_t classes);

/* Its value is NaN if the scores have no such metric. */
rondo_metric scores_find(const struct scores *scores, const char *name);

#endif
