/* Each bucket is reduced on the communication stream, behind an event on the compute stream. */
#include "comm/cuda_nccl.h"

#include "comm/cuda_communicator.h"
#include "util/clock.h"
#include "util/memory.h"

#include <nccl.h>
#include <stdlib.h>

struct nccl {
    struct collective base;
    struct collective_options options;
    struct communicator *communicator; /* the device's */
    uint16_t *wire;       /* one bucket in bf16, or NULL; the stream lets buckets take turns */
    struct event *order;  /* passes one stream's position to the other */
    struct event *watch;  /* behind the all-reduces that the deadline is running for */
    double watched_since; /* 0 while no deadline is running */
    bool unwatched;       /* sums were started behind `watch` */
};

static rondo_status order_streams(struct nccl *nccl, enum stream first, enum stream then)
{
    struct device *device = nccl->options.device;
    TRY(device->ops->event_record(device, nccl->order, first));
    return device->ops->stream_wait(device, then, nccl->order);
}

/* The host runs ahead of the GPU, so some all-reduce is nearly always under way. The deadline
 * therefore follows one point in the stream, and moves to the newest all-reduce once that point is
 * passed. */
static rondo_status watch_sums(struct nccl *nccl)
{
    if (nccl->watched_since > 0 || !nccl->unwatched)
        return RONDO_OK;
    nccl->watched_since = clock_seconds();
    nccl->unwatched = false;
    struct device *device = nccl->options.device;
    return device->ops->event_record(device, nccl->watch, STREAM_COMM);
}

static rondo_status queue_sum(struct nccl *nccl, struct bucket bucket)
{
    cudaStream_t stream = cuda_device_of(nccl->options.device)->streams[STREAM_COMM];
    const bool narrows = bucket.wire == DTYPE_BF16;
    if (narrows)
        TRY(wire_narrow(stream, nccl->wire, bucket.data, bucket.count));
    void *sent = narrows ? (void *)nccl->wire : bucket.data;
    TRY(communicator_all_reduce(nccl->communicator, sent, bucket.count, bucket.wire,
                                collective_timeout(&nccl->options)));
    return narrows ? wire_widen(stream, bucket.data, nccl->wire, bucket.count) : RONDO_OK;
}

static rondo_status start(struct collective *collective, struct bucket bucket)
{
    struct nccl *nccl = (struct nccl *)collective;
    struct device *device = nccl->options.device;
    TRY(order_streams(nccl, STREAM_COMPUTE, STREAM_COMM));
    if (bucket.count > 0)
        TRY(queue_sum(nccl, bucket));
    if (bucket.reduced)
        TRY(device->ops->event_record(device, bucket.reduced, STREAM_COMM));
    nccl->unwatched = true;
    return watch_sums(nccl);
}

static rondo_status poll_sums(struct collective *collective)
{
    struct nccl *nccl = (struct nccl *)collective;
    struct device *device = nccl->options.device;
    TRY(communicator_check(nccl->communicator));
    if (nccl->watched_since == 0)
        return RONDO_OK;
    bool done = false;
    TRY(device->ops->event_query(device, nccl->watch, &done));
    if (!done)
        return communicator_keep_waiting(nccl->communicator, nccl->watched_since,
                                         collective_timeout(&nccl->options));
    nccl->watched_since = 0;
    return watch_sums(nccl);
}

static rondo_status finish(struct collective *collective)
{
    return order_streams((struct nccl *)collective, STREAM_COMM, STREAM_COMPUTE);
}

static bool close_nccl(struct collective *collective, bool abandon)
{
    struct nccl *nccl = (struct nccl *)collective;
    struct device *device = nccl->options.device;
    if (abandon) /* first, since freeing memory waits for the GPU, and so for a stuck all-reduce */
        communicator_abort(nccl->communicator);
    device->ops->release(device, MEMORY_DEVICE, nccl->wire);
    device->ops->event_destroy(device, nccl->order);
    device->ops->event_destroy(device, nccl->watch);
    free(nccl);
    return false;
}

static rondo_status prepare(const struct collective_options *options, struct nccl **prepared)
{
    TRY(ALLOCATE(prepared, 1));
    struct nccl *nccl = *prepared;
    struct device *device = options->device;
    *nccl = (struct nccl){.base.ops = &nccl_collective, .options = *options};
    TRY(device->ops->event_create(device, &nccl->order));
    TRY(device->ops->event_create(device, &nccl->watch));
    if (options->wire == DTYPE_BF16)
        TRY(device->ops->allocate(device, MEMORY_DEVICE,
                                  options->bucket_floats * dtype_bytes(DTYPE_BF16),
                                  (void **)&nccl->wire));
    return RONDO_OK;
}

static rondo_status open_nccl(const struct collective_options *options,
                              struct collective **collective)
{
    struct nccl *nccl = NULL;
    rondo_status status = rondo_group_agree(options->group, prepare(options, &nccl));
    if (!nccl)
        return status;
    if (status == RONDO_OK)
        status = communicator_get(options->device, options->group, collective_timeout(options),
                                  &nccl->communicator);
    if (status == RONDO_OK)
        *collective = &nccl->base;
    else
        close_nccl(&nccl->base, false);
    return status;
}

int nccl_version(void)
{
    int version = 0;
    ncclGetVersion(&version);
    return version;
}

const struct collective_ops nccl_collective = {
    .name = "NCCL",
    .default_bucket_bytes = 25 << 20,
    .open = open_nccl,
    .start = start,
    .poll = poll_sums,
    .finish = finish,
    .close = close_nccl,
    .forget_group = communicator_drop,
};
