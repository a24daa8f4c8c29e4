/* Starting a trainer's steps, and taking in those that have finished. */
#include "engine/trainer/profile.h"
#include "engine/trainer/trainer.h"
#include "util/clock.h"

#include <inttypes.h>
#include <math.h>

static rondo_status stop_together(rondo_trainer *trainer, int64_t step, double loss)
{
    TRY(buckets_await(&trainer->step.buckets,
                      trainer_pending(trainer, trainer->started)->reported));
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

/* Takes in the ranks' times of a step, unless it has them already. */
static void note_times(rondo_trainer *trainer, int64_t step, const struct shared_times *times)
{
    const int ranks = trainer->batch_schedule.ranks;
    if (step <= trainer->split_until)
        return;
    trainer->split_until = step;
    split_add_step(&trainer->progress.split, times, ranks);
    trainer->progress.input_wait_seconds = trainer->progress.split.input;
    for (int row = 0; row < times_row_count(ranks); row++)
        trainer->compute_seconds[times_rank_in_row(ranks, step + STEPS_IN_FLIGHT, row)] =
            times_until_all_reduce(&times->rows[row]);
}

static void rebalance(rondo_trainer *trainer, int64_t step, const struct shared_times *times)
{
    struct batch_schedule *batch_schedule = &trainer->batch_schedule;
    for (int row = 0; row < times_row_count(batch_schedule->ranks); row++)
        balance_note(&trainer->balance, batch_schedule, step - STEPS_IN_FLIGHT,
                     times_rank_in_row(batch_schedule->ranks, step, row),
                     times_until_all_reduce(&times->rows[row]));
    balance_decide(&trainer->balance, batch_schedule, step + STEPS_IN_FLIGHT - 1,
                   context_is_root(trainer->model->context));
}

/* A step's times are known once it has finished, so the next step with its slot carries them. */
static rondo_status read_times(rondo_trainer *trainer, int64_t step)
{
    struct in_flight_step *pending = trainer_pending(trainer, step);
    note_times(trainer, step - STEPS_IN_FLIGHT, &pending->total->times);
    if (trainer->batch_schedule.firsts)
        rebalance(trainer, step, &pending->total->times);
    pending->times.progress_overhead = pending->progress_overhead;
    TRY(stopwatch_read(&pending->watch, pending->times.spent));
    return pending->profiled ? profile_finish_step(trainer->profile, step) : RONDO_OK;
}

/* Collective. Exchanges the times that no step has carried yet. */
static rondo_status settle_times(rondo_trainer *trainer)
{
    while (trainer->split_until < trainer->progress.step) {
        const int64_t step = trainer->split_until + 1;
        struct shared_times times;
        TRY(times_exchange(trainer->model->context->group, trainer_pending(trainer, step)->times,
                           step + STEPS_IN_FLIGHT, &times));
        note_times(trainer, step, &times);
    }
    return profile_write(trainer->profile);
}

void trainer_count_step(rondo_trainer *trainer, double loss)
{
    rondo_progress *progress = &trainer->progress;
    const struct span batch = batch_schedule_step(&trainer->batch_schedule, ++progress->step);
    const double now = clock_seconds();
    trainer->model->parameters.steps++;
    progress->epoch = batch.epoch + 1;
    progress->loss = loss;
    progress->lr = trainer_lr(trainer, progress->step);
    progress->images += batch.count;
    progress->seconds += now - trainer->busy_since;
    trainer->busy_since = now;
}

static double reported_loss(rondo_trainer *trainer, int64_t step)
{
    return trainer_pending(trainer, step)->report->accumulator[ACCUMULATOR_LOSS] /
           (double)batch_schedule_step(&trainer->batch_schedule, step).count;
}

static rondo_status finish_step(rondo_trainer *trainer)
{
    const int64_t step = trainer->progress.step + 1;
    const struct in_flight_step *pending = trainer_pending(trainer, step);
    TRY(buckets_await(&trainer->step.buckets, pending->reported));
    if (pending->report->found_inf)
        return stop_together(trainer, step, reported_loss(trainer, step));
    trainer_count_step(trainer, reported_loss(trainer, step));
    trainer->stop_agreed |= pending->total->stop > 0;
    return read_times(trainer, step);
}

bool trainer_salvage_step(rondo_trainer *trainer)
{
    const int64_t step = trainer->progress.step + 1;
    if (step > trainer->queued || trainer_pending(trainer, step)->report->found_inf)
        return false;
    trainer_count_step(trainer, reported_loss(trainer, step));
    return true;
}

/* The first failure ends the run, and every later call repeats it. */
static rondo_status keep_failure(rondo_trainer *trainer, int64_t step, rondo_status status)
{
    if (status == RONDO_ERROR_DEVICE || status == RONDO_ERROR_COMM) {
        trainer->step.buckets.broken = true;
        rondo_fail(status, "step %" PRId64 ": %s", step, rondo_error_message());
    }
    if (status == RONDO_OK)
        return status;
    error_keep(&trainer->failure, status);
    trainer->step.buckets.broken |= trainer->step.buckets.started > 0;
    /* No thread may go on with MPI behind the caller's back. A GPU's transports have none, and
     * aborting NCCL can take seconds, in which the failure should be reported. */
    if (trainer->step.buckets.started > 0 && trainer->device->kind == RONDO_DEVICE_CPU)
        buckets_close(&trainer->step.buckets);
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
        return REFUSE("the run has taken all of its %" PRId64 " steps", trainer->started);
    if (trainer->step.updater.swapped)
        return REFUSE("the model holds the moving average; call "
                      "rondo_trainer_swap_average again before the next step");
    if (trainer->started == trainer->progress.step)
        trainer->busy_since = clock_seconds();
    const int64_t step = ++trainer->started;
    TRY(keep_failure(trainer, step,
                     IN_RANGE(trainer->device, "step", trainer_queue_step(trainer))));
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
    if (!trainer->step.updater.average)
        return REFUSE("this trainer keeps no moving average; set --ema");
    TRY(rondo_trainer_wait(trainer));
    return updater_swap_average(&trainer->step.updater);
}
