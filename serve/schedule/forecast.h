/* What the scheduler expects of a worker, as of scheduler->now. Nothing here changes anything. */
#ifndef SERVE_SCHEDULE_FORECAST_H
#define SERVE_SCHEDULE_FORECAST_H

#include "serve/schedule/scheduler.h"

/* At the worker's present speed. */
double forecast_batch_seconds(const struct worker *worker, int64_t images);

/* The value of worker.brief_batch. */
int64_t forecast_brief_batch(const struct worker_profile *profile);

/* The largest batch of this priority: a brief one, while more urgent requests keep coming. */
int64_t forecast_batch_limit(const struct scheduler *scheduler, const struct worker *worker,
                             enum priority priority);

/* Seconds until it would finish its tasks of this priority, and `extra` more. Less urgent tasks
 * do not count, since they will wait. Infinite for a stalled worker. */
double forecast_finish(const struct scheduler *scheduler, const struct worker *worker,
                       enum priority priority, int64_t extra);

/* The seconds of work that it holds, each priority's counting twice as much as the next's. */
double forecast_load(const struct scheduler *scheduler, const struct worker *worker);

/* When a free worker should stop waiting for its batch to fill. Infinite if it has no tasks. */
double forecast_start(const struct scheduler *scheduler, const struct worker *worker);

#endif
