/* Copies and fills, which wait for as little as the runtime's manual lets them. */
#include "tests/sim/memory.h"
#include "tests/sim/queue.h"
#include "tests/sim/sim.h"

#include <string.h>

struct copy {
    void *to;
    const void *from; /* NULL if it was pageable: then the call took the bytes away with it */
    size_t bytes;
    bool watched; /* the source is pinned, and the host must leave it as `snapshot` has it */
    uint64_t source_writes;
    unsigned char snapshot[];
};

static bool run_copy(void *arguments)
{
    const struct copy *copy = arguments;
    const void *from = copy->from ? copy->from : copy->snapshot;
    memory_copy_access(from, copy->bytes, ACCESS_READ);
    memory_copy_access(copy->to, copy->bytes, ACCESS_WRITE);
    if (copy->watched && memory_pinned_writes(from) == copy->source_writes &&
        memcmp(from, copy->snapshot, copy->bytes) != 0)
        sim_fault("missing event: the host changed pinned memory that a copy had yet to read");
    memcpy(copy->to, from, copy->bytes);
    return true;
}

static bool direction_agrees(enum cudaMemcpyKind kind, enum place to, enum place from)
{
    const bool to_device = kind == cudaMemcpyHostToDevice || kind == cudaMemcpyDeviceToDevice;
    const bool from_device = kind == cudaMemcpyDeviceToHost || kind == cudaMemcpyDeviceToDevice;
    return kind == cudaMemcpyDefault ||
           (to_device == (to == PLACE_DEVICE) && from_device == (from == PLACE_DEVICE));
}

cudaError_t cudaMemcpyAsync(void *dst, const void *src, size_t count, enum cudaMemcpyKind kind,
                            cudaStream_t stream)
{
    if (count == 0)
        return cudaSuccess;
    const enum place to = memory_place(dst), from = memory_place(src);
    if (!stream || !memory_fits(dst, count) || !memory_fits(src, count) ||
        !direction_agrees(kind, to, from))
        return cudaErrorInvalidValue;
    if ((uintptr_t)dst < (uintptr_t)src + count && (uintptr_t)src < (uintptr_t)dst + count)
        sim_fault("the two sides of a copy overlap");
    if (stream->capture && (to == PLACE_PAGEABLE || from == PLACE_PAGEABLE))
        return capture_forbid();

    const bool watched = from == PLACE_PINNED && !stream->capture;
    const size_t kept = watched || from == PLACE_PAGEABLE ? count : 0;
    struct work *work = work_new("cudaMemcpyAsync", run_copy, sizeof(struct copy) + kept);
    struct copy *copy = (struct copy *)work->arguments;
    *copy = (struct copy){.to = dst,
                          .from = from == PLACE_PAGEABLE ? NULL : src,
                          .bytes = count,
                          .watched = watched,
                          .source_writes = watched ? memory_pinned_writes(src) : 0};
    memcpy(copy->snapshot, src, kept);
    queue_submit(stream, work);
    /* A copy to pageable memory blocks, which is how a lost rank can hang a careless host. */
    return to == PLACE_PAGEABLE ? cudaStreamSynchronize(stream) : cudaSuccess;
}

struct fill {
    void *to;
    int value;
    size_t bytes;
};

static bool run_fill(void *arguments)
{
    const struct fill *fill = arguments;
    memory_copy_access(fill->to, fill->bytes, ACCESS_WRITE);
    memset(fill->to, fill->value, fill->bytes);
    return true;
}

cudaError_t cudaMemsetAsync(void *devPtr, int value, size_t count, cudaStream_t stream)
{
    if (count == 0)
        return cudaSuccess;
    if (memory_place(devPtr) == PLACE_PAGEABLE || !memory_fits(devPtr, count))
        return cudaErrorInvalidValue;
    struct work *work = work_new("cudaMemsetAsync", run_fill, sizeof(struct fill));
    *(struct fill *)work->arguments = (struct fill){devPtr, value, count};
    queue_submit(stream, work);
    return cudaSuccess;
}
