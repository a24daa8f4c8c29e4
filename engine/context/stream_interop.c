#include "engine/context/stream_interop.h"

rondo_status rondo_context_set_stream(rondo_context *context, void *stream)
{
    REQUIRE(context);
    if (stream && context->device->kind == RONDO_DEVICE_CPU)
        return REFUSE("a CUDA stream was given, but the context is on the CPU; open it with "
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
