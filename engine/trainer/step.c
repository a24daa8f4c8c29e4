/* One training step. It only queues work: the device decides whether the update is safe, and the
 * host reads that decision later, at the same point on every rank. */
#include "engine/trainer/profile.h"
#include "engine/trainer/trainer.h"
#include "util/clock.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

static float *device_status_flags(const rondo_trainer *trainer)
{
    return trainer->model->parameters.gradients + trainer->model->parameters.status_flags;
}

static rondo_status send_status_flags(rondo_trainer *trainer, int64_t step)
{
    const struct in_flight_step *pending = trainer_pending(trainer, step);
    const int64_t bytes = trainer_status_flag_bytes(trainer);
    memset(pending->own, 0, (size_t)bytes);
    pending->own->failure = trainer->local_error.status == RONDO_OK ? 0 : NAN;
    pending->own->stop = trainer->stop_asked;
    pending->own->times[rondo_group_rank(trainer->model->context->group)] = pending->times;
    return trainer->device->ops->copy(trainer->device, STREAM_COMPUTE, device_status_flags(trainer),
                                      pending->own, bytes);
}

static double progress_overhead_seconds(const rondo_trainer *trainer)
{
    return buckets_progress_overhead(&trainer->buckets, trainer->model->context->has_spare_core);
}

static rondo_status add_gradients(rondo_trainer *trainer, int64_t step)
{
    struct in_flight_step *pending = trainer_pending(trainer, step);
    const double progress_overhead = progress_overhead_seconds(trainer);
    TRY(trainer_add_share(trainer, step));
    pending->progress_overhead = (float)(progress_overhead_seconds(trainer) - progress_overhead);
    TRY(send_status_flags(trainer, step));
    return stopwatch_lap(&pending->watch, SPENT_ON_COMPUTE, NO_PASS);
}

static rondo_status update(rondo_trainer *trainer, int64_t step)
{
    return updater_step(&trainer->updater, step, trainer_lr(trainer, step),
                        batch_schedule_step(&trainer->batch_schedule, step).count);
}

static rondo_status send_report(rondo_trainer *trainer, int64_t step)
{
    struct device *device = trainer->device;
    const struct in_flight_step *pending = trainer_pending(trainer, step);
    struct step_report *report = pending->report;
    float *accumulator = model_accumulator(trainer->model);
    TRY(device->ops->copy(device, STREAM_COMPUTE, report->accumulator, accumulator,
                          sizeof report->accumulator));
    TRY(device->ops->copy(device, STREAM_COMPUTE, &report->blocked, trainer->updater.blocked,
                          sizeof report->blocked));
    TRY(device->ops->copy(device, STREAM_COMPUTE, pending->total, device_status_flags(trainer),
                          trainer_status_flag_bytes(trainer)));
    TRY(device->ops->zero(device, STREAM_COMPUTE, accumulator, sizeof report->accumulator));
    return device->ops->event_record(device, pending->reported, STREAM_COMPUTE);
}

static rondo_status in_range(const char *name, rondo_status (*phase)(rondo_trainer *, int64_t),
                             rondo_trainer *trainer, int64_t step)
{
    trainer->device->ops->range_begin(name);
    const rondo_status status = phase(trainer, step);
    trainer->device->ops->range_end();
    return status;
}

static rondo_status all_reduce_gradients(rondo_trainer *trainer, int64_t step)
{
    const struct fixed_point *fixed = trainer->options.reproducible ? &trainer->fixed : NULL;
    if (fixed)
        TRY(fixed_point_add(fixed, trainer->model->parameters.status_flags, fixed->count, 1));
    TRY(buckets_finish(&trainer->buckets));
    if (trainer->buckets.collective)
        TRY(stopwatch_lap(&trainer_pending(trainer, step)->watch, SPENT_ON_ALL_REDUCE, NO_PASS));
    return fixed ? fixed_point_finish(fixed) : RONDO_OK;
}

