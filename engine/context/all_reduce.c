/* rondo_all_reduce: the caller's array goes through a buffer on the device, a piece at a time. */
#include "engine/context/stream_interop.h"
#include "util/numeric.h"

#include <inttypes.h>
#include <stdio.h>

static rondo_status open_buckets(rondo_context *context)
{
    struct device *device = context->device;
    const struct collective_ops *transport = context_transport(context);
    const int64_t floats = transport->default_bucket_bytes / (int64_t)sizeof(float);
    TRY(context_agree(context, context->piece ? RONDO_OK
                                              : DEVICE_ALLOCATE(device, &context->piece, floats)));
    const struct collective_options options = {
        .device = device, .group = context->group, .bucket_floats = floats, .wire = DTYPE_F32};
    return buckets_open(transport, options, context->piece, floats, &context->buckets);
}

static rondo_status reduce_in_pieces(rondo_context *context, float *values, int64_t count)
{
    struct device *device = context->device;
    struct buckets *buckets = &context->buckets;
    TRY(interop_enter(context));
    for (int64_t at = 0; at < count; at += buckets->cuts.floats) {
        const int64_t floats = min64(buckets->cuts.floats, count - at);
        const int64_t bytes = floats * (int64_t)sizeof(float);
        TRY(device->ops->copy(device, STREAM_COMPUTE, context->piece, values + at, bytes));
        TRY(buckets_all_reduce(buckets, context->piece, floats));
        TRY(buckets_wait(buckets));
        TRY(device->ops->copy(device, STREAM_COMPUTE, values + at, context->piece, bytes));
    }
    return RONDO_OK;
}

rondo_status rondo_all_reduce(rondo_context *context, float *values, int64_t count)
{
    REQUIRE(context);
    TRY(buckets_check(&context->buckets));
    TRY(context_agree(context, count < 0              ? REFUSE("%s: count is negative", __func__)
                               : count > 0 && !values ? REFUSE("%s: values is NULL", __func__)
                                                      : RONDO_OK));
    if (rondo_group_size(context->group) == 1)
        return RONDO_OK;
    char text[64];
    snprintf(text, sizeof text, "an all-reduce of %" PRId64 " floats", count);
    TRY(rondo_group_check_same(context->group, text));
    if (!context->buckets.collective)
        TRY(open_buckets(context));
    const rondo_status status = reduce_in_pieces(context, values, count);
    if (context->buckets.broken)
        buckets_close(&context->buckets);
    return interop_leave(context, status);
}
