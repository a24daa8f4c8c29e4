/* Keeping a context's compute stream in order with the caller's own stream. */
#ifndef ENGINE_CONTEXT_STREAM_INTEROP_H
#define ENGINE_CONTEXT_STREAM_INTEROP_H

#include "engine/context/context.h"

/* Orders later work on the compute stream after what the caller has queued. */
rondo_status interop_enter(rondo_context *context);

/* Orders the caller's later work after the compute stream's, by waiting if it set no stream. Call
 * it also after a failure, whose status it passes on. */
rondo_status interop_leave(rondo_context *context, rondo_status status);

#endif
