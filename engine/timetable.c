#include "engine/timetable.h"

#include "core/numeric.h"

#include <float.h>
#include <inttypes.h>

static const int64_t MAX_STEPS = INT64_C(1000000000000);
static const int64_t MAX_BATCH = 1 << 24; /* fp32 sums count samples exactly this far */
static const int64_t MIN_BUCKET_BYTES = 1024, MAX_BUCKET_BYTES = 1 << 30;

static rondo_status check_count(const char *flag, int64_t value, int64_t least, int64_t most)
{
    if (value < least || value > most)
        return FAIL(RONDO_ERROR_INPUT, "%s must be from %" PRId64 " to %" PRId64 ", not %" PRId64,
                    flag, least, most, value);
    return RONDO_OK;
}

static rondo_status check_amount(const char *flag, double value, double most)
{
    if (!(value >= 0 && value <= most))
        return FAIL(RONDO_ERROR_INPUT, "%s must be from 0 to %g, not %g", flag, most, value);
    return RONDO_OK;
}

static rondo_status check_options(const rondo_train_options *options)
{
    if (options->steps == 0)
        TRY(check_count("--epochs", options->epochs, 1, MAX_STEPS));
    else
        TRY(check_count("--steps", options->steps, 1, MAX_STEPS));
    TRY(check_count("--batch-size", options->batch_size, 1, MAX_BATCH));
    if (options->micro_batch != 0)
        TRY(check_count("--micro-batch", options->micro_batch, 1, MAX_BATCH));
    if (options->bucket_bytes != 0)
        TRY(check_count("--bucket-bytes", options->bucket_bytes, MIN_BUCKET_BYTES,
                        MAX_BUCKET_BYTES));
    TRY(check_count("--last-batch", options->last_batch, 0, RONDO_LAST_BATCH_KEEP));
    TRY(check_count("--optimizer", options->optimizer, 0, RONDO_OPTIMIZER_SGD));
    TRY(check_count("--schedule", options->schedule, 0, RONDO_SCHEDULE_CONSTANT));
    TRY(check_count("--wire", options->wire, 0, RONDO_PRECISION_BF16));
    TRY(check_amount("--lr", options->lr, FLT_MAX));
    TRY(check_amount("--momentum", options->momentum, 1));
    TRY(check_amount("--weight-decay", options->weight_decay, FLT_MAX));
    if (!(options->timeout > 0))
        return FAIL(RONDO_ERROR_INPUT, "--timeout must be above 0, not %g", options->timeout);
    return RONDO_OK;
}

rondo_status timetable_make(rondo_train_options *options, const rondo_dataset_info *data, int ranks,
                            struct timetable *timetable)
{
    TRY(check_options(options));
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
        options->micro_batch = ceil_div(options->batch_size, ranks);
    options->micro_batch = min64(options->micro_batch, options->batch_size);
    if (options->warmup_steps < 0)
        options->warmup_steps = options->steps / 20;
    *timetable = (struct timetable){data->samples, options->batch_size, options->micro_batch,
                                    per_epoch,     options->steps,      ranks};
    return RONDO_OK;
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
    return share_begin(timetable_micro_batches(timetable, step), timetable->ranks, rank);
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
