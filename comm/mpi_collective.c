/* Buckets reduced by the ring. The CPU's are reduced where they lie. A GPU's go through staging
 * slots, which serves ranks that share a GPU and any MPI without CUDA.
 *
 * While the CPU computes, the progress thread keeps the ring turning. If the host program started
 * MPI without support for threads, the ring turns only when it is polled, between layers. */
#include "comm/collective.h"
#include "comm/mpi_ring.h"
#include "comm/progress_thread.h"
#include "util/clock.h"
#include "util/memory.h"

#include <stdatomic.h>
#include <stdlib.h>

/* Enough to keep the network busy while a bucket is copied, and few enough to bound the
 * memory. */
enum { SLOT_COUNT = 2 };

struct queued {
    struct bucket bucket;
    struct event *written; /* on the compute stream */
};

/* Bucket b uses slot b % SLOT_COUNT. */
struct slot {
    void *memory;
    struct event *filled;
};

struct mpi_collective {
    struct collective base;
    struct collective_options options;
    bool stages; /* through the slots */
    struct queued *queue;
    struct slot slots[SLOT_COUNT];
    struct event *all_back;
    int64_t started, staged, returned; /* how many buckets have come this far */
    struct ring ring;
    struct progress_thread progress_thread; /* hold it for all of the above */
    struct kept_error failure;              /* the progress thread's */
    double seconds_polling;
    struct mpi_collective *abandoned_before;
};

/* MPI cannot be relied on to cancel a message, and may yet write to the ring. So a collective that
 * is closed with an all-reduce under way goes on this list, and stays until the process ends. */
static _Atomic(struct mpi_collective *) abandoned;

static int64_t bucket_bytes(const struct bucket *bucket)
{
    return bucket->count * dtype_bytes(bucket->wire);
}

static rondo_status stage_buckets(struct mpi_collective *self)
{
    struct device *device = self->options.device;
    for (; self->staged < self->started && self->staged < self->returned + SLOT_COUNT;
         self->staged++) {
        const struct queued *queued = &self->queue[self->staged];
        const struct slot *slot = &self->slots[self->staged % SLOT_COUNT];
        TRY(device->ops->stream_wait(device, STREAM_COMM, queued->written));
        TRY(device->ops->copy(device, STREAM_COMM, slot->memory, queued->bucket.data,
                              bucket_bytes(&queued->bucket)));
        TRY(device->ops->event_record(device, slot->filled, STREAM_COMM));
    }
    while (self->ring.added < self->staged) {
        const struct bucket *bucket = &self->queue[self->ring.added].bucket;
        const struct slot *slot = &self->slots[self->ring.added % SLOT_COUNT];
        bool filled = false;
        TRY(device->ops->event_query(device, slot->filled, &filled));
        if (!filled)
            break;
        ring_add(&self->ring, slot->memory, bucket->count, bucket->wire);
    }
    return RONDO_OK;
}

static rondo_status return_sums(struct mpi_collective *self)
{
    struct device *device = self->options.device;
    for (; self->returned < self->ring.reduced; self->returned++) {
        const struct bucket *bucket = &self->queue[self->returned].bucket;
        if (self->stages)
            TRY(device->ops->copy(device, STREAM_COMM, bucket->data,
                                  self->slots[self->returned % SLOT_COUNT].memory,
                                  bucket_bytes(bucket)));
        if (bucket->reduced)
            TRY(device->ops->event_record(device, bucket->reduced, STREAM_COMM));
    }
    return RONDO_OK;
}

static rondo_status advance(struct mpi_collective *self)
{
    if (self->stages)
        TRY(stage_buckets(self));
    TRY(ring_advance(&self->ring));
    return return_sums(self);
}

static enum turn take_turn(void *user)
{
    struct mpi_collective *self = user;
    const int64_t hops = self->ring.hops;
    if (self->failure.status == RONDO_OK) {
        const rondo_status status = advance(self);
        if (status != RONDO_OK)
            error_keep(&self->failure, status);
    }
    if (self->failure.status != RONDO_OK || self->returned == self->started)
        return TURN_DONE;
    return self->ring.hops > hops ? TURN_MOVED : TURN_STOOD_STILL;
}

static rondo_status poll_buckets(struct collective *collective)
{
    struct mpi_collective *self = (struct mpi_collective *)collective;
    if (self->progress_thread.running) {
        progress_thread_hold(&self->progress_thread);
        progress_thread_release(&self->progress_thread, self->returned < self->started);
        return RONDO_OK;
    }
    if (self->returned == self->started)
        return RONDO_OK;
    const double began = clock_seconds();
    const rondo_status status = advance(self);
    self->seconds_polling += clock_seconds() - began;
    return status;
}

