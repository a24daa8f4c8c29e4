/* Buckets summed by MPI_Iallreduce. It moves only inside MPI calls, so the trainer polls between
 * layers; and it is slow in place, so each sum lands in a staging slot and is copied back. A GPU's
 * bucket also leaves through one, which serves ranks that share a GPU and any MPI without CUDA. */
#include "comm/collective.h"
#include "comm/mpi_group.h"
#include "core/clock.h"
#include "core/memory.h"

#include <stdatomic.h>
#include <stdlib.h>

/* Enough to keep the network busy while a sum is copied, and few enough to bound the memory. */
enum { SLOT_COUNT = 2 };

struct bucket {
    void *data;
    int64_t count;
    enum dtype type;
    struct event *written; /* on the compute stream */
};

/* Bucket b uses slot b % SLOT_COUNT. */
struct slot {
    void *outgoing; /* NULL where MPI can read the device's memory */
    void *incoming;
    struct event *ready; /* the last sum has left `incoming`, and `outgoing` is filled */
    MPI_Request request;
};

struct mpi_collective {
    struct collective base;
    struct collective_options options;
    struct bucket *buckets;
    struct slot slots[SLOT_COUNT];
    struct event *all_back;
    int64_t started, staged, sent, returned; /* how many buckets have come this far */
    struct mpi_collective *abandoned_before;
};

/* MPI cannot cancel a collective, and may yet write to its slots. So one that is closed with a sum
 * under way goes on this list, and stays until the process ends. */
static _Atomic(struct mpi_collective *) abandoned;

static rondo_status stage(struct mpi_collective *self, const struct bucket *bucket,
                          struct slot *slot)
{
    struct device *device = self->options.device;
    TRY(device->ops->stream_wait(device, STREAM_COMM, bucket->written));
    if (slot->outgoing)
        TRY(device->ops->copy(device, STREAM_COMM, slot->outgoing, bucket->data,
                              bucket->count * dtype_bytes(bucket->type)));
    return device->ops->event_record(device, slot->ready, STREAM_COMM);
}

static rondo_status send_what_is_ready(struct mpi_collective *self)
{
    struct device *device = self->options.device;
    for (; self->staged < self->started && self->staged < self->returned + SLOT_COUNT;
         self->staged++)
        TRY(stage(self, &self->buckets[self->staged], &self->slots[self->staged % SLOT_COUNT]));
    for (; self->sent < self->staged; self->sent++) {
        const struct bucket *bucket = &self->buckets[self->sent];
        struct slot *slot = &self->slots[self->sent % SLOT_COUNT];
        bool ready = false;
        TRY(device->ops->event_query(device, slot->ready, &ready));
        if (!ready)
            break;
        // NOLINTNEXTLINE(clang-analyzer-optin.mpi.MPI-Checker): poll completes it with MPI_Test
        TRY(MPI_CALL(MPI_Iallreduce, slot->outgoing ? slot->outgoing : bucket->data, slot->incoming,
                     (int)bucket->count, bucket->type == DTYPE_I64 ? MPI_INT64_T : MPI_FLOAT,
                     MPI_SUM, ((struct mpi_group *)self->options.group)->communicator,
                     &slot->request));
    }
    return RONDO_OK;
}

static rondo_status poll_buckets(struct collective *collective)
{
    struct mpi_collective *self = (struct mpi_collective *)collective;
    struct device *device = self->options.device;
    for (;; self->returned++) {
        TRY(send_what_is_ready(self));
        if (self->returned == self->sent)
            return RONDO_OK;
        const struct bucket *bucket = &self->buckets[self->returned];
        struct slot *slot = &self->slots[self->returned % SLOT_COUNT];
        int done = 0;
        TRY(MPI_CALL(MPI_Test, &slot->request, &done, MPI_STATUS_IGNORE));
        if (!done)
            return RONDO_OK;
        TRY(device->ops->copy(device, STREAM_COMM, bucket->data, slot->incoming,
                              bucket->count * dtype_bytes(bucket->type)));
    }
}

static rondo_status start(struct collective *collective, void *data, int64_t count, enum dtype wire)
{
    struct mpi_collective *self = (struct mpi_collective *)collective;
    struct device *device = self->options.device;
    struct bucket *bucket = &self->buckets[self->started++];
    bucket->data = data;
    bucket->count = count;
    bucket->type = wire;
    TRY(device->ops->event_record(device, bucket->written, STREAM_COMPUTE));
    return poll_buckets(collective);
}

static rondo_status finish(struct collective *collective)
{
    struct mpi_collective *self = (struct mpi_collective *)collective;
    struct device *device = self->options.device;
    for (const double since = clock_seconds(); self->returned < self->started;) {
        TRY(group_keep_waiting(self->options.group, since, self->options.timeout));
        TRY(poll_buckets(collective));
    }
    self->started = self->staged = self->sent = self->returned = 0;
    TRY(device->ops->event_record(device, self->all_back, STREAM_COMM));
    return device->ops->stream_wait(device, STREAM_COMPUTE, self->all_back);
}

static void close_collective(struct collective *collective, bool abandon)
{
    struct mpi_collective *self = (struct mpi_collective *)collective;
    struct device *device = self->options.device;
    if (self->returned < self->sent) {
        self->abandoned_before = atomic_exchange(&abandoned, self);
        return;
    }
    if (!abandon)
        device->ops->synchronize(device, STREAM_COMM);
    for (int i = 0; i < SLOT_COUNT; i++) {
        device->ops->release(device, MEMORY_STAGING, self->slots[i].outgoing);
        device->ops->release(device, MEMORY_STAGING, self->slots[i].incoming);
        device->ops->event_destroy(device, self->slots[i].ready);
    }
    for (int64_t i = 0; self->buckets && i < self->options.bucket_count; i++)
        device->ops->event_destroy(device, self->buckets[i].written);
    device->ops->event_destroy(device, self->all_back);
    free(self->buckets);
    free(self);
}

static rondo_status allocate(struct mpi_collective *self)
{
    struct device *device = self->options.device;
    const int64_t bytes = self->options.bucket_floats * summed_bytes(self->options.wire);
    if (self->options.wire == DTYPE_BF16)
        return FAIL(RONDO_ERROR_INPUT, "--wire bf16 needs NCCL, and so a whole GPU for each rank");
    TRY(ALLOCATE(&self->buckets, self->options.bucket_count));
    for (int64_t i = 0; i < self->options.bucket_count; i++)
        TRY(device->ops->event_create(device, &self->buckets[i].written));
    for (struct slot *slot = self->slots; slot < self->slots + SLOT_COUNT; slot++) {
        if (device->kind != RONDO_DEVICE_CPU)
            TRY(device->ops->allocate(device, MEMORY_STAGING, bytes, &slot->outgoing));
        TRY(device->ops->allocate(device, MEMORY_STAGING, bytes, &slot->incoming));
        TRY(device->ops->event_create(device, &slot->ready));
    }
    return device->ops->event_create(device, &self->all_back);
}

static rondo_status open_collective(const struct collective_options *options,
                                    struct collective **collective)
{
    struct mpi_collective *self = NULL;
    TRY(ALLOCATE(&self, 1));
    *self = (struct mpi_collective){.base.ops = &mpi_collective, .options = *options};
    const rondo_status status = rondo_group_agree(options->group, allocate(self));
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
    .close = close_collective,
};
