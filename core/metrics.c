#include "core/metrics.h"

#include "util/memory.h"
#include "util/numeric.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

rondo_status totals_create(int64_t classes, int64_t columns, struct totals *totals)
{
    const int64_t cells = classes <= MOST_CONFUSED_CLASSES ? classes * classes : 0;
    const size_t bytes = sizeof *totals->overall + (size_t)classes * sizeof *totals->classes +
                         (size_t)columns * sizeof *totals->columns;
    *totals =
        (struct totals){.doubles = (int64_t)(bytes / sizeof(double)) + cells, classes, columns};
    TRY(allocate_zeroed((void **)&totals->overall, totals->doubles, sizeof(double)));
    totals->classes = (struct class_totals *)(totals->overall + 1);
    totals->columns = (struct column_totals *)(totals->classes + classes);
    totals->confusion = cells > 0 ? (double *)(totals->columns + columns) : NULL;
    return RONDO_OK;
}

static double mean_loss(const struct outcomes *o)
{
    const struct overall_totals *overall = o->totals->overall;
    return exact_value(&overall->loss) / overall->terms +
           exact_value(&overall->sample_loss) / (double)o->samples;
}

static double accuracy(const struct outcomes *o)
{
    double correct = 0;
    for (int64_t k = 0; k < o->totals->class_count; k++)
        correct += o->totals->classes[k].correct;
    return correct / o->totals->overall->terms;
}

static double top5(const struct outcomes *o)
{
    return o->totals->overall->in_top5 / o->totals->overall->terms;
}

/* As scikit-learn's macro average, it leaves out a class that is in neither the labels nor the
 * predictions, but counts such a column of multi-label data as 0. */
static double mean_of_classes(const struct outcomes *o, double (*metric)(struct class_totals))
{
    double sum = 0, present = 0;
    for (int64_t k = 0; k < o->totals->class_count; k++) {
        const struct class_totals c = o->totals->classes[k];
        sum += c.correct > 0 ? metric(c) : 0;
        present += c.labelled + c.predicted + c.known > 0;
    }
    return sum / present;
}

static double class_f1(struct class_totals c)
{
    return 2 * c.correct / (c.labelled + c.predicted);
}

static double class_iou(struct class_totals c)
{
    return c.correct / (c.labelled + c.predicted - c.correct);
}

/* Of pixels, this is the Dice coefficient. */
static double mean_f1(const struct outcomes *o)
{
    return mean_of_classes(o, class_f1);
}

static double mean_iou(const struct outcomes *o)
{
    return mean_of_classes(o, class_iou);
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

static double mean_precision(const struct outcomes *o)
{
    return mean_of_columns(o, column_precision);
}

static double mean_auc(const struct outcomes *o)
{
    return mean_of_columns(o, column_auc);
}

/* As in scikit-learn, a constant column scores 1 if it is met exactly, and otherwise 0. Rounding
 * leaves such a column a trace of variance. */
static double column_r2(const struct column_totals *c)
{
    const double sum = exact_value(&c->truth), squares = exact_value(&c->squared_truth);
    const double total = squares - sum * sum / c->known, residual = exact_value(&c->squared_error);
    return total > 1e-14 * squares ? 1 - residual / total : residual == 0;
}

static double mean_r2(const struct outcomes *o)
{
    double sum = 0, defined = 0;
    for (int64_t k = 0; k < o->totals->column_count; k++) {
        const struct column_totals *c = &o->totals->columns[k];
        sum += c->known >= 2 ? column_r2(c) : 0;
        defined += c->known >= 2;
    }
    return sum / defined;
}

static double mae(const struct outcomes *o)
{
    double sum = 0;
    for (int64_t k = 0; k < o->totals->column_count; k++)
        sum += exact_value(&o->totals->columns[k].absolute_error);
    return sum / o->totals->overall->terms;
}

static double rmse(const struct outcomes *o)
{
    double sum = 0;
    for (int64_t k = 0; k < o->totals->column_count; k++)
        sum += exact_value(&o->totals->columns[k].squared_error);
    return sqrt(sum / o->totals->overall->terms);
}

/* A report sums a run up by the first of these that it has, after the loss. */
const struct metric metrics[] = {
    [METRIC_LOSS] = {{"loss", "loss", .higher_is_better = false}, mean_loss},
    {{"top1", "top-1", .is_fraction = true, .higher_is_better = true}, accuracy},
    {{"top5", "top-5", .is_fraction = true, .higher_is_better = true}, top5},
    {{"map", "mAP", .is_fraction = true, .higher_is_better = true}, mean_precision},
    {{"f1", "F1", .is_fraction = true, .higher_is_better = true}, mean_f1},
    {{"auc", "AUC", .is_fraction = true, .higher_is_better = true}, mean_auc},
    {{"miou", "mIoU", .is_fraction = true, .higher_is_better = true}, mean_iou},
    {{"dice", "Dice", .is_fraction = true, .higher_is_better = true}, mean_f1},
    {{"pixel_accuracy", "pixel accuracy", .is_fraction = true, .higher_is_better = true}, accuracy},
    {{"rmse", "RMSE", .higher_is_better = false}, rmse},
    {{"mae", "MAE", .higher_is_better = false}, mae},
    {{"r2", "R2", .higher_is_better = true}, mean_r2},
};
const int metric_count = COUNT_OF(metrics);
_Static_assert(COUNT_OF(metrics) <= MAX_METRICS, "raise MAX_METRICS");

struct scores scores_of(const char *const *names, const struct outcomes *outcomes)
{
    struct scores scores = {.samples = outcomes->samples};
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
