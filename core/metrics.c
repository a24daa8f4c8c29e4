#include "core/metrics.h"

#include "util/numeric.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static double mean_loss(const struct outcomes *o)
{
    return o->totals->loss / o->totals->terms;
}

static double top1(const struct outcomes *o)
{
    double correct = 0;
    for (int64_t k = 0; k < o->classes; k++)
        correct += o->totals->classes[k].correct;
    return correct / o->totals->terms;
}

static double top5(const struct outcomes *o)
{
    return o->totals->in_top5 / o->totals->terms;
}

typedef double column_metric(struct scored *known, int64_t count);

/* The unweighted mean over the columns for which a metric is defined. */
static double mean_of_columns(const struct outcomes *o, column_metric *metric)
{
    double sum = 0, defined = 0;
    for (int64_t k = 0; k < o->columns; k++) {
        int64_t count = 0;
        for (int64_t i = k; i < o->rows * o->columns; i += o->columns) {
            if (!isnan(o->truths[i]))
                o->scratch[count++] = (struct scored){o->scores[i], o->truths[i]};
        }
        const double value = count > 0 ? metric(o->scratch, count) : NAN;
        sum += isnan(value) ? 0 : value;
        defined += !isnan(value);
    }
    return defined > 0 ? sum / defined : NAN;
}

static double f1_of(struct class_totals c)
{
    return c.correct > 0 ? 2 * c.correct / (c.labelled + c.predicted) : 0;
}

static double column_f1(struct scored *known, int64_t count)
{
    struct class_totals c = {0};
    for (int64_t i = 0; i < count; i++) {
        c.labelled += known[i].truth;
        c.predicted += known[i].score > 0;
        c.correct += known[i].score > 0 ? known[i].truth : 0;
    }
    return f1_of(c);
}

/* As scikit-learn's, it leaves out a class that is in neither the labels nor the predictions, but
 * counts such a column of multi-label data as 0. */
static double macro_f1(const struct outcomes *o)
{
    if (o->classes == 0)
        return mean_of_columns(o, column_f1);
    double sum = 0, present = 0;
    for (int64_t k = 0; k < o->classes; k++) {
        const struct class_totals c = o->totals->classes[k];
        sum += f1_of(c);
        present += c.labelled + c.predicted > 0;
    }
    return sum / present;
}

static int highest_first(const void *left, const void *right)
{
    const struct scored *a = left, *b = right;
    return (a->score < b->score) - (a->score > b->score);
}

/* The areas under the precision-recall and ROC curves, before they are divided by their sides. */
struct curves {
    double positives, negatives, precision_area, roc_area;
};

/* Equal scores pass the threshold together. */
static struct curves sweep_threshold(struct scored *known, int64_t count)
{
    qsort(known, (size_t)count, sizeof *known, highest_first);
    struct curves c = {0};
    for (int64_t begin = 0, end = 0; begin < count; begin = end) {
        double ones = 0;
        for (; end < count && highest_first(&known[begin], &known[end]) == 0; end++)
            ones += known[end].truth;
        const double zeros = (double)(end - begin) - ones;
        c.roc_area += zeros * (c.positives + ones / 2);
        c.positives += ones;
        c.negatives += zeros;
        c.precision_area += ones * c.positives / (double)end;
    }
    return c;
}

static double column_precision(struct scored *known, int64_t count)
{
    const struct curves c = sweep_threshold(known, count);
    return c.positives > 0 ? c.precision_area / c.positives : 0;
}

static double column_auc(struct scored *known, int64_t count)
{
    const struct curves c = sweep_threshold(known, count);
    return c.positives > 0 && c.negatives > 0 ? c.roc_area / (c.positives * c.negatives) : NAN;
}

/* As in scikit-learn, a constant column scores 1 if it is met exactly, and otherwise 0. */
static double column_r2(struct scored *known, int64_t count)
{
    double sum = 0, residual = 0, total = 0;
    for (int64_t i = 0; i < count; i++)
        sum += known[i].truth;
    for (int64_t i = 0; i < count; i++) {
        residual += pow((double)known[i].truth - known[i].score, 2);
        total += pow(known[i].truth - sum / (double)count, 2);
    }
    return count < 2 ? NAN : total > 0 ? 1 - residual / total : residual == 0;
}

static double mean_precision(const struct outcomes *o)
{
    return mean_of_columns(o, column_precision);
}

static double mean_auc(const struct outcomes *o)
{
    return mean_of_columns(o, column_auc);
}

static double mean_r2(const struct outcomes *o)
{
    return mean_of_columns(o, column_r2);
}

/* Over all the values that are known. */
static double mean_error(const struct outcomes *o, double power)
{
    double sum = 0;
    for (int64_t i = 0; i < o->rows * o->columns; i++)
        sum += isnan(o->truths[i]) ? 0 : pow(fabs((double)o->scores[i] - o->truths[i]), power);
    return sum / o->totals->terms;
}

static double mae(const struct outcomes *o)
{
    return mean_error(o, 1);
}

static double rmse(const struct outcomes *o)
{
    return sqrt(mean_error(o, 2));
}

/* A report sums a run up by the first of these that it has, after the loss. */
const struct metric metrics[] = {
    [METRIC_LOSS] = {{"loss", "loss", .higher_is_better = false}, mean_loss},
    {{"top1", "top-1", .is_fraction = true, .higher_is_better = true}, top1},
    {{"top5", "top-5", .is_fraction = true, .higher_is_better = true}, top5},
    {{"map", "mAP", .is_fraction = true, .higher_is_better = true}, mean_precision},
    {{"f1", "F1", .is_fraction = true, .higher_is_better = true}, macro_f1},
    {{"auc", "AUC", .is_fraction = true, .higher_is_better = true}, mean_auc},
    {{"rmse", "RMSE", .higher_is_better = false}, rmse},
    {{"mae", "MAE", .higher_is_better = false}, mae},
    {{"r2", "R2", .higher_is_better = true}, mean_r2},
};
const int metric_count = COUNT_OF(metrics);
_Static_assert(COUNT_OF(metrics) <= MAX_METRICS, "raise MAX_METRICS");

struct scores scores_of(const char *const *names, const struct outcomes *outcomes)
{
    struct scores scores = {.samples = (int64_t)outcomes->totals->samples};
    for (; *names; names++) {
        for (const struct metric *row = metrics; row < metrics + metric_count; row++) {
            const double value = strcmp(row->about.name, *names) == 0 ? row->value(outcomes) : NAN;
            if (isnan(value))
                continue;
            scores.items[scores.count] = row->about;
            scores.items[scores.count++].value = value;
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
