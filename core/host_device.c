/* The CPU as a device: all memory is the host's, and work is done by the time it is queued. */
#include "core/device.h"
#include "core/os/quota.h"
#include "util/clock.h"
#include "util/memory.h"
#include "util/numeric.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

enum { HUGE_PAGE_BYTES = 2 << 20 };

static rondo_status allocate(struct device *device, enum memory_kind kind, int64_t bytes,
                             void **memory)
{
    const bool huge = bytes >= HUGE_PAGE_BYTES;
    *memory = NULL;
    if (posix_memalign(memory, huge ? HUGE_PAGE_BYTES : TENSOR_ALIGNMENT, (size_t)max64(bytes, 1)))
        return FAIL(RONDO_ERROR_MEMORY, "out of memory for %s", format_bytes(bytes).text);
    /* A step sweeps gigabytes, far more than the TLB covers in small pages. This is only a hint. */
    if (huge)
        madvise(*memory, (size_t)bytes, MADV_HUGEPAGE);
    return RONDO_OK;
}

static void release(struct device *device, enum memory_kind kind, void *memory)
{
    free(memory);
}

static rondo_status available_bytes(struct device *device, int64_t *bytes)
{
    *bytes = host_memory_share(1);
    return RONDO_OK;
}

static rondo_status copy(struct device *device, enum stream stream, void *to, const void *from,
                         int64_t bytes)
{
    memcpy(to, from, (size_t)bytes);
    return RONDO_OK;
}

static rondo_status zero(struct device *device, enum stream stream, void *memory, int64_t bytes)
{
    memset(memory, 0, (size_t)bytes);
    return RONDO_OK;
}

static rondo_status synchronize(struct device *device, enum stream stream)
{
    return RONDO_OK;
}

/* A timing event. Work is done as it is queued, so other events have nothing to hold, and are
 * NULL. */
struct event {
    double seconds;
};

static rondo_status timing_event_create(struct device *device, struct event **timing_event)
{
    return ALLOCATE(timing_event, 1);
}

static rondo_status seconds_between(struct device *device, struct event *first,
                                    struct event *second, double *seconds)
{
    *seconds = second->seconds - first->seconds;
    return RONDO_OK;
}

static rondo_status event_create(struct device *device, struct event **event)
{
    *event = NULL;
    return RONDO_OK;
}

static void event_destroy(struct device *device, struct event *event)
{
    free(event);
}

static rondo_status event_record(struct device *device, struct event *event, enum stream stream)
{
    if (event)
        event->seconds = clock_seconds();
    return RONDO_OK;
}

static rondo_status event_query(struct device *device, struct event *event, bool *done)
{
    *done = true;
    return RONDO_OK;
}

static rondo_status stream_wait(struct device *device, enum stream stream, struct event *event)
{
    return RONDO_OK;
}

static void range_begin(const char *name)
{
}

static void range_end(void)
{
}

static void close_device(struct device *device)
{
    free(device);
}

static const struct device_ops host_ops = {
    .allocate = allocate,
    .release = release,
    .available_bytes = available_bytes,
    .copy = copy,
    .zero = zero,
    .synchronize = synchronize,
    .event_create = event_create,
    .timing_event_create = timing_event_create,
    .seconds_between = seconds_between,
    .event_destroy = event_destroy,
    .event_record = event_record,
    .event_query = event_query,
    .stream_wait = stream_wait,
    .range_begin = range_begin,
    .range_end = range_end,
    .close = close_device,
};

rondo_status cpu_device_open(const char *isa, const struct kernel_entry *kernels,
                             struct device **device)
{
    TRY(ALLOCATE(device, 1));
    **device = (struct device){
        .ops = &host_ops,
        .kernels = kernels,
        .kind = RONDO_DEVICE_CPU,
        .activations = DTYPE_F32,
        .threads = 1,
    };
    snprintf((*device)->name, sizeof(*device)->name, "cpu (%s)", isa);
    return RONDO_OK;
}
