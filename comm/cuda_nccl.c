/* Each bucket is summed on the communication stream, behind an event on the compute stream. The
 * communicator is non-blocking, which is what makes it safe to abort when a rank is lost. */
#include "comm/cuda_nccl.h"

#include "core/clock.h"
#include "core/memory.h"

#include <nccl.h>
#include <sched.h>
#include <stdlib.h>

struct nccl {
    struct collective base;
    struct collective_options options;
    ncclComm_t comm;
    uint16_t *wire;       /* one bucket in bf16, or NULL; the stream lets buckets take turns */
    struct event *order;  /* passes one stream's position to the other */
    struct event *watch;  /* behind the sums that the deadline is running for */
    double watched_since; /* 0 while no deadline is running */
    bool unwatched;       /* sums were started behind `watch` */
};

static rondo_status nccl_status(ncclResult_t result, const char *doing)
{
    if (result == ncclSuccess || result == ncclInProgress)
        return RONDO_OK;
    const char *detail = ncclGetLastError(NULL);
    return FAIL(RONDO_ERROR_COMM, "NCCL failed while %s: %s%s%s; NCCL_DEBUG=WARN shows more", doing,
                ncclGetErrorString(result), *detail ? ": " : "", detail);
}

static rondo_status check_deadline(const struct nccl *nccl, double since, const char *doing)
{
    const rondo_status status =
        group_keep_waiting(nccl->options.group, since, nccl->options.timeout);
    return status == RONDO_OK
               ? status
               : FAIL(status, "while %s through NCCL: %s", doing, rondo_error_message());
}

/* Sees a call through. Until then its work may not be in the stream, so nothing may follow it. */
static rondo_status complete(struct nccl *nccl, ncclResult_t state, const char *doing)
{
    const double since = clock_seconds();
    while (state == ncclInProgress) {
        sched_yield();
        TRY(nccl_status(ncclCommGetAsyncError(nccl->comm, &state), doing));
        if (state == ncclInProgress)
            TRY(check_deadline(nccl, since, doing));
    }
    return nccl_status(state, doing);
}

static rondo_status order_streams(struct nccl *nccl, enum stream first, enum stream then)
{
    struct device *device = nccl->options.device;
    TRY(device->ops->event_record(device, nccl->order, first));
    return device->ops->stream_wait(device, then, nccl->order);
}

/* The host runs ahead of the GPU, so some sum is nearly always under way. The deadline therefore
 * follows one point in the stream, and moves to the newest sum once that point is passed. */
static rondo_status watch_sums(struct nccl *nccl)
{
    if (nccl->watched_since > 0 || !nccl->unwatched)
        return RONDO_OK;
    nccl->watched_since = clock_seconds();
    nccl->unwatched = false;
    struct device *device = nccl->options.device;
    return device->ops->event_record(device, nccl->watch, STREAM_COMM);
}

static const char summing[] = "summing gradients";

static rondo_status queue_sum(struct nccl *nccl, struct bucket bucket)
{
    cudaStream_t stream = cuda_device_of(nccl->options.device)->streams[STREAM_COMM];
    const bool narrows = bucket.wire == DTYPE_BF16;
    if (narrows)
        TRY(wire_narrow(stream, nccl->wire, bucket.data, bucket.count));
    void *sent = narrows ? (void *)nccl->wire : bucket.data;
    const ncclDataType_t type = narrows                    ? ncclBfloat16
                                : bucket.wire == DTYPE_I64 ? ncclInt64
                                                           : ncclFloat32;
    TRY(complete(nccl,
                 ncclAllReduce(sent, sent, (size_t)bucket.count, type, ncclSum, nccl->comm, stream),
                 summing));
    return narrows ? wire_widen(stream, bucket.data, nccl->wire, bucket.count) : RONDO_OK;
}

static rondo_status start(struct collective *collective, struct bucket bucket)
{
    struct nccl *nccl = (struct nccl *)collective;
    struct device *device = nccl->options.device;
    TRY(order_streams(nccl, STREAM_COMPUTE, STREAM_COMM));
    if (bucket.count > 0)
        TRY(queue_sum(nccl, bucket));
    if (bucket.summed)
        TRY(device->ops->event_record(device, bucket.summed, STREAM_COMM));
    nccl->unwatched = true;
    return watch_sums(nccl);
}

static rondo_status poll_sums(struct collective *collective)
{
    struct nccl *nccl = (struct nccl *)collective;
    struct device *device = nccl->options.device;
    ncclResult_t state = ncclSuccess;
    TRY(nccl_status(ncclCommGetAsyncError(nccl->comm, &state), summing));
    TRY(nccl_status(state, summing));
    if (nccl->watched_since == 0)
        return RONDO_OK;
    bool done = false;
    TRY(device->ops->event_query(device, nccl->watch, &done));
    if (!done)
        return check_deadline(nccl, nccl->watched_since, summing);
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
    /* The communicator goes first: freeing memory waits for the GPU, and so for a stuck sum. */
    if (nccl->comm) {
        if (!abandon && complete(nccl, ncclCommFinalize(nccl->comm), "closing") == RONDO_OK)
            ncclCommDestroy(nccl->comm);
        else
            ncclCommAbort(nccl->comm);
    }
    device->ops->release(device, MEMORY_DEVICE, nccl->wire);
    device->ops->event_destroy(device, nccl->order);
    device->ops->event_destroy(device, nccl->watch);
    free(nccl);
    return false;
}

/* All that can fail on one rank alone, done before any rank starts to wait inside NCCL. */
static rondo_status prepare(const struct collective_options *options, struct nccl **prepared,
                            ncclUniqueId *id)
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
    /* Not RONDO_ERROR_COMM, which would keep the ranks from agreeing: MPI still works. */
    if (rondo_group_rank(options->group) == 0 &&
        nccl_status(ncclGetUniqueId(id), "starting") != RONDO_OK)
        return RONDO_ERROR_DEVICE;
    return RONDO_OK;
}

static rondo_status join(struct nccl *nccl, ncclUniqueId *id)
{
    rondo_group *group = nccl->options.group;
    TRY(group_broadcast(group, id, sizeof *id, 0));
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    /* Non-blocking mode hangs at random in NCCL 2.26; docs/gpu.md has the report. */
    config.blocking = nccl_version() / 100 == 226;
    const ncclResult_t state = ncclCommInitRankConfig(&nccl->comm, rondo_group_size(group), *id,
                                                      rondo_group_rank(group), &config);
    return complete(nccl, state, "connecting the GPUs");
}

static rondo_status open_nccl(const struct collective_options *options,
                              struct collective **collective)
{
    struct nccl *nccl = NULL;
    ncclUniqueId id = {0};
    rondo_status status = rondo_group_agree(options->group, prepare(options, &nccl, &id));
    if (!nccl)
        return status;
    if (status == RONDO_OK)
        status = join(nccl, &id);
    if (status == RONDO_OK)
        *collective = &nccl->base;
    else
        close_nccl(&nccl->base, true);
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
};
