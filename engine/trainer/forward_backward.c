/* Adding a rank's micro-batches to a step's gradients. */
#include "engine/trainer/profile.h"
#include "engine/trainer/trainer.h"
#include "util/numeric.h"

static int own_rank(const rondo_trainer *trainer)
{
    return rondo_group_rank(trainer->model->context->group);
}

static struct in_flight_step *current_pending(rondo_trainer *trainer)
{
    return trainer_pending(trainer, trainer->started);
}

static rondo_status lap(rondo_trainer *trainer, enum activity activity)
{
    return stopwatch_lap(&current_pending(trainer)->watch, activity, NO_PASS);
}

static rondo_status lap_pass(void *watch, int pass)
{
    return stopwatch_lap(watch, SPENT_ON_COMPUTE, pass);
}

/* Runs the program's passes [first, end); in a profiled step, with a lap for each. */
static rondo_status run_passes(rondo_trainer *trainer, struct program *program, int first, int end,
                               const struct batch *batch)
{
    struct in_flight_step *pending = current_pending(trainer);
    if (pending->profiled)
        TRY(lap(trainer, SPENT_ON_COMPUTE));
    program->observer =
        pending->profiled ? (struct observer){lap_pass, &pending->watch} : (struct observer){0};
    return program_run(program, first, end, batch);
}

/* A rank reads its share a micro-batch at a time, or with --sync-bn all at once. */
bool trainer_next_request(void *user, struct loader_request *request)
{
    rondo_trainer *trainer = user;
    if (batch_schedule_full_share(&trainer->batch_schedule, own_rank(trainer)) == 0)
        return false;
    for (; trainer->reading.step <= trainer->options.steps;
         trainer->reading.step++, trainer->reading.taken = 0) {
        const struct span share = batch_schedule_share(&trainer->batch_schedule,
                                                       trainer->reading.step, own_rank(trainer));
        const int64_t count =
            min64(share.count - trainer->reading.taken, trainer->prefetcher.options.batch);
        if (count == 0)
            continue;
        *request = (struct loader_request){
            .epoch = share.epoch, .first = share.first + trainer->reading.taken, .count = count};
        trainer->reading.taken += count;
        return true;
    }
    return false;
}

/* A rank that cannot read its samples gets a batch of none. It still joins the gradients, with its
 * failure status flag set, which brings all ranks to the same stop, where they learn the cause. */
static rondo_status read_batch(rondo_trainer *trainer, int64_t step, int64_t first,
                               struct batch *batch)
{
    *batch = (struct batch){0};
    if (trainer->local_error.status != RONDO_OK)
        return RONDO_OK;
    TRY(lap(trainer, SPENT_ON_COMPUTE));
    const rondo_status status = prefetcher_next(&trainer->prefetcher, batch);
    if (status == RONDO_ERROR_DEVICE || status == RONDO_ERROR_COMM)
        return status;
    if (status != RONDO_OK) {
        error_keep(&trainer->local_error, status);
        batch->count = 0;
    }
    batch->rng_key = (struct rng_key){trainer->options.seed, step, first};
    TRY(lap(trainer, SPENT_ON_INPUT));
    return current_pending(trainer)->profiled ? profile_note_read(trainer->profile, batch->count)
                                              : RONDO_OK;
}

static rondo_status run_micro_batch(rondo_trainer *trainer, const struct batch *batch, bool last)
{
    struct program *program = &trainer->programs[0];
    int first = program->forward_begin;
    int64_t fixed = 0;
    for (int i = 0; i < trainer->cut_count; first = trainer->cuts[i++]) {
        TRY(run_passes(trainer, program, first, trainer->cuts[i], batch));
        const int64_t finished = min64(program->passes[trainer->cuts[i] - 1].floats_finished,
                                       program->parameters->status_flags);
        if (trainer->options.reproducible)
            TRY(fixed_point_add(&trainer->fixed, fixed, finished, batch->count));
        fixed = finished;
        if (last)
            TRY(buckets_offer(&trainer->buckets, finished));
    }
    return RONDO_OK;
}