static void note_bytes_moved(rondo_trainer *trainer, int64_t step, int64_t bytes)
{
    const int rank = rondo_group_rank(trainer->model->context->group);
    const int64_t images = batch_schedule_share(&trainer->batch_schedule, step, rank).count;
    if (images > 0)
        trainer->info.bytes_moved_per_image = (double)bytes / (double)images;
}

static rondo_status queue_step(rondo_trainer *trainer, int64_t step)
{
    const int64_t bytes_before = trainer->device->bytes_moved;
    struct in_flight_step *pending = trainer_pending(trainer, step);
    pending->profiled = profile_begin_step(trainer->profile, step);
    TRY(stopwatch_start(&pending->watch));
    TRY(add_gradients(trainer, step));
    TRY(in_range("all-reduce", all_reduce_gradients, trainer, step));
    TRY(in_range("optimizer", update, trainer, step));
    TRY(stopwatch_lap(&pending->watch, SPENT_ON_OPTIMIZER, NO_PASS));
    note_bytes_moved(trainer, step, trainer->device->bytes_moved - bytes_before);
    return send_report(trainer, step);
}

static rondo_status stop_together(rondo_trainer *trainer, int64_t step, double loss)
{
    TRY(buckets_await(&trainer->buckets, trainer_pending(trainer, trainer->started)->reported));
    TRY(rondo_group_agree(trainer->model->context->group, error_restore(&trainer->local_error)));
    return FAIL(RONDO_ERROR_DIVERGED,
                "%s is not finite%s at step %" PRId64
                ", so its update was not applied; try a smaller --lr or more --warmup-steps, and "
                "check the images for NaN and huge values",
                trainer->options.reproducible ? "the loss, a gradient or a statistic"
                : isfinite(loss)              ? "a gradient"
                                              : "the loss",
                trainer->options.reproducible
                    ? ", or is too large for the fixed point of --reproducible,"
                    : "",
                step);
}

/* Takes in every rank's times of a step, unless it has them already. */
static void note_times(rondo_trainer *trainer, int64_t step, const struct step_times *times)
{
    if (step <= trainer->split_until)
        return;
    trainer->split_until = step;
    split_add_step(&trainer->progress.split, times, trainer->batch_schedule.ranks);
    trainer->progress.input_wait_seconds = trainer->progress.split.input;
    for (int rank = 0; rank < trainer->batch_schedule.ranks; rank++)
        trainer->compute_seconds[rank] = times_until_all_reduce(&times[rank]);
}

static void rebalance(rondo_trainer *trainer, int64_t step, const struct step_times *times)
{
    struct batch_schedule *batch_schedule = &trainer->batch_schedule;
    for (int rank = 0; rank < batch_schedule->ranks; rank++)
        balance_note(&trainer->balance, batch_schedule, step - STEPS_IN_FLIGHT, rank,
                     times_until_all_reduce(&times[rank]));
    balance_decide(&trainer->balance, batch_schedule, step + STEPS_IN_FLIGHT - 1,
                   context_is_root(trainer->model->context));
}

/* A step's times are known once it has finished, so the next step with its slot carries them. */
static rondo_status read_times(rondo_trainer *trainer, int64_t step)
{
    struct in_flight_step *pending = trainer_pending(trainer, step);
    note_times(trainer, step - STEPS_IN_FLIGHT, pending->total->times);
    if (trainer->batch_schedule.firsts)
        rebalance(trainer, step, pending->total->times);
    pending->times.progress_overhead = pending->progress_overhead;
    TRY(stopwatch_read(&pending->watch, pending->times.spent));
    return pending->profiled ? profile_finish_step(trainer->profile, step) : RONDO_OK;
}

/* Collective. Exchanges the times that no step has carried yet. */
static rondo_status settle_times(rondo_trainer *trainer)
{
    while (trainer->split_until < trainer->progress.step) {
        const int64_t step = trainer->split_until + 1;
        struct step_times *times = NULL;
        TRY(group_all_gather(trainer->model->context->group, &trainer_pending(trainer, step)->times,
                             sizeof *times, (void **)&times));
        note_times(trainer, step, times);
        free(times);
    }
    return profile_write(trainer->profile);
}

