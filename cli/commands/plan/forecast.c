#include "cli/commands/plan/forecast.h"

#include <math.h>

const struct measured_point *find_point(const struct measurements *measured, struct job job)
{
    for (int64_t i = 0; i < measured->count; i++) {
        const struct job *other = &measured->points[i].job;
        if (other->ranks == job.ranks && other->batch_size == job.batch_size &&
            other->micro_batch == job.micro_batch)
            return &measured->points[i];
    }
    return NULL;
}

/* Ranks count for far more than the micro-batch, whose effect is fitted over all points. */
static double distance(struct job a, struct job b)
{
    return 100 * fabs(log((double)a.ranks / (double)b.ranks)) +
           fabs(log((double)a.micro_batch / (double)b.micro_batch));
}

static const struct measured_point *nearest(const struct measurements *measured, struct job job,
                                            int64_t fewest_ranks)
{
    const struct measured_point *best = NULL;
    for (int64_t i = 0; i < measured->count; i++) {
        const struct measured_point *point = &measured->points[i];
        if (point->job.ranks >= fewest_ranks &&
            (!best || distance(point->job, job) < distance(best->job, job)))
            best = point;
    }
    return best;
}

const struct measured_point *nearest_networked(const struct measurements *measured, struct job job)
{
    return nearest(measured, job, 2);
}

static double mean_samples(struct job job)
{
    return (double)job.batch_size / (double)job.ranks;
}

/* Ranks take whole micro-batches. */
static double most_samples(struct job job)
{
    const double micro_batch = (double)job.micro_batch, batch = (double)job.batch_size;
    return fmin(batch, micro_batch * ceil(ceil(batch / micro_batch) / (double)job.ranks));
}

static double sample_seconds(const struct measured_point *point)
{
    return point->split.compute / mean_samples(point->job);
}

/* A sample's time is fitted to a + b x, where x is one over the micro-batch. */
struct cost {
    double x, seconds;
};

static struct cost cost_of(const struct measured_point *point)
{
    return (struct cost){1 / (double)point->job.micro_batch, sample_seconds(point)};
}

/* Over the points on so many ranks, or with 0 over all. */
static struct cost mean_cost(const struct measurements *measured, int64_t ranks)
{
    struct cost sum = {0};
    double count = 0;
    for (int64_t i = 0; i < measured->count; i++) {
        if (ranks > 0 && measured->points[i].job.ranks != ranks)
            continue;
        const struct cost cost = cost_of(&measured->points[i]);
        sum = (struct cost){sum.x + cost.x, sum.seconds + cost.seconds};
        count++;
    }
    return (struct cost){sum.x / count, sum.seconds / count};
}

/* b, by least squares. NaN if the points that are compared have but one micro-batch. */
static double fit_slope(const struct measurements *measured, bool on_equal_ranks)
{
    double xx = 0, xy = 0;
    for (int64_t i = 0; i < measured->count; i++) {
        const struct measured_point *point = &measured->points[i];
        const struct cost cost = cost_of(point);
        const struct cost mean = mean_cost(measured, on_equal_ranks ? point->job.ranks : 0);
        xx += (cost.x - mean.x) * (cost.x - mean.x);
        xy += (cost.x - mean.x) * (cost.seconds - mean.seconds);
    }
    return xx > 1e-24 ? xy / xx : NAN;
}

/* A micro-batch costs as much as so many samples more than it has, because of work that does not
 * grow with it. That is b / a. More ranks also slow a sample, by competing for memory and power, so
 * points on different ranks are compared only if there is nothing else. */
static double overhead_samples(const struct measurements *measured)
{
    double b = fit_slope(measured, true);
    if (isnan(b))
        b = fit_slope(measured, false);
    const struct cost mean = mean_cost(measured, 0);
    return b > 0 ? b / fmax(mean.seconds - b * mean.x, 1e-3 * mean.seconds) : 0;
}

static double forecast_sample_seconds(const struct measurements *measured,
                                      const struct measured_point *like, struct job job)
{
    const double overhead = overhead_samples(measured);
    return sample_seconds(like) * (1 + overhead / (double)job.micro_batch) /
           (1 + overhead / (double)like->job.micro_batch);
}

/* How long the buckets, which take turns on the ring, go on after backward has ended. */
static double exposed_seconds(const struct measured_point *like, struct job job, struct link link,
                              double micro_batch_seconds)
{
    double done = -INFINITY;
    for (int64_t i = 0; i < like->bucket_count; i++) {
        const rondo_bucket_time *bucket = &like->buckets[i];
        done = fmax(done, -bucket->lead * micro_batch_seconds) +
               ring_seconds(job.ranks, link, (double)bucket->bytes);
    }
    return fmax(0, done);
}

/* The wait that comes of chance and not of uneven shares, as a fraction of compute. The slowest of
 * N ranks with like spreads is late by about the root of log N. */
static double jitter(const struct measured_point *point, struct job job)
{
    const double uneven =
        sample_seconds(point) * (most_samples(point->job) - mean_samples(point->job));
    return fmax(0, point->split.waiting - uneven) / point->split.compute *
           sqrt(log((double)job.ranks) / log((double)point->job.ranks));
}

rondo_time_split forecast_step(const struct measurements *measured, struct job job,
                               struct link link)
{
    const struct measured_point *like = nearest(measured, job, 1);
    const double each = forecast_sample_seconds(measured, like, job);
    rondo_time_split step = {
        .steps = 1,
        .compute = each * mean_samples(job),
        .waiting = each * (most_samples(job) - mean_samples(job)),
        .input = like->split.input * mean_samples(job) / mean_samples(like->job),
        .optimizer = like->split.optimizer,
    };
    if (job.ranks == 1)
        return step;
    const struct measured_point *networked = nearest_networked(measured, job);
    if (networked) {
        step.waiting += step.compute * jitter(networked, job);
        step.borrowed =
            networked->split.borrowed * ring_factor(job.ranks) / ring_factor(networked->job.ranks);
    }
    const double last_micro_batch = each * (double)job.micro_batch + step.borrowed;
    step.communication = step.borrowed + exposed_seconds(like, job, link, last_micro_batch);
    if (measured->sync_bn) /* a small all-reduce in each pass of each norm, which nothing hides */
        step.communication += 2 * (double)like->norms * ring_seconds(job.ranks, link, 0);
    return step;
}
