#include "comm/buckets.h"

#include "core/clock.h"
#include "core/numeric.h"

#include <sched.h>

enum { ALIGNED_FLOATS = TENSOR_ALIGNMENT / sizeof(float) };

/* Nothing is left to hide the last bucket behind, so it is this much smaller than the others. */
enum { LAST_BUCKET_DIVISOR = 8 };

static const double SPIN_SECONDS = 200e-6;
enum { NAP_NANOSECONDS = 50000 };

/* Buckets are cut from the end, so the first takes the remainder. */
static int64_t bucket_end(const struct buckets *buckets, int64_t index)
{
    const int64_t later = buckets->count - 1 - index;
    return later == 0 ? buckets->floats
                      : max64(0, buckets->floats - buckets->last_floats -
                                     (later - 1) * buckets->bucket_floats);
}

rondo_status buckets_open(const struct collective_ops *transport, struct collective_options options,
                          void *data, int64_t floats, struct buckets *buckets)
{
    *buckets = (struct buckets){.device = options.device,
                                .group = options.group,
                                .timeout = options.timeout,
                                .data = data,
                                .wire = options.wire,
                                .floats = floats,
                                .unrounded_from = floats - 1};
    if (rondo_group_size(options.group) == 1)
        return RONDO_OK;
    buckets->bucket_floats = round_up(options.bucket_floats, ALIGNED_FLOATS);
    buckets->last_floats = round_up(buckets->bucket_floats / LAST_BUCKET_DIVISOR, ALIGNED_FLOATS);
    buckets->count = 1 + ceil_div(max64(0, floats - buckets->last_floats), buckets->bucket_floats);
    options.bucket_floats = min64(buckets->bucket_floats, floats);
    options.bucket_count = buckets->count;
    return transport->open(&options, &buckets->collective);
}

int64_t buckets_within(const struct buckets *buckets, int64_t floats)
{
    int64_t count = 0;
    while (count < buckets->count && bucket_end(buckets, count) <= floats)
        count++;
    return count;
}

static rondo_status note(struct buckets *buckets, rondo_status status)
{
    buckets->broken |= status != RONDO_OK;
    return status;
}

rondo_status buckets_offer(struct buckets *buckets, int64_t floats)
{
    struct collective *collective = buckets->collective;
    if (!collective)
        return RONDO_OK;
    for (; buckets->started < buckets->count && bucket_end(buckets, buckets->started) <= floats;
         buckets->started++) {
        const int64_t begin = bucket_end(buckets, buckets->started - 1),
                      end = bucket_end(buckets, buckets->started);
        const bool spared = end > buckets->unrounded_from && buckets->wire == DTYPE_BF16;
        void *data = (char *)buckets->data + begin * summed_bytes(buckets->wire);
        TRY(note(buckets, collective->ops->start(collective, data, end - begin,
                                                 spared ? DTYPE_F32 : buckets->wire)));
    }
    return note(buckets, collective->ops->poll(collective));
}

rondo_status buckets_finish(struct buckets *buckets)
{
    if (!buckets->collective)
        return RONDO_OK;
    TRY(buckets_offer(buckets, buckets->floats));
    buckets->started = 0;
    return note(buckets, buckets->collective->ops->finish(buckets->collective));
}

rondo_status buckets_sum_between(struct buckets *buckets, float *data, int64_t floats)
{
    struct collective *collective = buckets->collective;
    const int64_t most = min64(buckets->bucket_floats, buckets->floats);
    for (int64_t done = 0; collective && done < floats; done += most) {
        TRY(note(buckets, collective->ops->start(collective, data + done,
                                                 min64(most, floats - done), DTYPE_F32)));
        TRY(note(buckets, collective->ops->finish(collective)));
    }
    return RONDO_OK;
}

rondo_status buckets_await(struct buckets *buckets, struct event *event)
{
    struct device *device = buckets->device;
    const double start = clock_seconds();
    for (;;) {
        bool done = false;
        TRY(note(buckets, device->ops->event_query(device, event, &done)));
        if (done)
            return RONDO_OK;
        if (buckets->collective) {
            TRY(note(buckets, buckets->collective->ops->poll(buckets->collective)));
            TRY(note(buckets, group_keep_waiting(buckets->group, start, buckets->timeout)));
        }
        /* The next step is already queued, so a long wait can leave its core to the loader. */
        if (clock_seconds() - start < SPIN_SECONDS)
            sched_yield();
        else
            nanosleep(&(struct timespec){.tv_nsec = NAP_NANOSECONDS}, NULL);
    }
}

void buckets_close(struct buckets *buckets)
{
    if (buckets->collective)
        buckets->collective->ops->close(buckets->collective, buckets->broken);
    buckets->collective = NULL;
}
