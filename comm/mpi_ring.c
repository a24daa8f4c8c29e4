#include "comm/mpi_ring.h"

#include "util/memory.h"
#include "util/numeric.h"

#include <stdlib.h>
#include <string.h>

/* Large enough to hide a message's cost, and small enough to be added while it is in the cache. */
enum { SEGMENT_BYTES = 256 << 10 };

rondo_status ring_open(rondo_group *group, int64_t most_arrays, int64_t most_bytes,
                       struct ring *ring)
{
    const int64_t even_share = round_up(ceil_div(most_bytes, group->size), TENSOR_ALIGNMENT);
    *ring = (struct ring){.group = (struct mpi_group *)group,
                          .segment_bytes = min64(SEGMENT_BYTES, even_share)};
    ring->receive_buffers =
        aligned_alloc(TENSOR_ALIGNMENT, (size_t)(RING_CHANNELS * ring->segment_bytes));
    if (!ring->receive_buffers)
        return FAIL(RONDO_ERROR_MEMORY, "out of memory for the all-reduce");
    for (int i = 0; i < RING_CHANNELS; i++)
        ring->channels[i].receive_buffer = ring->receive_buffers + i * ring->segment_bytes;
    return ALLOCATE(&ring->arrays, most_arrays);
}

void ring_add(struct ring *ring, void *data, int64_t count, enum dtype type)
{
    ring->arrays[ring->added++] = (struct ring_array){data, count, type, 0};
}

struct segment {
    char *data;
    int count;
    MPI_Datatype type;
};

/* At hop h, a rank sends on the segment that it received at hop h - 1, beginning with its own. */
static struct segment segment_sent(const struct ring *ring, const struct ring_channel *channel,
                                   int hop)
{
    const int ranks = ring->group->base.size;
    const int64_t index = (ring->group->base.rank + 2 * ranks - hop) % ranks;
    const int64_t begin = channel->count * index / ranks,
                  end = channel->count * (index + 1) / ranks;
    const struct ring_array *array = channel->array;
    return (struct segment){array->data + (channel->first + begin) * dtype_bytes(array->type),
                            (int)(end - begin), array->type == DTYPE_I64 ? MPI_INT64_T : MPI_FLOAT};
}

static rondo_status begin_hop(const struct ring *ring, struct ring_channel *channel)
{
    const struct mpi_group *group = ring->group;
    const int rank = group->base.rank, ranks = group->base.size;
    const int tag = FIRST_RING_TAG + (int)(channel - ring->channels);
    const struct segment out = segment_sent(ring, channel, channel->hop);
    const struct segment in = segment_sent(ring, channel, channel->hop + 1);
    // NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): advance_channel completes them
    TRY(MPI_CALL(MPI_Irecv, channel->receive_buffer, in.count, in.type, (rank + ranks - 1) % ranks,
                 tag, group->communicator, &channel->requests[0]));
    return MPI_CALL(MPI_Isend, out.data, out.count, out.type, (rank + 1) % ranks, tag,
                    group->communicator, &channel->requests[1]);
    // NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker)
}

static rondo_status end_hop(const struct ring *ring, struct ring_channel *channel)
{
    const int hops_a_round = ring->group->base.size - 1;
    const struct segment in = segment_sent(ring, channel, ++channel->hop);
    if (channel->hop <= hops_a_round)
        TRY(MPI_CALL(MPI_Reduce_local, channel->receive_buffer, in.data, in.count, in.type,
                     MPI_SUM));
    else
        memcpy(in.data, channel->receive_buffer,
               (size_t)(in.count * dtype_bytes(channel->array->type)));
    if (channel->hop < 2 * hops_a_round)
        return begin_hop(ring, channel);
    channel->array->channels--;
    channel->array = NULL;
    return RONDO_OK;
}

static rondo_status advance_channel(struct ring *ring, struct ring_channel *channel)
{
    int done = 0;
    if (channel->array)
        TRY(MPI_CALL(MPI_Testall, 2, channel->requests, &done, MPI_STATUSES_IGNORE));
    ring->hops += done != 0;
    return done ? end_hop(ring, channel) : RONDO_OK;
}

/* Channels take chunks strictly in turn, so that a chunk has the same tag on every rank. */
static rondo_status assign_chunks(struct ring *ring)
{
    while (ring->assigned < ring->added && !ring->channels[ring->next_channel].array) {
        struct ring_array *array = &ring->arrays[ring->assigned];
        struct ring_channel *channel = &ring->channels[ring->next_channel];
        const int64_t most =
            ring->segment_bytes / dtype_bytes(array->type) * ring->group->base.size;
        channel->array = array;
        channel->first = ring->values_assigned;
        channel->count = min64(most, array->count - channel->first);
        channel->hop = 0;
        array->channels++;
        ring->next_channel = (ring->next_channel + 1) % RING_CHANNELS;
        ring->values_assigned += channel->count;
        if (ring->values_assigned == array->count) {
            ring->assigned++;
            ring->values_assigned = 0;
        }
        TRY(begin_hop(ring, channel));
    }
    return RONDO_OK;
}

rondo_status ring_advance(struct ring *ring)
{
    for (int64_t hops = -1; hops < ring->hops;) {
        hops = ring->hops;
        TRY(assign_chunks(ring));
        for (int i = 0; i < RING_CHANNELS; i++) /* the oldest first */
            TRY(advance_channel(ring, &ring->channels[(ring->next_channel + i) % RING_CHANNELS]));
    }
    while (ring->reduced < ring->assigned && ring->arrays[ring->reduced].channels == 0)
        ring->reduced++;
    return RONDO_OK;
}

void ring_clear(struct ring *ring)
{
    ring->added = ring->assigned = ring->reduced = 0;
    ring->next_channel =
        0; /* so that small all-reduces keep to a few receive buffers, which stay in the cache */
}

void ring_close(struct ring *ring)
{
    free(ring->receive_buffers);
    free(ring->arrays);
    *ring = (struct ring){0};
}
