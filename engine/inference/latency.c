#include "engine/inference/latency.h"

#include "core/scoped.h"
#include "util/numeric.h"

#include <math.h>
#include <stdlib.h>

static const double KNEE_SHARE = 0.95; /* of the best throughput */

static int compare_seconds(const void *a, const void *b)
{
    const double first = *(const double *)a, second = *(const double *)b;
    return (first > second) - (first < second);
}

/* By nearest rank, of sorted times. */
static double percentile(const struct timings *size, int percent)
{
    return size->seconds[ceil_div(size->runs * percent, 100) - 1];
}

static rondo_latency_point summarise(const struct timings *size)
{
    double total = 0;
    for (int64_t i = 0; i < size->runs; i++)
        total += size->seconds[i];
    return (rondo_latency_point){
        .batch = size->batch,
        .runs = size->runs,
        .images_per_second = (double)size->batch / percentile(size, 50),
        .p50 = percentile(size, 50),
        .p95 = percentile(size, 95),
        .p99 = percentile(size, 99),
        .utilization = fmin(1, size->busy / total),
    };
}

static const rondo_latency_point *find_knee(const rondo_latency_point *points, int count)
{
    double best = 0;
    for (int i = 0; i < count; i++)
        best = fmax(best, points[i].images_per_second);
    while (points->images_per_second < KNEE_SHARE * best)
        points++;
    return points;
}

/* Never falling, even where noise made a larger batch's median the shorter. */
static void fill_expected(const rondo_latency_curve *curve, int64_t largest, double *expected)
{
    int64_t known = 0;
    for (int64_t i = 0; i < curve->count; i++) {
        const rondo_latency_point *point = &curve->points[i];
        const double slope = fmax(0, point->p50 - expected[known]) / (double)(point->batch - known);
        for (; known < point->batch; known++)
            expected[known + 1] = expected[known] + slope;
    }
    for (int64_t batch = known + 1; batch <= largest; batch++)
        expected[batch] = expected[known] * (double)batch / (double)known;
}

static rondo_status fill(rondo_latency_curve *curve, struct timings *sizes, int count,
                         int64_t largest)
{
    rondo_latency_point *points = NULL;
    TRY(ALLOCATE(&points, count));
    for (int i = 0; i < count; i++) {
        qsort(sizes[i].seconds, (size_t)sizes[i].runs, sizeof(double), compare_seconds);
        points[i] = summarise(&sizes[i]);
    }
    *curve = (rondo_latency_curve){count, points, find_knee(points, count), NULL};
    double *expected = NULL;
    TRY(ALLOCATE(&expected, largest + 1));
    fill_expected(curve, largest, expected);
    curve->expected = expected;
    return RONDO_OK;
}

rondo_status latency_curve_create(struct timings *sizes, int count, int64_t largest,
                                  rondo_latency_curve **curve)
{
    TRY(ALLOCATE(curve, 1));
    TRY_OR_DESTROY(fill(*curve, sizes, count, largest), rondo_latency_curve_destroy, curve);
    return RONDO_OK;
}

void rondo_latency_curve_destroy(rondo_latency_curve *curve)
{
    if (!curve)
        return;
    free((void *)curve->points);
    free((void *)curve->expected);
    free(curve);
}