static rondo_status start(struct collective *collective, struct bucket bucket)
{
    struct mpi_collective *self = (struct mpi_collective *)collective;
    struct device *device = self->options.device;
    progress_thread_hold(&self->progress_thread);
    struct queued *queued = &self->queue[self->started++];
    queued->bucket = bucket;
    if (!self->stages)
        ring_add(&self->ring, bucket.data, bucket.count, bucket.wire);
    progress_thread_release(&self->progress_thread, false);
    return device->ops->event_record(device, queued->written, STREAM_COMPUTE);
}

static rondo_status await_sums(struct mpi_collective *self)
{
    TRY(error_restore(&self->failure));
    for (const double since = clock_seconds(); self->returned < self->started;) {
        TRY(group_keep_waiting(self->options.group, since, collective_timeout(&self->options)));
        TRY(advance(self));
    }
    self->started = self->staged = self->returned = 0;
    ring_clear(&self->ring);
    return RONDO_OK;
}

static rondo_status finish(struct collective *collective)
{
    struct mpi_collective *self = (struct mpi_collective *)collective;
    struct device *device = self->options.device;
    progress_thread_hold(&self->progress_thread);
    const rondo_status status = await_sums(self);
    progress_thread_release(&self->progress_thread, false);
    TRY(status);
    TRY(device->ops->event_record(device, self->all_back, STREAM_COMM));
    return device->ops->stream_wait(device, STREAM_COMPUTE, self->all_back);
}

static double progress_overhead_seconds(const struct collective *collective, bool has_spare_core)
{
    const struct mpi_collective *self = (const struct mpi_collective *)collective;
    return self->stages
               ? 0
               : self->seconds_polling +
                     (has_spare_core ? 0 : progress_thread_seconds(&self->progress_thread));
}

/* Its messages stay posted, and would be taken for those of the group's next ring. */
static void abandon_ring(struct mpi_collective *self)
{
    struct mpi_group *group = self->ring.group;
    if (group->failure.status == RONDO_OK)
        group->failure = (struct kept_error){
            RONDO_ERROR_COMM, "an earlier all-reduce was abandoned, so the ranks are out of step"};
    self->abandoned_before = atomic_exchange(&abandoned, self);
}

static bool close_collective(struct collective *collective, bool abandon)
{
    struct mpi_collective *self = (struct mpi_collective *)collective;
    struct device *device = self->options.device;
    progress_thread_stop(&self->progress_thread);
    if (self->ring.reduced < self->ring.added) {
        abandon_ring(self);
        return !self->stages;
    }
    if (!abandon)
        device->ops->synchronize(device, STREAM_COMM);
    for (int i = 0; i < SLOT_COUNT; i++) {
        device->ops->release(device, MEMORY_STAGING, self->slots[i].memory);
        device->ops->event_destroy(device, self->slots[i].filled);
    }
    for (int64_t i = 0; self->queue && i < self->options.bucket_count; i++)
        device->ops->event_destroy(device, self->queue[i].written);
    device->ops->event_destroy(device, self->all_back);
    ring_close(&self->ring);
    free(self->queue);
    free(self);
    return false;
}

static rondo_status prepare(struct mpi_collective *self)
{
    const struct collective_options *options = &self->options;
    struct device *device = options->device;
    const int64_t bytes = options->bucket_floats * reduced_bytes(options->wire);
    if (options->wire == DTYPE_BF16)
        return REFUSE("--wire bf16 needs NCCL, and so a whole GPU for each rank");
    TRY(ring_open(options->group, options->bucket_count, bytes, &self->ring));
    TRY(ALLOCATE(&self->queue, options->bucket_count));
    for (int64_t i = 0; i < options->bucket_count; i++)
        TRY(device->ops->event_create(device, &self->queue[i].written));
    for (int i = 0; self->stages && i < SLOT_COUNT; i++) {
        TRY(device->ops->allocate(device, MEMORY_STAGING, bytes, &self->slots[i].memory));
        TRY(device->ops->event_create(device, &self->slots[i].filled));
    }
    TRY(device->ops->event_create(device, &self->all_back));
    int threading = MPI_THREAD_SINGLE;
    TRY(CALL_MPI(MPI_Query_thread, &threading));
    return !self->stages && threading >= MPI_THREAD_SERIALIZED
               ? progress_thread_start(&self->progress_thread, take_turn, self)
               : RONDO_OK;
}

static rondo_status open_collective(const struct collective_options *options,
                                    struct collective **collective)
{
    struct mpi_collective *self = NULL;
    TRY(ALLOCATE(&self, 1));
    *self = (struct mpi_collective){.base.ops = &mpi_collective,
                                    .options = *options,
                                    .stages = options->device->kind != RONDO_DEVICE_CPU};
    const rondo_status status = rondo_group_agree(options->group, prepare(self));
    if (status == RONDO_OK)
        *collective = &self->base;
    else
        close_collective(&self->base, true);
    return status;
}

const struct collective_ops mpi_collective = {
    .name = "MPI",
    .default_bucket_bytes = 4 << 20,
    .open = open_collective,
    .start = start,
    .poll = poll_buckets,
    .finish = finish,
    .progress_overhead_seconds = progress_overhead_seconds,
    .close = close_collective,
};
