#ifndef ENGINE_TRAINER_H
#define ENGINE_TRAINER_H

#include "engine/feeder.h"
#include "engine/model.h"
#include "engine/timetable.h"
#include "layers/cross_entropy/cross_entropy.h"
#include "optim/kernels.h"

/* What each rank adds to a step's last bucket, so that all of them learn the totals. */
struct gauges {
    float failure;    /* NaN from a rank that cannot go on, which blocks the update everywhere */
    float input_wait; /* seconds */
};

/* One step's exchange with the device, in staging memory. */
struct step_report {
    struct gauges own, total;
    float tally[TALLY_COUNT];
    int32_t blocked;
};

enum { STEPS_IN_FLIGHT = 2 };

struct rondo_trainer {
    rondo_model *model;
    struct device *device;
    rondo_train_options options;
    rondo_trainer_info info;
    struct timetable timetable;

    struct program program;
    struct feeder feeder;
    struct buckets buckets;
    int *cuts; /* the program's steps at which each piece of a micro-batch ends */
    int cut_count;
    struct {
        int64_t step,
            taken; /* the feeder has asked for `taken` of this rank's micro-batches of `step` */
    } reading;

    const struct optimizer_kernels *optimizer;
    float *velocity;             /* on the device, beside the trained values */
    int32_t *blocked;            /* on the device: set from the first step that is not finite */
    struct step_report *reports; /* step s uses s % STEPS_IN_FLIGHT */
    struct event *reported[STEPS_IN_FLIGHT];

    int64_t started; /* steps; progress.step of them have finished */
    rondo_progress progress;
    double busy_since, input_waited;
    struct kept_error local_error; /* this rank's, until the ranks stop together */
    struct kept_error failure;     /* which ended the run */
};

/* Sets a request to the next micro-batch that this rank will need: the feeder's `next`. */
bool trainer_next_request(void *trainer, struct loader_request *request);

#endif
