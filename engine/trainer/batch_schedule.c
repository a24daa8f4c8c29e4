#include "engine/trainer/batch_schedule.h"

#include "util/memory.h"
#include "util/numeric.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static int64_t even_first(const struct batch_schedule *schedule, int64_t step, int rank)
{
    return share_begin(batch_schedule_micro_batches(schedule, step), schedule->ranks, rank);
}

rondo_status batch_schedule_share(struct batch_schedule *schedule, int ranks, bool balance)
{
    batch_schedule_destroy(schedule);
    schedule->earlier_firsts = schedule->firsts = NULL;
    schedule->rebalanced_at = 0;
    schedule->ranks = ranks;
    if (!balance || ranks == 1 || batch_schedule_micro_batches(schedule, 1) <= ranks)
        return RONDO_OK;
    TRY(ALLOCATE(&schedule->earlier_firsts, schedule->ranks + 1));
    TRY(ALLOCATE(&schedule->firsts, schedule->ranks + 1));
    for (int rank = 0; rank <= schedule->ranks; rank++)
        schedule->firsts[rank] = even_first(schedule, 1, rank);
    return RONDO_OK;
}

rondo_status batch_schedule_make(rondo_train_options *options, const rondo_dataset_info *data,
                                 int ranks, struct batch_schedule *schedule)
{
    *schedule = (struct batch_schedule){0};
    TRY(train_options_check(options));
    if (options->batch_size > data->samples)
        return REFUSE("--batch-size %" PRId64 " is larger than the %" PRId64
                      " samples in %s; choose a smaller batch",
                      options->batch_size, data->samples, data->path);
    const bool keep = options->last_batch == RONDO_LAST_BATCH_KEEP;
    const int64_t per_epoch =
        keep ? ceil_div(data->samples, options->batch_size) : data->samples / options->batch_size;
    if (options->steps == 0) {
        TRY(check_count("--epochs", options->epochs, 1, MAX_STEPS / per_epoch));
        options->steps = options->epochs * per_epoch;
    }
    options->epochs = ceil_div(options->steps, per_epoch);
    if (options->micro_batch == 0)
        options->micro_batch = options->reproducible || options->balance
                                   ? RONDO_FIXED_MICRO_BATCH
                                   : ceil_div(options->batch_size, ranks);
    options->micro_batch = min64(options->micro_batch, options->batch_size);
    if (options->warmup_steps < 0)
        options->warmup_steps = options->steps / 20;
    *schedule = (struct batch_schedule){.samples = data->samples,
                                        .batch_size = options->batch_size,
                                        .micro_batch = options->micro_batch,
                                        .steps_per_epoch = per_epoch,
                                        .steps = options->steps};
    for (int64_t i = 0; i < options->milestone_count; i++)
        schedule->milestones[i] = options->milestones[i];
    options->milestones = schedule->milestones;
    return batch_schedule_share(schedule, ranks, options->balance);
}

void batch_schedule_destroy(struct batch_schedule *schedule)
{
    free(schedule->earlier_firsts);
    free(schedule->firsts);
}

struct span batch_schedule_step(const struct batch_schedule *schedule, int64_t step)
{
    const int64_t first = (step - 1) % schedule->steps_per_epoch * schedule->batch_size;
    return (struct span){(step - 1) / schedule->steps_per_epoch, first,
                         min64(schedule->batch_size, schedule->samples - first)};
}

int64_t batch_schedule_micro_batches(const struct batch_schedule *schedule, int64_t step)
{
    return ceil_div(batch_schedule_step(schedule, step).count, schedule->micro_batch);
}

int64_t batch_schedule_first_of_rank(const struct batch_schedule *schedule, int64_t step, int rank)
{
    if (!schedule->firsts || batch_schedule_step(schedule, step).count < schedule->batch_size)
        return even_first(schedule, step, rank);
    return (step < schedule->rebalanced_at ? schedule->earlier_firsts : schedule->firsts)[rank];
}

struct span batch_schedule_local_batch(const struct batch_schedule *schedule, int64_t step,
                                       int rank)
{
    const struct span batch = batch_schedule_step(schedule, step);
    const int64_t micro = schedule->micro_batch;
    const int64_t begin =
        min64(batch.count, batch_schedule_first_of_rank(schedule, step, rank) * micro);
    const int64_t end =
        min64(batch.count, batch_schedule_first_of_rank(schedule, step, rank + 1) * micro);
    return (struct span){batch.epoch, batch.first + begin, end - begin};
}

int64_t batch_schedule_local_count(const struct batch_schedule *schedule, int rank)
{
    return schedule->firsts ? schedule->firsts[rank + 1] - schedule->firsts[rank]
                            : even_first(schedule, 1, rank + 1) - even_first(schedule, 1, rank);
}

struct span batch_schedule_next(const struct batch_schedule *schedule, int rank, int64_t most,
                                struct batch_cursor *cursor)
{
    const bool has_work = batch_schedule_local_count(schedule, rank) > 0;
    for (; has_work && cursor->step <= schedule->steps; cursor->step++, cursor->taken = 0) {
        const struct span local = batch_schedule_local_batch(schedule, cursor->step, rank);
        const struct span next = {local.epoch, local.first + cursor->taken,
                                  min64(local.count - cursor->taken, most)};
        cursor->taken += next.count;
        if (next.count > 0)
            return next;
    }
    return (struct span){0};
}

void batch_schedule_rebalance(struct batch_schedule *schedule, int64_t from, const int64_t *shares)
{
    memcpy(schedule->earlier_firsts, schedule->firsts,
           (size_t)(schedule->ranks + 1) * sizeof *schedule->firsts);
    for (int rank = 0; rank < schedule->ranks; rank++)
        schedule->firsts[rank + 1] = schedule->firsts[rank] + shares[rank];
    schedule->rebalanced_at = from;
}

static int64_t last_micro_batch(const struct batch_schedule *schedule, int64_t step)
{
    return (batch_schedule_step(schedule, step).count - 1) % schedule->micro_batch + 1;
}

int64_t batch_schedule_shortest(const struct batch_schedule *schedule)
{
    const int64_t end_of_epoch = min64(schedule->steps, schedule->steps_per_epoch);
    return min64(last_micro_batch(schedule, 1), last_micro_batch(schedule, end_of_epoch));
}

void batch_schedule_warn_if_uneven(const struct batch_schedule *schedule)
{
    const int64_t batch = schedule->batch_size, micro = schedule->micro_batch;
    const int64_t busiest = min64(batch, batch_schedule_first_of_rank(schedule, 1, 1) * micro);
    const double idle = 1 - (double)batch / ((double)busiest * schedule->ranks);
    if (idle > 0)
        rondo_log(idle >= 0.05 ? RONDO_LOG_WARNING : RONDO_LOG_INFO,
                  "a batch of %" PRId64 " in micro-batches of %" PRId64
                  " divides unevenly among %d ranks: the busiest takes %" PRId64
                  " samples, so the ranks idle %.1f%% of the time; a --batch-size that is a "
                  "multiple of %" PRId64 " avoids that",
                  batch, micro, schedule->ranks, busiest, 100 * idle, micro * schedule->ranks);
}
