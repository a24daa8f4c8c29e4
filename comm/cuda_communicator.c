/* The communicator is a blocking one, since a non-blocking one starts a thread for every
 * all-reduce. Few of its calls wait for other ranks: those that make and end it, and an all-reduce
 * that is the first to need some connections. Those are made on a thread, which is left behind if
 * it does not return. That loses the GPU, so an elastic group, which must outlive a rank that dies
 * in such a call, takes a non-blocking communicator, which NCCL can abort at any time. */
#include "comm/cuda_communicator.h"

#include "comm/nccl_settings.h"
#include "core/cuda/device.h"
#include "core/os/thread.h"
#include "util/clock.h"
#include "util/memory.h"
#include "util/numeric.h"

#include <math.h>
#include <nccl.h>
#include <sched.h>
#include <stdlib.h>

/* Before 2.24, nccl.h gives this type its name, ncclBfloat16, only in C++. */
static const ncclDataType_t BFLOAT16 = (ncclDataType_t)9;

static const double NAP_SECONDS = 100e-6;

enum { REMEMBERED_SUMS = 64 };

struct sum {
    void *data;
    int64_t count;
    ncclDataType_t type;
};

typedef ncclResult_t nccl_call(struct communicator *self);

struct communicator {
    struct device *device;
    rondo_group *group;
    ncclComm_t comm;
    bool aborted;
    double timeout; /* the latest user's, for ending */

    /* NCCL picks its algorithm, and so the connections that it needs, by an all-reduce's count and
     * type. */
    struct sum connected[REMEMBERED_SUMS];
    int64_t connected_count; /* ever; the newest takes the place of the oldest */

    /* The call on the thread. Its operands are here, since the thread may outlive its caller. */
    pthread_t thread;
    nccl_call *call;
    ncclResult_t result;
    ncclUniqueId id;
    ncclConfig_t config;
    struct sum sum;
};

static const char reducing[] = "the all-reduce of gradients";

static rondo_status nccl_status(ncclResult_t result, const char *doing)
{
    if (result == ncclSuccess || result == ncclInProgress)
        return RONDO_OK;
    const char *detail = ncclGetLastError(NULL);
    return FAIL(RONDO_ERROR_COMM, "NCCL failed while %s: %s%s%s; NCCL_DEBUG=WARN shows more", doing,
                ncclGetErrorString(result), *detail ? ": " : "", detail);
}

static rondo_status check_deadline(const struct communicator *self, double since, double timeout,
                                   const char *doing)
{
    const rondo_status status = group_keep_waiting(self->group, since, timeout);
    return status == RONDO_OK
               ? status
               : FAIL(status, "while %s through NCCL: %s", doing, rondo_error_message());
}

static rondo_status check_not_aborted(const struct communicator *self)
{
    return self->aborted
               ? FAIL(RONDO_ERROR_COMM, "an earlier all-reduce through NCCL was abandoned, so "
                                        "the ranks are out of step")
               : RONDO_OK;
}

/* NCCL_COMM_BLOCKING=0 lets a call return in progress, when nothing may follow it yet. */
static rondo_status complete(struct communicator *self, ncclResult_t state, double timeout,
                             const char *doing)
{
    for (const double since = clock_seconds(); state == ncclInProgress; sched_yield()) {
        TRY(check_deadline(self, since, timeout, doing));
        TRY(nccl_status(ncclCommGetAsyncError(self->comm, &state), doing));
    }
    return nccl_status(state, doing);
}

static void *make_call(void *user)
{
    struct communicator *self = user;
    cuda_device_of(self->device); /* each thread has a current GPU of its own */
    self->result = self->call(self);
    return NULL;
}

static rondo_status begin_call(struct communicator *self, nccl_call *call)
{
    self->call = call;
    /* The other ranks are about to wait inside NCCL, where they cannot hear of this failure. */
    return thread_start(&self->thread, make_call, self) == RONDO_OK ? RONDO_OK : RONDO_ERROR_COMM;
}

static bool call_has_returned(struct communicator *self)
{
    clock_sleep(NAP_SECONDS);
    return pthread_tryjoin_np(self->thread, NULL) == 0;
}

/* NCCL forbids an abort while another thread is inside it, so nothing can free the streams now. */
static void leave_call_behind(struct communicator *self)
{
    pthread_detach(self->thread);
    self->aborted = self->device->stuck = true;
}

static rondo_status call_with_deadline(struct communicator *self, nccl_call *call, double timeout,
                                       const char *doing)
{
    if (!self->config.blocking)
        return complete(self, call(self), timeout, doing);
    TRY(begin_call(self, call));
    for (const double since = clock_seconds(); !call_has_returned(self);) {
        const rondo_status status = check_deadline(self, since, timeout, doing);
        if (status != RONDO_OK) {
            leave_call_behind(self);
            return status;
        }
    }
    return complete(self, self->result, timeout, doing);
}

static ncclResult_t call_init(struct communicator *self)
{
    return ncclCommInitRankConfig(&self->comm, rondo_group_size(self->group), self->id,
                                  rondo_group_rank(self->group), &self->config);
}

static ncclResult_t call_all_reduce(struct communicator *self)
{
    const struct sum *sum = &self->sum;
    return ncclAllReduce(sum->data, sum->data, (size_t)sum->count, sum->type, ncclSum, self->comm,
                         cuda_device_of(self->device)->streams[STREAM_COMM]);
}

