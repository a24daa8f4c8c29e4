/* A trainer's step, from its batches to the update. It only queues work: the device decides whether
 * the update is safe, and progress.c reads that decision later, at the same point on every rank. */
#include "engine/trainer/profile.h"
#include "engine/trainer/trainer.h"
#include "util/numeric.h"

#include <math.h>

static int own_rank(const rondo_trainer *trainer)
{
    return rondo_group_rank(trainer->model->context->group);
}

/* A rank that cannot read its samples gets a batch of none. It still joins the all-reduce, with its
 * failure flag set, which brings all ranks to the same stop, where they learn the cause. */
static rondo_status read_batch(rondo_trainer *trainer, int64_t first, struct batch *batch)
{
    *batch = (struct batch){0};
    if (trainer->local_error.status != RONDO_OK)
        return RONDO_OK;
    TRY(step_lap(&trainer->step, SPENT_ON_COMPUTE));
    const rondo_status status = prefetcher_next(&trainer->prefetcher, batch);
    if (status == RONDO_ERROR_DEVICE || status == RONDO_ERROR_COMM)
        return status;
    if (status != RONDO_OK) {
        error_keep(&trainer->local_error, status);
        batch->count = 0;
    }
    batch->rng_key = (struct rng_key){trainer->options.seed, trainer->started, first};
    TRY(step_lap(&trainer->step, SPENT_ON_INPUT));
    return trainer->step.profiled ? profile_note_read(trainer->profile, batch->count) : RONDO_OK;
}

static rondo_status accumulate_gradients(rondo_trainer *trainer, struct span local)
{
    for (int64_t done = 0; done < local.count;) {
        struct batch batch;
        TRY(read_batch(trainer, local.first + done, &batch));
        if (batch.count == 0)
            break;
        done += batch.count;
        TRY(step_forward(&trainer->step, &batch));
        TRY(step_backward(&trainer->step, &batch, done == local.count));
    }
    return RONDO_OK;
}

/* With --sync-bn, a rank reads its whole local batch at once. */
static rondo_status accumulate_synced(rondo_trainer *trainer, struct span local)
{
    const struct batch_schedule *schedule = &trainer->batch_schedule;
    const int64_t number = trainer->started, micro_batch = schedule->micro_batch;
    struct batch whole = {0};
    if (local.count > 0)
        TRY(read_batch(trainer, local.first, &whole));
    const struct synced_batches synced = {
        trainer->held,
        ceil_div(whole.count, micro_batch),
        {.count = batch_schedule_micro_batches(schedule, number),
         .index = batch_schedule_first_of_rank(schedule, number, own_rank(trainer)),
         .each = micro_batch,
         .samples = batch_schedule_step(schedule, number).count}};
    for (int64_t i = 0; i < synced.count; i++)
        trainer->held[i] =
            prefetcher_part(&trainer->prefetcher, &whole, i * micro_batch, micro_batch);
    const struct program *program = &trainer->step.programs[0];
    return step_run_synced(&trainer->step, program->forward_begin, program->pass_count, &synced);
}

static float *device_flags(const rondo_trainer *trainer)
{
    return trainer->model->parameters.gradients + trainer->model->parameters.status_flags;
}

static rondo_status set_status_flags(rondo_trainer *trainer, const struct in_flight_step *pending)
{
    *pending->own = (struct status_flags){0};
    pending->own->failure = trainer->local_error.status == RONDO_OK ? 0 : NAN;
    pending->own->stop = trainer->stop_asked;
    times_add(&pending->own->times, pending->times, own_rank(trainer),
              trainer->batch_schedule.ranks, trainer->started);
    return trainer->device->ops->copy(trainer->device, STREAM_COMPUTE, device_flags(trainer),
                                      pending->own, sizeof *pending->own);
}

static rondo_status forward_and_backward(rondo_trainer *trainer, struct in_flight_step *pending,
                                         struct span local)
{
    const struct buckets *buckets = &trainer->step.buckets;
    const bool spare_core = trainer->model->context->has_spare_core;
    const double overhead = buckets_progress_overhead(buckets, spare_core);
    TRY(trainer->options.sync_bn ? accumulate_synced(trainer, local)
                                 : accumulate_gradients(trainer, local));
    pending->progress_overhead = (float)(buckets_progress_overhead(buckets, spare_core) - overhead);
    return set_status_flags(trainer, pending);
}

static rondo_status download_report(rondo_trainer *trainer, const struct in_flight_step *pending)
{
    struct device *device = trainer->device;
    struct step_report *report = pending->report;
    float *loss = model_accumulator(trainer->model);
    TRY(device->ops->copy(device, STREAM_COMPUTE, report->accumulator, loss,
                          sizeof report->accumulator));
    TRY(device->ops->copy(device, STREAM_COMPUTE, &report->found_inf,
                          trainer->step.updater.found_inf, sizeof report->found_inf));
    TRY(device->ops->copy(device, STREAM_COMPUTE, pending->total, device_flags(trainer),
                          sizeof *pending->total));
    TRY(device->ops->zero(device, STREAM_COMPUTE, loss, sizeof report->accumulator));
    return device->ops->event_record(device, pending->reported, STREAM_COMPUTE);
}

rondo_status trainer_queue_step(rondo_trainer *trainer)
{
    struct step *step = &trainer->step;
    struct device *device = trainer->device;
    const int64_t number = trainer->started, bytes_before = device->bytes_moved;
    const int64_t samples = batch_schedule_step(&trainer->batch_schedule, number).count;
    const struct span local =
        batch_schedule_local_batch(&trainer->batch_schedule, number, own_rank(trainer));
    const rondo_update_options update = trainer_update_options(trainer, number);
    struct in_flight_step *pending = trainer_pending(trainer, number);
    step->watch = &pending->watch;
    step->profiled = pending->profiled = profile_begin_step(trainer->profile, number);
    TRY(stopwatch_start(step->watch));

    TRY(trainer_scale_loss(trainer, pending->loss_scale));
    TRY(forward_and_backward(trainer, pending, local));
    TRY(IN_RANGE(device, "all-reduce", step_all_reduce(step)));
    TRY(IN_RANGE(device, "optimizer", updater_step(&step->updater, &update, number, samples)));

    TRY(step_lap(step, SPENT_ON_OPTIMIZER));
    if (local.count > 0)
        trainer->info.bytes_moved_per_image =
            (double)(device->bytes_moved - bytes_before) / (double)local.count;
    TRY(download_report(trainer, pending));
    trainer->queued = number;
    return RONDO_OK;
}
