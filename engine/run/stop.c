/* Deciding to end a run early: on the caller's request, or in time for its limit. */
#include "engine/run/run.h"
#include "util/clock.h"

#include <math.h>

/* Until a save has been timed: a slow shared disk. */
static const double ASSUMED_BYTES_A_SECOND = 50e6;

static double saving_seconds(const struct run *run)
{
    if (run->saver.longest_seconds > 0)
        return run->saver.longest_seconds;
    const double floats = (double)parameters_floats(&run->trainer->model->parameters);
    /* The checkpoint's arrays, and two files of weights. */
    struct state_array arrays[MAX_STATE_ARRAYS];
    const double bytes =
        floats * (updater_state(&run->trainer->step.updater, arrays) + 2) * sizeof(float);
    return context_is_root(run->context) ? bytes / ASSUMED_BYTES_A_SECOND : 0;
}

/* Until one has been timed, scoring a sample counts as half of training on it. */
static double evaluation_seconds(const struct run *run)
{
    if (run->evaluation_seconds > 0 || !run->options.validation)
        return run->evaluation_seconds;
    const rondo_train_options *options = &run->trainer->options;
    const int64_t samples = rondo_dataset_describe(run->options.validation)->samples;
    const int passes = options->ema > 0 ? 2 : 1;
    return run->step_seconds / 2 * (double)(passes * samples) / (double)options->batch_size;
}

/* For ending the process and, since mpirun takes a second or two over a status of 75, the job. A
 * short limit is not spent on that alone. */
static double ending_seconds(const struct run *run)
{
    const double limit = run->options.max_seconds;
    const double launcher = rondo_group_size(run->context->group) > 1 ? fmin(limit / 4, 3) : 0;
    return fmin(0.25 + limit / 50, 10) + launcher;
}

/* If this rank says nothing before the next step, but speaks up before the one after. */
static double seconds_to_stop_later(const struct run *run)
{
    const rondo_trainer *trainer = run->trainer;
    const int64_t lag = trainer->device->kind == RONDO_DEVICE_CPU ? 0 : STEPS_IN_FLIGHT - 1;
    const int64_t last = trainer->started + 2 + lag,
                  per_epoch = trainer->batch_schedule.steps_per_epoch;
    const bool evaluates =
        last / per_epoch > trainer->started / per_epoch || last >= trainer->options.steps;
    const double work = (double)(last - trainer->progress.step) * run->step_seconds +
                        (evaluates ? evaluation_seconds(run) : 0);
    /* A save may have to wait for the one before. */
    return 1.25 * work + 2 * saving_seconds(run) + ending_seconds(run);
}

bool run_requests_stop(struct run *run)
{
    const rondo_run_options *options = &run->options;
    if (run->stop_request.reason[0])
        return true;
    const char *reason = options->stop_reason ? options->stop_reason(options->user) : NULL;
    if (!reason && options->max_seconds > 0 &&
        clock_seconds() - run->began_at + seconds_to_stop_later(run) > options->max_seconds)
        reason = "--max-time";
    if (reason)
        snprintf(run->stop_request.reason, sizeof run->stop_request.reason, "%s",
                 reason[0] ? reason : "request");
    return reason;
}

rondo_status run_agree_on_stop(struct run *run)
{
    rondo_group *group = run->context->group;
    double first = run_requests_stop(run) ? (double)rondo_group_rank(group) : INFINITY;
    TRY(group_all_reduce_min(group, &first, 1));
    if (isinf(first))
        return RONDO_OK;
    TRY(group_broadcast(group, &run->stop_request, sizeof run->stop_request, (int)first));
    run->stop = run->stop_request;
    return RONDO_OK;
}