static ncclResult_t call_finalize(struct communicator *self)
{
    return ncclCommFinalize(self->comm);
}

static ncclResult_t call_destroy(struct communicator *self)
{
    ncclCommDestroy(self->comm);
    return ncclSuccess; /* there is no communicator left to ask about a failure */
}

static ncclResult_t call_abort(struct communicator *self)
{
    return ncclCommAbort(self->comm);
}

void communicator_abort(struct communicator *self)
{
    if (self->aborted || !self->comm)
        return;
    self->aborted = true;
    if (begin_call(self, call_abort) != RONDO_OK) {
        self->device->stuck = true;
        return;
    }
    /* The failure that led here has yet to be reported, and has used up most of the timeout. */
    const double end = clock_seconds() + fmax(1, fmin(self->timeout / 8, 5));
    while (!call_has_returned(self)) {
        if (clock_seconds() > end) {
            leave_call_behind(self);
            return;
        }
    }
}

static rondo_status end_together(struct communicator *self)
{
    TRY(call_with_deadline(self, call_finalize, self->timeout, "closing"));
    return call_with_deadline(self, call_destroy, self->timeout, "closing");
}

static void close_communicator(struct cuda_device *gpu)
{
    struct communicator *self = gpu->communicator;
    if (self->comm && !self->aborted && end_together(self) != RONDO_OK)
        communicator_abort(self);
    if (gpu->base.stuck) /* a thread may still use it */
        return;
    free(self);
    gpu->communicator = NULL;
}

void communicator_drop(struct device *device)
{
    struct cuda_device *gpu = cuda_device_of(device);
    if (!gpu->communicator)
        return;
    communicator_abort(gpu->communicator);
    close_communicator(gpu);
}

/* All that can fail on one rank alone, done before any rank starts to wait inside NCCL. */
static rondo_status prepare(struct cuda_device *gpu, rondo_group *group, double timeout)
{
    TRY(ALLOCATE(&gpu->communicator, 1));
    gpu->close_communicator = close_communicator;
    struct communicator *self = gpu->communicator;
    *self = (struct communicator){.device = &gpu->base,
                                  .group = group,
                                  .timeout = timeout,
                                  .config = NCCL_CONFIG_INITIALIZER};
    self->config.blocking = !group->elastic;
#if NCCL_VERSION_CODE >= NCCL_VERSION(2, 17, 0)
    self->config.maxCTAs = nccl_most_blocks();
#endif
    /* Not RONDO_ERROR_COMM, which would keep the ranks from agreeing: MPI still works. */
    if (rondo_group_rank(group) == 0 &&
        nccl_status(ncclGetUniqueId(&self->id), "starting") != RONDO_OK)
        return RONDO_ERROR_DEVICE;
    return RONDO_OK;
}

static rondo_status join(struct communicator *self)
{
    TRY(group_broadcast(self->group, &self->id, sizeof self->id, 0));
    return call_with_deadline(self, call_init, self->timeout, "connecting the GPUs");
}

static rondo_status make_communicator(struct cuda_device *gpu, rondo_group *group, double timeout)
{
    rondo_status status = rondo_group_agree(group, prepare(gpu, group, timeout));
    if (!gpu->communicator)
        return status;
    if (status == RONDO_OK)
        status = join(gpu->communicator);
    if (status != RONDO_OK)
        communicator_drop(&gpu->base);
    return status;
}

rondo_status communicator_get(struct device *device, rondo_group *group, double timeout,
                              struct communicator **communicator)
{
    struct cuda_device *gpu = cuda_device_of(device);
    if (gpu->communicator) {
        TRY(check_not_aborted(gpu->communicator));
        gpu->communicator->timeout = timeout;
    } else {
        TRY(make_communicator(gpu, group, timeout));
    }
    *communicator = gpu->communicator;
    return RONDO_OK;
}

static bool is_connected_for(const struct communicator *self, const struct sum *sum)
{
    for (int64_t i = 0; i < min64(self->connected_count, REMEMBERED_SUMS); i++) {
        if (self->connected[i].count == sum->count && self->connected[i].type == sum->type)
            return true;
    }
    return false;
}

rondo_status communicator_all_reduce(struct communicator *self, void *data, int64_t count,
                                     enum dtype type, double timeout)
{
    TRY(check_not_aborted(self));
    self->sum = (struct sum){data, count,
                             type == DTYPE_BF16  ? BFLOAT16
                             : type == DTYPE_I64 ? ncclInt64
                                                 : ncclFloat32};
    if (is_connected_for(self, &self->sum))
        return complete(self, call_all_reduce(self), timeout, reducing);
    self->connected[self->connected_count++ % REMEMBERED_SUMS] = self->sum;
    return call_with_deadline(self, call_all_reduce, timeout, reducing);
}

rondo_status communicator_keep_waiting(struct communicator *self, double since, double timeout)
{
    return check_deadline(self, since, timeout, reducing);
}

rondo_status communicator_check(struct communicator *self)
{
    TRY(check_not_aborted(self));
    ncclResult_t state = ncclSuccess;
    TRY(nccl_status(ncclCommGetAsyncError(self->comm, &state), reducing));
    return nccl_status(state, reducing);
}
