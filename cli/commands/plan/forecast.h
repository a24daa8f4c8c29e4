/* Forecasting a step on any number of ranks from measured ones; docs/how-to/scaling.md has the
 * model. */
#ifndef CLI_COMMANDS_PLAN_FORECAST_H
#define CLI_COMMANDS_PLAN_FORECAST_H

#include "cli/commands/ring.h"

#include <rondo/measure.h>

/* A job's shape. */
struct job {
    int64_t ranks, batch_size, micro_batch;
};

struct measured_point {
    struct job job;
    rondo_time_split split; /* of one step, and adding up to its measured time */
    struct link link;       /* all 0 on one rank */
    rondo_bucket_time *buckets;
    int64_t bucket_count;
    int64_t norms; /* batch norms in the network */
};

struct measurements {
    struct measured_point *points;
    int64_t count;
    int64_t batch_size;  /* the sweep's */
    int64_t micro_batch; /* if the sweep fixed one, else 0 */
    bool sync_bn;
    double sample_bytes; /* as stored; 0 if unknown */
};

/* The point of this very shape, or NULL. */
const struct measured_point *find_point(const struct measurements *measured, struct job job);

/* Of the points on several ranks, the most like this job, or NULL. */
const struct measured_point *nearest_networked(const struct measurements *measured, struct job job);

/* One step. Needs a point, and on several ranks a link with a bandwidth. */
rondo_time_split forecast_step(const struct measurements *measured, struct job job,
                               struct link link);

#endif
