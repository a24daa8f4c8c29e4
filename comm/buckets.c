#include "comm/buckets.h"

#include "util/clock.h"
#include "util/numeric.h"

#include <sched.h>

enum { ALIGNED_FLOATS = TENSOR_ALIGNMENT / sizeof(float) };

static const double SPIN_SECONDS = 200e-6;
enum { NAP_NANOSECONDS = 50000 };

/* The host stays one to two times so many calls of buckets_throttle ahead of the GPU. */
enum { CALLS_PER_MARK = 32 };

struct bucket_cuts cut_buckets(int64_t floats, int64_t wished_bucket_floats)
{
    const int64_t each = round_up(wished_bucket_floats, ALIGNED_FLOATS);
    const int64_t last = round_up(each / LAST_BUCKET_DIVISOR, ALIGNED_FLOATS);
    return (struct bucket_cuts){floats, each, last, 1 + ceil_div(max64(0, floats - last), each)};
}

/* Buckets are cut from the end, so the first takes the remainder. */
int64_t bucket_end(const struct bucket_cuts *cuts, int64_t index)
{
    const int64_t later = cuts->count - 1 - index;
    return later == 0
               ? cuts->floats
               : max64(0, cuts->floats - cuts->last_floats - (later - 1) * cuts->bucket_floats);
}

rondo_status buckets_open(const struct collective_ops *transport, struct collective_options options,
                          void *data, int64_t floats, struct buckets *buckets)
{
    *buckets = (struct buckets){.device = options.device,
                                .group = options.group,
                                .timeout = options.timeout,
                                .data = data,
                                .wire = options.wire,
                                .unrounded_from = floats - 1,
                                .leaked = buckets->leaked};
    if (rondo_group_size(options.group) == 1)
        return RONDO_OK;
    buckets->cuts = cut_buckets(floats, options.bucket_floats);
    options.bucket_floats = min64(buckets->cuts.bucket_floats, floats);
    options.bucket_count = buckets->cuts.count;
    return transport->open(&options, &buckets->collective);
}

static enum dtype wire_until(const struct buckets *buckets, int64_t end)
{
    const bool spared = end > buckets->unrounded_from && buckets->wire == DTYPE_BF16;
    return spared ? DTYPE_F32 : buckets->wire;
}

int64_t bucket_wire_bytes(const struct buckets *buckets, const struct bucket_cuts *cuts,
                          int64_t index)
{
    const int64_t end = bucket_end(cuts, index);
    return (end - bucket_end(cuts, index - 1)) * dtype_bytes(wire_until(buckets, end));
}

int64_t buckets_within(const struct buckets *buckets, int64_t floats)
{
    int64_t count = 0;
    while (count < buckets->cuts.count && bucket_end(&buckets->cuts, count) <= floats)
        count++;
    return count;
}

static rondo_status note(struct buckets *buckets, rondo_status status)
{
    buckets->broken |= status != RONDO_OK;
    return status;
}

static rondo_status start_all_reduce(struct buckets *buckets, struct bucket bucket)
{
    TRY(buckets_throttle(buckets, STREAM_COMM));
    return buckets->collective->ops->start(buckets->collective, bucket);
}

static rondo_status start_bucket(struct buckets *buckets, int64_t index)
{
    struct device *device = buckets->device;
    const int64_t begin = bucket_end(&buckets->cuts, index - 1);
    const int64_t end = bucket_end(&buckets->cuts, index);

    const struct bucket bucket = {
        .data = (char *)buckets->data + begin * reduced_bytes(buckets->wire),
        .count = end - begin,
        .wire = wire_until(buckets, end),
        .reduced = buckets->timing_events ? buckets->timing_events[index].reduced : NULL,
    };
    if (buckets->timing_events)
        TRY(device->ops->event_record(device, buckets->timing_events[index].offered,
                                      STREAM_COMPUTE));
    return start_all_reduce(buckets, bucket);
}

