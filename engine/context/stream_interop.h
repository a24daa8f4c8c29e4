/* Working on the caller's memory: keeping order with its stream, and summing over the ranks. */
#ifndef ENGINE_CONTEXT_STREAM_INTEROP_H
#define ENGINE_CONTEXT_STREAM_INTEROP_H

#include "engine/context/context.h"

/* Orders later work on the compute stream after what the caller has queued. */
rondo_status interop_enter(rondo_context *context);

/* Orders the caller's later work after the compute stream's, by waiting if it set no stream. Call
 * it also after a failure, whose status it passes on. */
rondo_status interop_leave(rondo_context *context, rondo_status status);

/* Collective. Sums an aligned array in device memory over the ranks, and waits for the
 * all-reduces. */
rondo_status caller_all_reduce(rondo_context *context, float *data, int64_t count);

/* Whether a failed all-reduce may still read its array, which must then never be released. */
bool caller_all_reduce_is_leaked(const rondo_context *context);

/* Releases what those calls keep in the context. */
void interop_close(rondo_context *context);

#endif
