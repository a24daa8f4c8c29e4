/* One training step. It only queues work: the device decides whether the update is safe, and the
 * host reads that decision later, at the same point on every rank. */
#include "core/clock.h"
#include "engine/trainer.h"
#include "optim/schedule.h"

#include <inttypes.h>
#include <math.h>

static const float STATISTICS_MOMENTUM = 0.1F;

static int64_t first_micro_batch(const rondo_trainer *trainer, int64_t step, int ranks_later)
{
    return timetable_first_of_rank(&trainer->timetable, step,
                                   rondo_group_rank(trainer->model->context->group) + ranks_later);
}

static int64_t own_micro_batches(const rondo_trainer *trainer, int64_t step)
{
    return first_micro_batch(trainer, step, 1) - first_micro_batch(trainer, step, 0);
}

bool trainer_next_request(void *user, struct loader_request *request)
{
    rondo_trainer *trainer = user;
    if (own_micro_batches(trainer, 1) == 0) /* no step has more than the first */
        return false;
    for (; trainer->reading.step <= trainer->options.steps;
         trainer->reading.step++, trainer->reading.taken = 0) {
        const int64_t step = trainer->reading.step;
        if (trainer->reading.taken == own_micro_batches(trainer, step))
            continue;
        const struct span span =
            timetable_micro_batch(&trainer->timetable, step,
                                  first_micro_batch(trainer, step, 0) + trainer->reading.taken++);
        *request =
            (struct loader_request){.epoch = span.epoch, .first = span.first, .count = span.count};
        return true;
    }
    return false;
}

static rondo_status run_micro_batch(rondo_trainer *trainer, const struct batch *batch, bool last)
{
    struct program *program = &trainer->program;
    int first = program->forward_begin;
    for (int i = 0; i < trainer->cut_count; first = trainer->cuts[i++]) {
        TRY(program_run(program, first, trainer->cuts[i], batch));
        if (last)
            TRY(buckets_offer(&trainer->buckets,
                              program->steps[trainer->cuts[i] - 1].floats_finished));
    }
    return RONDO_OK;
}

static float *device_gauges(const rondo_trainer *trainer)
{
    return trainer->model->parameters.sums + trainer->model->parameters.gauges;
}

static rondo_status send_gauges(rondo_trainer *trainer, int64_t step)
{
    const double waited = loader_seconds_waited(trainer->feeder.loader);
    struct gauges *own = &trainer->reports[step % STEPS_IN_FLIGHT].own;
    own->failure = trainer->local_error.status == RONDO_OK ? 0 : NAN;
    own->input_wait = (float)(waited - trainer->input_waited);
    own->stop = trainer->stop_asked;
    trainer->input_waited = waited;
    return trainer->device->ops->copy(trainer->device, STREAM_COMPUTE, device_gauges(trainer), own,
                                      sizeof *own);
}

/* A rank that cannot read its samples still joins the sums, with its failure gauge set. That brings
 * all ranks to the same stop, where they learn the cause. */
static rondo_status add_gradients(rondo_trainer *trainer, int64_t step)
{
    const int64_t count = own_micro_batches(trainer, step);
    for (int64_t i = 0; i < count && trainer->local_error.status == RONDO_OK; i++) {
        struct batch batch;
        const rondo_status status = feeder_next(&trainer->feeder, &batch);
        if (status == RONDO_ERROR_DEVICE || status == RONDO_ERROR_COMM)
            return status;
        const struct span span = timetable_micro_batch(&trainer->timetable, step,
                                                       first_micro_batch(trainer, step, 0) + i);
        batch.draw = (struct draw){trainer->options.seed, step, span.first};
        if (status != RONDO_OK) {
            error_keep(&trainer->local_error, status);
        } else if (i + 1 < count) {
            TRY(run_micro_batch(trainer, &batch, false));
        } else {
            TRY(send_gauges(trainer, step));
            return run_micro_batch(trainer, &batch, true);
        }
    }
    return send_gauges(trainer, step);
}

static struct optimizer_slice slice_of(const rondo_trainer *trainer, enum parameter_role role,
                                       int64_t step)
{
    const struct parameters *parameters = &trainer->model->parameters;
    const int64_t begin = parameters->region[role];
    return (struct optimizer_slice){
        .values = parameters->values + begin,
        .sums = parameters->sums + begin,
        .count = parameters->region[role + 1] - begin,
        .scale = 1 / (float)timetable_step(&trainer->timetable, step).count,
        .blocked = trainer->blocked,
    };
}

static rondo_status update(rondo_trainer *trainer, int64_t step)
{
    struct device *device = trainer->device;
    struct parameters *parameters = &trainer->model->parameters;
    const rondo_train_options *options = &trainer->options;
    const struct optimizer_slice trained = slice_of(trainer, PARAMETER_TRAINED, step);
    const struct optimizer_slice statistics = slice_of(trainer, PARAMETER_STATISTIC, step);
    const struct sgd_settings sgd = {(float)schedule_rate(options, step), (float)options->momentum,
                                     (float)options->weight_decay};
    parameters->version++;
    TRY(trainer->optimizer->check_finite(device, parameters->sums,
                                         parameters->region[PARAMETER_CONSTANT], trainer->blocked));
    TRY(trainer->optimizer->sgd(device, &trained, trainer->velocity, sgd));
    return statistics.count
               ? trainer->optimizer->move_statistics(device, &statistics, STATISTICS_MOMENTUM)
               : RONDO_OK;
}

static rondo_status send_report(rondo_trainer *trainer, int64_t step)
{
    struct device *device = trainer->device;
    struct step_report *report = &trainer->reports[step % STEPS_IN_FLIGHT];
    float *tally = model_tally(trainer->model);
    TRY(device->ops->copy(device, STREAM_COMPUTE, report->tally, tally, sizeof report->tally));
    TRY(device->ops->copy(device, STREAM_COMPUTE, &report->blocked, trainer->blocked,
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
    return buckets_finish(&trainer->buckets);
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
                "%s is not finite at step %" PRId64
                ", so its update was not applied; try a smaller --lr or more --warmup-steps, and "
                "check the images for NaN and huge values",
                isfinite(loss) ? "a gradient" : "the loss", step);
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
    progress->lr = schedule_rate(&trainer->options, step);
    progress->images += batch.count;
    progress->seconds += now - trainer->busy_since;
    progress->input_wait_seconds += (double)report->total.input_wait / trainer->timetable.ranks;
    trainer->stop_agreed |= report->total.stop > 0;
    trainer->busy_since = now;
    return RONDO_OK;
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
