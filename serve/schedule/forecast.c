#include "serve/schedule/forecast.h"

static const double load_weights[PRIORITIES] = {2, 1, 0.5};

/* For so long after an urgent request, another is expected. */
static const double vigilance_seconds = 10;

double forecast_batch_seconds(const struct worker *worker, int64_t images)
{
    return worker->slowdown * worker->profile->seconds[images];
}

/* A batch cannot be interrupted, so an urgent image waits for the rest of one, which at the 95th
 * percentile is 0.95 of it. Keeping that under one image's time keeps the image's latency under
 * twice that of an idle server. More workers are no help, since they fall into step. */
int64_t forecast_brief_batch(const struct worker_profile *profile)
{
    const double longest = profile->seconds[1] / 0.95;
    int64_t batch = 1;
    while (batch < profile->max_batch && profile->seconds[batch + 1] <= longest)
        batch++;
    return batch;
}

int64_t forecast_batch_limit(const struct scheduler *scheduler, const struct worker *worker,
                             enum priority priority)
{
    for (enum priority urgent = PRIORITY_HIGH; urgent < priority; urgent++) {
        if (scheduler->now - scheduler->last_arrival[urgent] < vigilance_seconds)
            return worker->brief_batch;
    }
    return worker->profile->max_batch;
}

/* A batch that is late is expected to take as long again as it is late. */
static double seconds_until_free(const struct scheduler *scheduler, const struct worker *worker)
{
    return worker->running > 0 ? fabs(worker->due_at - scheduler->now) : 0;
}

static double queue_seconds(const struct scheduler *scheduler, const struct worker *worker,
                            enum priority priority, int64_t extra)
{
    const int64_t images = worker->queues[priority].length + extra;
    const int64_t limit = forecast_batch_limit(scheduler, worker, priority);
    const int64_t full_batches = images / limit;
    return (double)full_batches * forecast_batch_seconds(worker, limit) +
           forecast_batch_seconds(worker, images % limit);
}

double forecast_finish(const struct scheduler *scheduler, const struct worker *worker,
                       enum priority priority, int64_t extra)
{
    if (worker->stalled)
        return INFINITY;
    double seconds = seconds_until_free(scheduler, worker);
    for (enum priority urgent = PRIORITY_HIGH; urgent < priority; urgent++)
        seconds += queue_seconds(scheduler, worker, urgent, 0);
    return seconds + queue_seconds(scheduler, worker, priority, extra);
}

double forecast_load(const struct scheduler *scheduler, const struct worker *worker)
{
    double load = load_weights[worker->running_priority] * seconds_until_free(scheduler, worker);
    for (enum priority priority = PRIORITY_HIGH; priority < PRIORITIES; priority++)
        load += load_weights[priority] * queue_seconds(scheduler, worker, priority, 0);
    return load;
}

/* The longest wait for one more image that lowers the sum of the latencies: the newcomer is spared
 * a batch of its own, but all of them bear the wait and the larger batch. */
static double worthwhile_wait(const struct worker *worker, int64_t images)
{
    const double growth =
        forecast_batch_seconds(worker, images + 1) - forecast_batch_seconds(worker, images);
    return forecast_batch_seconds(worker, 1) / (double)(images + 1) - growth;
}

static double end_of_wait(const struct scheduler *scheduler, const struct worker *worker,
                          enum priority priority)
{
    const struct task_queue *queue = &worker->queues[priority];
    if (scheduler->flushing || queue->length >= forecast_batch_limit(scheduler, worker, priority))
        return scheduler->now;
    double end = TAILQ_FIRST(&queue->tasks)->request->submitted_at + worker->profile->max_wait;
    if (!worker->profile->always_waits) {
        const double worthwhile = worthwhile_wait(worker, queue->length);
        if (priority == PRIORITY_HIGH ||
            scheduler->arrival_gap * scheduler->worker_count >= worthwhile)
            return scheduler->now;
        end = fmin(end, scheduler->last_arrival[priority] + worthwhile);
    }
    /* No request may expire for the sake of a fuller batch. */
    const struct queued_request *pressing = TAILQ_FIRST(&scheduler->unstarted);
    return pressing && pressing->deadline <= end ? scheduler->now : end;
}

double forecast_start(const struct scheduler *scheduler, const struct worker *worker)
{
    double start = INFINITY;
    for (enum priority priority = PRIORITY_HIGH; priority < PRIORITIES; priority++) {
        if (worker->queues[priority].length > 0)
            start = fmin(start, end_of_wait(scheduler, worker, priority));
    }
    return start;
}
