#include "engine/context/stream_interop.h"

#include "comm/buckets.h"
#include "util/memory.h"
#include "util/numeric.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { PIECES_IN_FLIGHT = 16, TIMEOUT_SECONDS = 600 };

/* One transport for all of a context's networks and arrays, opened at the first all-reduce. */
struct reducer {
    struct buckets buckets; /* only its transport and its deadline are used */
    int64_t piece_floats;
    float *piece; /* on the device, for arrays that are the caller's */
    struct event *summed;
};

rondo_status rondo_context_set_stream(rondo_context *context, void *stream)
{
    REQUIRE(context);
    if (stream && context->device->kind == RONDO_DEVICE_CPU)
        return FAIL(RONDO_ERROR_INPUT,
                    "a CUDA stream was given, but the context is on the CPU; open it with "
                    "RONDO_DEVICE_CUDA to learn why there is no GPU");
    context->caller_stream = stream;
    return RONDO_OK;
}

rondo_status interop_enter(rondo_context *context)
{
    struct device *device = context->device;
    if (!device->ops->order_streams)
        return RONDO_OK;
    if (!context->handover)
        TRY(device->ops->event_create(device, &context->handover));
    return device->ops->order_streams(context->caller_stream, device->compute_stream,
                                      context->handover);
}

rondo_status interop_leave(rondo_context *context, rondo_status status)
{
    struct device *device = context->device;
    if (status == RONDO_OK)
        return context->caller_stream
                   ? device->ops->order_streams(device->compute_stream, context->caller_stream,
                                                context->handover)
                   : device->ops->synchronize(device, STREAM_COMPUTE);
    if (status != RONDO_ERROR_COMM) /* which may have left the stream stuck */
        device_drain(device);
    return status;
}

static void close_reducer(rondo_context *context)
{
    struct device *device = context->device;
    struct reducer *reducer = context->reducer;
    if (!reducer)
        return;
    buckets_close(&reducer->buckets);
    if (!reducer->buckets.leaked)
        device->ops->release(device, MEMORY_DEVICE, reducer->piece);
    device->ops->event_destroy(device, reducer->summed);
    free(reducer);
    context->reducer = NULL;
}

static rondo_status allocate_reducer(rondo_context *context, int64_t piece_bytes)
{
    struct device *device = context->device;
    TRY(ALLOCATE(&context->reducer, 1));
    struct reducer *reducer = context->reducer;
    reducer->buckets = (struct buckets){.device = device, .timeout = TIMEOUT_SECONDS};
    reducer->piece_floats = piece_bytes / (int64_t)sizeof(float);
    TRY(device->ops->allocate(device, MEMORY_DEVICE, piece_bytes, (void **)&reducer->piece));
    return device->ops->event_create(device, &reducer->summed);
}

static rondo_status open_reducer(rondo_context *context)
{
    if (context->reducer)
        return context->reducer->buckets.broken
                   ? FAIL(RONDO_ERROR_COMM, "an earlier all-reduce failed")
                   : RONDO_OK;
    const struct collective_ops *transport = context_transport(context);
    rondo_status status =
        context_agree(context, allocate_reducer(context, transport->default_bucket_bytes));
    if (status == RONDO_OK) {
        const struct collective_options options = {
            .device = context->device,
            .group = context->group,
            .bucket_floats = context->reducer->piece_floats,
            .bucket_count = PIECES_IN_FLIGHT,
            .wire = DTYPE_F32,
            .timeout = TIMEOUT_SECONDS,
        };
        status = transport->open(&options, &context->reducer->buckets.collective);
    }
    if (status != RONDO_OK)
        close_reducer(context);
    return status;
}

static rondo_status sum_pieces(struct reducer *reducer, float *data, int64_t count)
{
    struct device *device = reducer->buckets.device;
    struct collective *collective = reducer->buckets.collective;
    for (int64_t at = 0, started = 1; at < count; at += reducer->piece_floats, started++) {
        const int64_t floats = min64(reducer->piece_floats, count - at);
        TRY(collective->ops->start(collective,
                                   (struct bucket){data + at, floats, DTYPE_F32, NULL}));
        if (started % PIECES_IN_FLIGHT == 0 || at + reducer->piece_floats >= count)
            TRY(collective->ops->finish(collective));
    }
    TRY(device->ops->event_record(device, reducer->summed, STREAM_COMPUTE));
    return buckets_await(&reducer->buckets, reducer->summed);
}

rondo_status caller_all_reduce(rondo_context *context, float *data, int64_t count)
{
    if (rondo_group_size(context->group) == 1)
        return RONDO_OK;
    TRY(open_reducer(context));
    const rondo_status status = sum_pieces(context->reducer, data, count);
    if (status != RONDO_OK) { /* abandoning stuck all-reduces is what lets the streams drain */
        context->reducer->buckets.broken = true;
        buckets_close(&context->reducer->buckets);
    }
    return status;
}

bool caller_all_reduce_is_leaked(const rondo_context *context)
{
    return context->reducer && context->reducer->buckets.leaked;
}

static rondo_status sum_array(rondo_context *context, float *values, int64_t count)
{
    struct device *device = context->device;
    TRY(open_reducer(context));
    TRY(interop_enter(context));
    float *piece = context->reducer->piece;
    for (int64_t at = 0, floats = 0; at < count; at += floats) {
        floats = min64(context->reducer->piece_floats, count - at);
        const int64_t bytes = floats * (int64_t)sizeof(float);
        TRY(device->ops->copy(device, STREAM_COMPUTE, piece, values + at, bytes));
        TRY(caller_all_reduce(context, piece, floats));
        TRY(device->ops->copy(device, STREAM_COMPUTE, values + at, piece, bytes));
    }
    return RONDO_OK;
}

rondo_status rondo_all_reduce(rondo_context *context, float *values, int64_t count)
{
    REQUIRE(context);
    rondo_status status = RONDO_OK;
    if (count < 0 || (count > 0 && !values))
        status = FAIL(RONDO_ERROR_INPUT, "rondo_all_reduce: %s",
                      count < 0 ? "count is negative" : "values is NULL");
    TRY(context_agree(context, status));
    if (rondo_group_size(context->group) == 1)
        return RONDO_OK;
    char text[64];
    snprintf(text, sizeof text, "an all-reduce of %" PRId64 " floats", count);
    TRY(rondo_group_check_same(context->group, text));
    return interop_leave(context, sum_array(context, values, count));
}

void interop_close(rondo_context *context)
{
    if (context->reducer || context->handover)
        device_drain(context->device);
    close_reducer(context);
    context->device->ops->event_destroy(context->device, context->handover);
}
