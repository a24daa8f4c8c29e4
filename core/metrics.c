#include "core/metrics.h"

#include "util/numeric.h"

#include <math.h>
#include <string.h>

static double mean_loss(const struct totals *totals, int64_t classes)
{
    return totals->loss / totals->samples;
}

static double top1(const struct totals *totals, int64_t classes)
{
    double correct = 0;
    for (int64_t k = 0; k < classes; k++)
        correct += totals->classes[k].correct;
    return correct / totals->samples;
}

static double top5(const struct totals *totals, int64_t classes)
{
    return totals->in_top5 / totals->samples;
}

/* As scikit-learn's, it leaves out a class that is in neither the labels nor the predictions. */
static double macro_f1(const struct totals *totals, int64_t classes)
{
    double sum = 0, present = 0;
    for (const struct class_totals *c = totals->classes; c < totals->classes + classes; c++) {
        sum += c->correct > 0 ? 2 * c->correct / (c->labelled + c->predicted) : 0;
        present += c->labelled + c->predicted > 0;
    }
    return sum / present;
}

const struct metric metrics[] = {
    [METRIC_LOSS] = {{"loss", "loss", .higher_is_better = false}, mean_loss},
    {{"top1", "top-1", .is_fraction = true, .higher_is_better = true}, top1},
    {{"top5", "top-5", .is_fraction = true, .higher_is_better = true}, top5},
    {{"f1", "F1", .is_fraction = true, .higher_is_better = true}, macro_f1},
};
const int metric_count = COUNT_OF(metrics);
_Static_assert(COUNT_OF(metrics) <= MAX_METRICS, "raise MAX_METRICS");

struct scores scores_from_totals(const char *const *names, const struct totals *totals,
                                 int64_t classes)
{
    struct scores scores = {.samples = (int64_t)totals->samples};
    for (; *names; names++) {
        for (const struct metric *row = metrics; row < metrics + metric_count; row++) {
            if (strcmp(row->about.name, *names) != 0)
                continue;
            scores.items[scores.count] = row->about;
            scores.items[scores.count++].value = row->value(totals, classes);
        }
    }
    return scores;
}

rondo_metric scores_find(const struct scores *scores, const char *name)
{
    for (int i = 0; i < scores->count; i++) {
        if (strcmp(scores->items[i].name, name) == 0)
            return scores->items[i];
    }
    return (rondo_metric){.name = name, .label = name, .value = NAN};
}