static rondo_status finish_step(rondo_trainer *trainer)
{
    rondo_progress *progress = &trainer->progress;
    const int64_t step = progress->step + 1;
    const struct span batch = batch_schedule_step(&trainer->batch_schedule, step);
    const struct in_flight_step *pending = trainer_pending(trainer, step);
    const struct step_report *report = pending->report;
    TRY(buckets_await(&trainer->buckets, pending->reported));
    const double loss = report->accumulator[ACCUMULATOR_LOSS] / (double)batch.count,
                 now = clock_seconds();
    if (report->blocked)
        return stop_together(trainer, step, loss);
    trainer->model->parameters.steps++;
    progress->step = step;
    progress->epoch = batch.epoch + 1;
    progress->loss = loss;
    progress->lr = trainer_lr(trainer, step);
    progress->images += batch.count;
    progress->seconds += now - trainer->busy_since;
    trainer->stop_agreed |= pending->total->stop > 0;
    trainer->busy_since = now;
    return read_times(trainer, step);
}

/* The first failure ends the run, and every later call repeats it. */
static rondo_status keep_failure(rondo_trainer *trainer, int64_t step, rondo_status status)
{
    if (status == RONDO_ERROR_DEVICE || status == RONDO_ERROR_COMM) {
        trainer->buckets.broken = true;
        rondo_fail(status, "step %" PRId64 ": %s", step, rondo_error_message());
    }
    if (status == RONDO_OK)
        return status;
    error_keep(&trainer->failure, status);
    trainer->buckets.broken |= trainer->buckets.started > 0;
    /* No thread may go on with MPI behind the caller's back. A GPU's transports have none, and
     * aborting NCCL can take seconds, in which the failure should be reported. */
    if (trainer->buckets.started > 0 && trainer->device->kind == RONDO_DEVICE_CPU)
        buckets_close(&trainer->buckets);
    return error_restore(&trainer->failure);
}

static rondo_status finish_all_but(rondo_trainer *trainer, int64_t in_flight)
{
    while (trainer->progress.step < trainer->started - in_flight)
        TRY(keep_failure(trainer, trainer->progress.step + 1, finish_step(trainer)));
    return RONDO_OK;
}

rondo_status rondo_trainer_step(rondo_trainer *trainer)
{
    REQUIRE(trainer);
    TRY(error_restore(&trainer->failure));
    if (trainer->started == trainer->options.steps)
        return FAIL(RONDO_ERROR_INPUT, "the run has taken all of its %" PRId64 " steps",
                    trainer->started);
    if (trainer->average_swapped)
        return FAIL(RONDO_ERROR_INPUT, "the model holds the moving average; call "
                                       "rondo_trainer_swap_average again before the next step");
    if (trainer->started == trainer->progress.step)
        trainer->busy_since = clock_seconds();
    const int64_t step = ++trainer->started;
    TRY(keep_failure(trainer, step, in_range("step", queue_step, trainer, step)));
    return finish_all_but(trainer,
                          trainer->device->kind == RONDO_DEVICE_CPU ? 0 : STEPS_IN_FLIGHT - 1);
}

rondo_status rondo_trainer_wait(rondo_trainer *trainer)
{
    REQUIRE(trainer);
    TRY(error_restore(&trainer->failure));
    TRY(finish_all_but(trainer, 0));
    return keep_failure(trainer, trainer->progress.step, settle_times(trainer));
}

rondo_status rondo_trainer_swap_average(rondo_trainer *trainer)
{
    REQUIRE(trainer);
    if (!trainer->updater.average)
        return FAIL(RONDO_ERROR_INPUT, "this trainer keeps no moving average; set --ema");
    TRY(rondo_trainer_wait(trainer));
    trainer->average_swapped = !trainer->average_swapped;
    return updater_swap_average(&trainer->updater);
}
