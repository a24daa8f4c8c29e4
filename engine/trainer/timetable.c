#include "engine/trainer/timetable.h"

#include "engine/trainer/options.h"
#include "util/memory.h"
#include "util/numeric.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static int64_t even_first(const struct timetable *timetable, int64_t step, int rank)
{
    return share_begin(timetable_micro_batches(timetable, step), timetable->ranks, rank);
}

static rondo_status start_even(struct timetable *timetable)
{
    TRY(ALLOCATE(&timetable->earlier_firsts, timetable->ranks + 1));
    TRY(ALLOCATE(&timetable->firsts, timetable->ranks + 1));
    for (int rank = 0; rank <= timetable->ranks; rank++)
        timetable->firsts[rank] = even_first(timetable, 1, rank);
    return RONDO_OK;
}

rondo_status timetable_make(rondo_train_options *options, const rondo_dataset_info *data, int ranks,
                            struct timetable *timetable)
{
    *timetable = (struct timetable){0};
    TRY(train_options_check(options));
    if (options->batch_size > data->samples)
        return FAIL(RONDO_ERROR_INPUT,
                    "--batch-size %" PRId64 " is larger than the %" PRId64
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
    *timetable = (struct timetable){.samples = data->samples,
                                    .batch_size = options->batch_size,
                                    .micro_batch = options->micro_batch,
                                    .steps_per_epoch = per_epoch,
                                    .steps = options->steps,
                                    .ranks = ranks};
    const bool can_move = ranks > 1 && timetable_micro_batches(timetable, 1) > ranks;
    return options->balance && can_move ? start_even(timetable) : RONDO_OK;
}

void timetable_destroy(struct timetable *timetable)
{
    free(timetable->earlier_firsts);
    free(timetable->firsts);
}

struct span timetable_step(const struct timetable *timetable, int64_t step)
{
    const int64_t first = (step - 1) % timetable->steps_per_epoch * timetable->batch_size;
    return (struct span){(step - 1) / timetable->steps_per_epoch, first,
                         min64(timetable->batch_size, timetable->samples - first)};
}

int64_t timetable_micro_batches(const struct timetable *timetable, int64_t step)
{
    return ceil_div(timetable_step(timetable, step).count, timetable->micro_batch);
}

struct span timetable_micro_batch(const struct timetable *timetable, int64_t step, int64_t index)
{
    const struct span batch = timetable_step(timetable, step);
    const int64_t skipped = index * timetable->micro_batch;
    return (struct span){batch.epoch, batch.first + skipped,
                         min64(timetable->micro_batch, batch.count - skipped)};
}

int64_t timetable_first_of_rank(const struct timetable *timetable, int64_t step, int rank)
{
    if (!timetable->firsts || timetable_step(timetable, step).count < timetable->batch_size)
        return even_first(timetable, step, rank);
    return (step < timetable->shared_from ? timetable->earlier_firsts : timetable->firsts)[rank];
}

struct span timetable_share(const struct timetable *timetable, int64_t step, int rank)
{
    const struct span batch = timetable_step(timetable, step);
    const int64_t micro = timetable->micro_batch;
    const int64_t begin =
        min64(batch.count, timetable_first_of_rank(timetable, step, rank) * micro);
    const int64_t end =
        min64(batch.count, timetable_first_of_rank(timetable, step, rank + 1) * micro);
    return (struct span){batch.epoch, batch.first + begin, end - begin};
}

int64_t timetable_full_share(const struct timetable *timetable, int rank)
{
    return timetable->firsts ? timetable->firsts[rank + 1] - timetable->firsts[rank]
                             : even_first(timetable, 1, rank + 1) - even_first(timetable, 1, rank);
}

void timetable_reshare(struct timetable *timetable, int64_t from, const int64_t *shares)
{
    memcpy(timetable->earlier_firsts, timetable->firsts,
           (size_t)(timetable->ranks + 1) * sizeof *timetable->firsts);
    for (int rank = 0; rank < timetable->ranks; rank++)
        timetable->firsts[rank + 1] = timetable->firsts[rank] + shares[rank];
    timetable->shared_from = from;
}

static int64_t last_micro_batch(const struct timetable *timetable, int64_t step)
{
    return timetable_micro_batch(timetable, step, timetable_micro_batches(timetable, step) - 1)
        .count;
}

int64_t timetable_shortest(const struct timetable *timetable)
{
    const int64_t end_of_epoch = min64(timetable->steps, timetable->steps_per_epoch);
    return min64(last_micro_batch(timetable, 1), last_micro_batch(timetable, end_of_epoch));
}

void timetable_warn_if_uneven(const struct timetable *timetable)
{
    const int64_t batch = timetable->batch_size, micro = timetable->micro_batch;
    const int64_t busiest = min64(batch, timetable_first_of_rank(timetable, 1, 1) * micro);
    const double idle = 1 - (double)batch / ((double)busiest * timetable->ranks);
    if (idle > 0)
        rondo_log(idle >= 0.05 ? RONDO_LOG_WARNING : RONDO_LOG_INFO,
                  "a batch of %" PRId64 " in micro-batches of %" PRId64
                  " divides unevenly among %d ranks: the busiest takes %" PRId64
                  " samples, so the ranks idle %.1f%% of the time; a --batch-size that is a "
                  "multiple of %" PRId64 " avoids that",
                  batch, micro, timetable->ranks, busiest, 100 * idle, micro * timetable->ranks);
}