static rondo_status start_within(struct buckets *buckets, int64_t floats)
{
    for (; buckets->started < buckets->cuts.count &&
           bucket_end(&buckets->cuts, buckets->started) <= floats;
         buckets->started++)
        TRY(note(buckets, start_bucket(buckets, buckets->started)));
    return RONDO_OK;
}

rondo_status buckets_mark_ready(struct buckets *buckets, int64_t floats)
{
    if (!buckets->collective)
        return RONDO_OK;
    TRY(start_within(buckets, floats));
    return note(buckets, buckets->collective->ops->poll(buckets->collective));
}

rondo_status buckets_finish(struct buckets *buckets)
{
    if (!buckets->collective)
        return RONDO_OK;
    TRY(start_within(buckets, buckets->cuts.floats));
    buckets->started = 0;
    return note(buckets, buckets->collective->ops->finish(buckets->collective));
}

rondo_status buckets_all_reduce(struct buckets *buckets, float *data, int64_t floats)
{
    struct collective *collective = buckets->collective;
    const int64_t most = min64(buckets->cuts.bucket_floats, buckets->cuts.floats);
    for (int64_t done = 0; collective && done < floats; done += most) {
        const struct bucket part = {data + done, min64(most, floats - done), DTYPE_F32, NULL};
        TRY(note(buckets, start_all_reduce(buckets, part)));
        TRY(note(buckets, collective->ops->finish(collective)));
    }
    return RONDO_OK;
}

double buckets_progress_overhead(const struct buckets *buckets, bool has_spare_core)
{
    const struct collective *collective = buckets->collective;
    return collective && collective->ops->progress_overhead_seconds
               ? collective->ops->progress_overhead_seconds(collective, has_spare_core)
               : 0;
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
            TRY(note(buckets,
                     group_keep_waiting(buckets->group, start,
                                        group_wait_limit(buckets->group, buckets->timeout))));
        }
        /* The next step is already queued, so a long wait can leave its core to the loader. */
        if (clock_seconds() - start < SPIN_SECONDS)
            sched_yield();
        else
            nanosleep(&(struct timespec){.tv_nsec = NAP_NANOSECONDS}, NULL);
    }
}

rondo_status buckets_wait(struct buckets *buckets)
{
    struct device *device = buckets->device;
    if (!buckets->collective)
        return RONDO_OK;
    if (!buckets->drained)
        TRY(device->ops->event_create(device, &buckets->drained));
    TRY(device->ops->event_record(device, buckets->drained, STREAM_COMPUTE));
    return buckets_await(buckets, buckets->drained);
}

rondo_status buckets_check(const struct buckets *buckets)
{
    return buckets->broken ? FAIL(RONDO_ERROR_COMM, "an earlier all-reduce failed") : RONDO_OK;
}

rondo_status buckets_throttle(struct buckets *buckets, enum stream stream)
{
    struct device *device = buckets->device;
    struct throttle *throttle = &buckets->throttles[stream];
    if (!buckets->collective || device->kind == RONDO_DEVICE_CPU ||
        throttle->calls++ % CALLS_PER_MARK != 0)
        return RONDO_OK;
    const int64_t turn = throttle->calls / CALLS_PER_MARK % 2;
    for (int i = 0; i < 2; i++) {
        if (!throttle->marks[i])
            TRY(device->ops->event_create(device, &throttle->marks[i]));
    }
    TRY(device->ops->event_record(device, throttle->marks[turn], stream));
    return buckets_await(buckets, throttle->marks[1 - turn]);
}

void buckets_close(struct buckets *buckets)
{
    if (buckets->collective)
        buckets->leaked |= buckets->collective->ops->close(buckets->collective, buckets->broken);
    buckets->collective = NULL;
    if (buckets->drained)
        buckets->device->ops->event_destroy(buckets->device, buckets->drained);
    buckets->drained = NULL;
    for (enum stream stream = 0; stream < STREAM_COUNT; stream++) {
        for (int i = 0; i < 2 && buckets->throttles[stream].marks[i]; i++)
            buckets->device->ops->event_destroy(buckets->device,
                                                buckets->throttles[stream].marks[i]);
        buckets->throttles[stream] = (struct throttle){0};
    }
}
