/* One training step. It only queues work: the device decides whether the update is safe, and the
 * host reads that decision later, at the same point on every rank. */
#include "core/clock.h"
#include "core/numeric.h"
#include "engine/trainer/trainer.h"

#include <inttypes.h>
#include <math.h>

/* The first of the ranks whose compute times a step's gauges carry. */
static int first_timed_rank(const rondo_trainer *trainer, int64_t step)
{
    return (int)(step % ceil_div(trainer->timetable.ranks, TIMED_RANKS)) * TIMED_RANKS;
}

static float *device_gauges(const rondo_trainer *trainer)
{
    return trainer->model->parameters.sums + trainer->model->parameters.gauges;
}

static rondo_status send_gauges(rondo_trainer *trainer, int64_t step)
{
    const double waited = loader_seconds_waited(trainer->feeder.loader);
    struct gauges *own = &trainer->reports[step % STEPS_IN_FLIGHT].own;
    *own = (struct gauges){0};
    own->failure = trainer->local_error.status == RONDO_OK ? 0 : NAN;
    own->input_wait = (float)(waited - trainer->input_waited);
    own->stop = trainer->stop_asked;
    const int place =
        rondo_group_rank(trainer->model->context->group) - first_timed_rank(trainer, step);
    if (place >= 0 && place < TIMED_RANKS)
        own->compute_seconds[place] = (float)trainer->computing[step % STEPS_IN_FLIGHT].seconds;
    trainer->input_waited = waited;
    return trainer->device->ops->copy(trainer->device, STREAM_COMPUTE, device_gauges(trainer), own,
                                      sizeof *own);
}

static rondo_status add_gradients(rondo_trainer *trainer, int64_t step)
{
    struct device *device = trainer->device;
    const int64_t slot = step % STEPS_IN_FLIGHT;
    TRY(device->ops->event_record(device, trainer->computing[slot].begin, STREAM_COMPUTE));
    TRY(trainer_add_share(trainer, step));
    return device->ops->event_record(device, trainer->computing[slot].end, STREAM_COMPUTE);
}

static rondo_status update(rondo_trainer *trainer, int64_t step)
{
    return updater_step(&trainer->updater, step, trainer_rate(trainer, step),
                        timetable_step(&trainer->timetable, step).count);
}

static rondo_status send_report(rondo_trainer *trainer, int64_t step)
{
    struct device *device = trainer->device;
    struct step_report *report = &trainer->reports[step % STEPS_IN_FLIGHT];
    float *tally = model_tally(trainer->model);
    TRY(device->ops->copy(device, STREAM_COMPUTE, report->tally, tally, sizeof report->tally));
    TRY(device->ops->copy(device, STREAM_COMPUTE, &report->blocked, trainer->updater.blocked,
                          sizeof report->blocked));
    TRY(device->ops->copy(device, STREAM_COMPUTE, &report->total, device_gauges(trainer),
                          sizeof report->total));
    TRY(device->ops->zero(device, STREAM_COMPUTE, tally, sizeof report->tally));
    return device->ops->event_record(device, trainer->reported[step % STEPS_IN_FLIGHT],
                                     STREAM_COMPUTE);
}

static rondo_status in_range(const char *name, rondo_status (*phase)(rondo_trainer *, int64_t),
                             rondo_trainer *trainer, int64_t step)
{
    trainer->device->ops->range_begin(name);
    const rondo_status status = phase(trainer, step);
    trainer->device->ops->range_end();
    return status;
}

static rondo_status join_gradients(rondo_trainer *trainer, int64_t step)
{
    const struct fixed_point *fixed = trainer->options.reproducible ? &trainer->fixed : NULL;
    TRY(send_gauges(trainer, step));
    if (fixed)
        TRY(fixed_point_add(fixed, trainer->model->parameters.gauges, fixed->count, 1));
    TRY(buckets_finish(&trainer->buckets));
    return fixed ? fixed_point_finish(fixed) : RONDO_OK;
}

static rondo_status queue_step(rondo_trainer *trainer, int64_t step)
{
    TRY(add_gradients(trainer, step));
    TRY(in_range("all-reduce", join_gradients, trainer, step));
    TRY(in_range("optimizer", update, trainer, step));
    return send_report(trainer, step);
}

static rondo_status stop_together(rondo_trainer *trainer, int64_t step, double loss)
{
    TRY(buckets_await(&trainer->buckets, trainer->reported[trainer->started % STEPS_IN_FLIGHT]));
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

/* A step's time is known once it has finished, so the next step with its slot carries it. */
static rondo_status share_times(rondo_trainer *trainer, int64_t step, const struct gauges *total)
{
    struct timetable *timetable = &trainer->timetable;
    const int first = first_timed_rank(trainer, step);
    for (int rank = first; rank < timetable->ranks && rank < first + TIMED_RANKS; rank++) {
        trainer->compute_seconds[rank] = total->compute_seconds[rank - first];
        if (timetable->firsts)
            balance_note(&trainer->balance, timetable, step - STEPS_IN_FLIGHT, rank,
                         trainer->compute_seconds[rank]);
    }
    if (timetable->firsts)
        balance_decide(&trainer->balance, timetable, step + STEPS_IN_FLIGHT - 1,
                       context_is_root(trainer->model->context));
    const int64_t slot = step % STEPS_IN_FLIGHT;
    return trainer->device->ops->seconds_between(trainer->device, trainer->computing[slot].begin,
                                                 trainer->computing[slot].end,
                                                 &trainer->computing[slot].seconds);
}

static rondo_status finish_step(rondo_trainer *trainer)
{
    rondo_progress *progress = &trainer->progress;
    const int64_t step = progress->step + 1;
    const struct span batch = timetable_step(&trainer->timetable, step);
    const struct step_report *report = &trainer->reports[step % STEPS_IN_FLIGHT];
    TRY(buckets_await(&trainer->buckets, trainer->reported[step % STEPS_IN_FLIGHT]));
    const double loss = report->tally[TALLY_LOSS] / (double)batch.count, now = clock_seconds();
    if (report->blocked)
        return stop_together(trainer, step, loss);
    trainer->model->parameters.steps++;
    progress->step = step;
    progress->epoch = batch.epoch + 1;
    progress->loss = loss;
    progress->lr = trainer_rate(trainer, step);
    progress->images += batch.count;
    progress->seconds += now - trainer->busy_since;
    progress->input_wait_seconds += (double)report->total.input_wait / trainer->timetable.ranks;
    trainer->stop_agreed |= report->total.stop > 0;
    trainer->busy_since = now;
    return share_times(trainer, step, &report->total);
}

/* The first failure ends the run, and every later call repeats it. */
static rondo_status keep_failure(rondo_trainer *trainer, int64_t step, rondo_status status)
{
    if (status == RONDO_ERROR_DEVICE || status == RONDO_ERROR_COMM) {
        trainer->buckets.broken = true;
        rondo_fail(status, "step %" PRId64 ": %s", step, rondo_error_message());
    }
    if (status != RONDO_OK)
        error_keep(&trainer->failure, status);
    return status;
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
    return finish_all_but(trainer, 0);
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
