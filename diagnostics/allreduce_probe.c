#include "diagnostics/allreduce_probe.h"

#include "comm/buckets.h"
#include "util/clock.h"
#include "util/memory.h"

#include <math.h>
#include <stdlib.h>

/* Element i on rank r is (1 + i % PATTERN) x (1 + r % WEIGHTS). Sums of these stay whole numbers
 * below 2^24, and so exact in any order, on up to 16,000 ranks. */
enum { PATTERN = 251, WEIGHTS = 7, MOST_ROUNDS = 1000 };

struct exchange {
    const rondo_context *context;
    const struct allreduce_probe *probe;
    float *host, *data;
    struct event *summed;
    struct buckets buckets;
};

static rondo_status fill(struct exchange *exchange)
{
    struct device *device = exchange->context->device;
    const int64_t floats = exchange->probe->floats, bytes = floats * (int64_t)sizeof(float);
    const int64_t weight = 1 + rondo_group_rank(exchange->context->group) % WEIGHTS;
    int64_t available = 0;
    TRY(context_available_bytes(exchange->context, &available));
    if (bytes > available / 2)
        return FAIL(RONDO_ERROR_MEMORY,
                    "an all-reduce of %s does not fit twice in the %s that this rank has free; "
                    "give a smaller --bytes",
                    format_bytes(bytes).text, format_bytes(available).text);
    TRY(ALLOCATE(&exchange->host, floats));
    TRY(device->ops->allocate(device, MEMORY_DEVICE, bytes, (void **)&exchange->data));
    TRY(device->ops->event_create(device, &exchange->summed));
    for (int64_t i = 0; i < floats; i++)
        exchange->host[i] = (float)((1 + i % PATTERN) * weight);
    return device_copy_now(device, exchange->data, exchange->host, bytes);
}

static rondo_status sum(struct exchange *exchange, int64_t rounds)
{
    struct device *device = exchange->context->device;
    for (int64_t round = 0; round < rounds; round++)
        TRY(buckets_finish(&exchange->buckets));
    TRY(device->ops->event_record(device, exchange->summed, STREAM_COMPUTE));
    return buckets_await(&exchange->buckets, exchange->summed);
}

static rondo_status count_wrong(struct exchange *exchange, int64_t *wrong)
{
    struct device *device = exchange->context->device;
    const int64_t floats = exchange->probe->floats, bytes = floats * (int64_t)sizeof(float);
    TRY(device_copy_now(device, exchange->host, exchange->data, bytes));
    int64_t weights = 0;
    for (int rank = 0; rank < rondo_group_size(exchange->context->group); rank++)
        weights += 1 + rank % WEIGHTS;
    for (int64_t i = 0; i < floats; i++)
        *wrong += exchange->host[i] != (float)((1 + i % PATTERN) * weights);
    /* Zeros can be summed any number of times. */
    TRY(device->ops->zero(device, STREAM_COMPUTE, exchange->data, bytes));
    return device->ops->synchronize(device, STREAM_COMPUTE);
}

/* The exchange of the last result lines the ranks up for the next timing. */
static rondo_status time_rounds(struct exchange *exchange, int64_t rounds,
                                struct allreduce_result *result)
{
    rondo_group *group = exchange->context->group;
    const double start = clock_seconds();
    TRY(sum(exchange, rounds));
    const double mine = (clock_seconds() - start) / (double)rounds;
    double *all = NULL;
    TRY(group_all_gather(group, &mine, sizeof mine, (void **)&all));
    result->rounds += rounds;
    result->seconds = 0;
    for (int rank = 0; rank < rondo_group_size(group); rank++)
        result->seconds = fmax(result->seconds, all[rank]);
    const double ranks = rondo_group_size(group);
    const double bytes = (double)exchange->probe->floats * sizeof(float);
    result->bus_gb_per_second = 1e-9 * bytes / result->seconds * 2 * (ranks - 1) / ranks;
    free(all);
    return RONDO_OK;
}

static rondo_status measure(struct exchange *exchange, struct allreduce_result *result)
{
    const rondo_context *context = exchange->context;
    const struct allreduce_probe *probe = exchange->probe;
    const struct collective_options options = {
        .device = context->device,
        .group = context->group,
        .bucket_floats = probe->whole
                             ? probe->floats * LAST_BUCKET_DIVISOR
                             : probe->transport->default_bucket_bytes / (int64_t)sizeof(float),
        .wire = DTYPE_F32,
        .timeout = probe->timeout,
    };
    TRY(context_agree(context, fill(exchange)));
    TRY(buckets_open(probe->transport, options, exchange->data, probe->floats, &exchange->buckets));
    TRY(time_rounds(exchange, 1, result)); /* this one also makes the connections */
    TRY(context_agree(context, count_wrong(exchange, &result->wrong)));
    TRY(time_rounds(exchange, 1, result));
    return time_rounds(exchange, (int64_t)fmin(MOST_ROUNDS, 1 + probe->seconds / result->seconds),
                       result);
}

rondo_status probe_allreduce(const rondo_context *context, const struct allreduce_probe *probe,
                             struct allreduce_result *result)
{
    struct device *device = context->device;
    struct exchange exchange = {.context = context, .probe = probe};
    *result = (struct allreduce_result){0};
    const rondo_status status = measure(&exchange, result);
    buckets_close(&exchange.buckets);
    free(exchange.host);
    device->ops->event_destroy(device, exchange.summed);
    if (!exchange.buckets.leaked)
        device->ops->release(device, MEMORY_DEVICE, exchange.data);
    return status;
}