static rondo_status add_in_turn(rondo_trainer *trainer, int64_t step, struct span share)
{
    for (int64_t done = 0; done < share.count;) {
        struct batch batch;
        TRY(read_batch(trainer, step, share.first + done, &batch));
        if (batch.count == 0)
            break;
        done += batch.count;
        TRY(run_micro_batch(trainer, &batch, done == share.count));
    }
    return RONDO_OK;
}

/* What one pass of an operation has added to the gradients. */
static rondo_status fix_gradients_of(const rondo_trainer *trainer,
                                     const struct operation *operation, bool backward,
                                     int64_t samples)
{
    for (int i = 0; i < operation->layer.parameter_count; i++) {
        const struct parameter *item = &trainer->model->parameters.items[operation->parameters[i]];
        const enum parameter_role role = item->spec.role;
        if (backward ? role == PARAMETER_TRAINED
                     : role == PARAMETER_STATISTIC || role == PARAMETER_ACCUMULATOR)
            TRY(fixed_point_add(&trainer->fixed, item->offset,
                                item->offset + parameter_elements(&item->spec), samples));
    }
    return RONDO_OK;
}

/* Runs one of the programs' passes on each micro-batch in `held`. `shares` may be NULL. */
static rondo_status run_on_each(rondo_trainer *trainer, int at, const struct batch *held,
                                const struct layer_shares *shares)
{
    const int64_t micro_batch = trainer->options.micro_batch;
    for (int64_t i = 0; i * micro_batch < held->count; i++) {
        struct program *program = &trainer->programs[i];
        struct batch batch =
            prefetcher_part(&trainer->prefetcher, held, i * micro_batch, micro_batch);
        struct layer_shares own = shares ? *shares : (struct layer_shares){0};
        own.index += i;
        batch.shares = shares ? &own : NULL;
        TRY(run_passes(trainer, program, at, at + 1, &batch));
        if (trainer->options.reproducible)
            TRY(fix_gradients_of(trainer, program->passes[at].operation,
                                 at >= program->backward_begin, batch.count));
    }
    return RONDO_OK;
}

/* Each row of the table comes from one rank, and is zero on the others. So summing gathers the rows
 * exactly, and the layer joins them in an order that knows nothing of ranks. */
static rondo_status run_shared(rondo_trainer *trainer, int64_t step, int at,
                               const struct batch *held)
{
    const struct batch_schedule *batch_schedule = &trainer->batch_schedule;
    struct layer_shares shares = {
        .measuring = true,
        .table = trainer->share_table,
        .count = batch_schedule_micro_batches(batch_schedule, step),
        .index = batch_schedule_first_of_rank(batch_schedule, step, own_rank(trainer)),
        .each = batch_schedule->micro_batch,
        .samples = batch_schedule_step(batch_schedule, step).count,
    };
    const int64_t floats =
        shares.count * 2 * trainer->programs[0].passes[at].operation->layer.output.c;
    TRY(trainer->device->ops->zero(trainer->device, STREAM_COMPUTE, shares.table,
                                   floats * (int64_t)sizeof(float)));
    TRY(run_on_each(trainer, at, held, &shares));
    if (trainer->buckets.collective) {
        TRY(lap(trainer, SPENT_ON_COMPUTE));
        TRY(buckets_all_reduce(&trainer->buckets, shares.table, floats));
        TRY(lap(trainer, SPENT_ON_ALL_REDUCE));
    }
    shares.measuring = false;
    return run_on_each(trainer, at, held, &shares);
}

/* With --sync-bn, all micro-batches on all ranks go through the layers side by side. */
static rondo_status add_side_by_side(rondo_trainer *trainer, int64_t step, struct span share)
{
    struct batch held = {0};
    if (share.count > 0)
        TRY(read_batch(trainer, step, share.first, &held));
    const struct program *program = &trainer->programs[0];
    for (int at = program->forward_begin; at < program->pass_count; at++)
        TRY(program->passes[at].operation->layer.uses_batch_stats
                ? run_shared(trainer, step, at, &held)
                : run_on_each(trainer, at, &held, NULL));
    return RONDO_OK;
}

rondo_status trainer_add_share(rondo_trainer *trainer, int64_t step)
{
    const struct span share =
        batch_schedule_share(&trainer->batch_schedule, step, own_rank(trainer));
    return trainer->options.sync_bn ? add_side_by_side(trainer, step, share)
                                    : add_in_turn(trainer, step, share);
}
