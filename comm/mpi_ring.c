#include "comm/mpi_ring.h"

#include "core/scoped.h"
#include "util/numeric.h"

#include <stdlib.h>
#include <string.h>

/* Large enough to hide a message's cost, and small enough to be added while it is in the cache. */
enum { SEGMENT_BYTES = 256 << 10 };

/* Within a host, where a chunk has only as many pieces as that has ranks. */
enum { LONGEST_MESSAGE_BYTES = 4 << 20 };

static rondo_status find_topology(const struct mpi_group *group, struct topology *topology)
{
    const int ranks = group->base.size;
    SCOPED int *hosts = NULL, *lowest = NULL; /* by the number that a host had at first */
    TRY(ALLOCATE(&hosts, ranks));
    TRY(ALLOCATE(&lowest, group->members[ranks - 1].rank + 1));
    for (int rank = ranks - 1; rank >= 0; rank--)
        lowest[group->members[rank].host] = rank;
    for (int rank = 0; rank < ranks; rank++)
        hosts[rank] = lowest[group->members[rank].host];
    return topology_make(hosts, ranks, group->base.rank, topology);
}

rondo_status ring_open(rondo_group *group, int64_t most_arrays, int64_t most_bytes,
                       struct ring *ring)
{
    *ring = (struct ring){.group = (struct mpi_group *)group};
    TRY(find_topology(ring->group, &ring->topology));
    const int64_t local = ring->topology.local;
    ring->chunk_bytes = min64((int64_t)SEGMENT_BYTES * group->size,
                              local > 1 ? LONGEST_MESSAGE_BYTES * local : INT64_MAX);
    const int64_t message =
        route_message_bytes(&ring->topology, min64(ring->chunk_bytes, most_bytes));
    const int64_t buffer_bytes = round_up(message + (int64_t)sizeof(int64_t), TENSOR_ALIGNMENT);
    ring->receive_buffers = aligned_alloc(TENSOR_ALIGNMENT, (size_t)(RING_CHANNELS * buffer_bytes));
    if (!ring->receive_buffers)
        return FAIL(RONDO_ERROR_MEMORY, "out of memory for the all-reduce");
    for (int i = 0; i < RING_CHANNELS; i++)
        ring->channels[i].receive_buffer = ring->receive_buffers + i * buffer_bytes;
    return ALLOCATE(&ring->arrays, most_arrays);
}

void ring_add(struct ring *ring, void *data, int64_t count, enum dtype type)
{
    ring->arrays[ring->added++] = (struct ring_array){data, count, type, 0};
}

static char *data_of(const struct ring_channel *channel, struct transfer transfer)
{
    const struct ring_array *array = channel->array;
    return array->data + (channel->first + transfer.first) * dtype_bytes(array->type);
}

static MPI_Datatype type_of(const struct ring_channel *channel)
{
    return channel->array->type == DTYPE_I64 ? MPI_INT64_T : MPI_FLOAT;
}

static int peer_of(struct transfer transfer)
{
    return transfer.peer < 0 ? MPI_PROC_NULL : transfer.peer;
}

static rondo_status begin_hop(const struct ring *ring, struct ring_channel *channel)
{
    MPI_Comm communicator = ring->group->communicator;
    const int tag = FIRST_RING_TAG + (int)(channel - ring->channels);
    channel->hop = route_hop(channel->route, channel->hops_done);
    const struct transfer in = channel->hop.in, out = channel->hop.out;
    // NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): advance_channel completes them
    TRY(CALL_MPI(MPI_Irecv, channel->receive_buffer, (int)in.count, type_of(channel), peer_of(in),
                 tag, communicator, &channel->requests[0]));
    return CALL_MPI(MPI_Isend, data_of(channel, out), (int)out.count, type_of(channel),
                    peer_of(out), tag, communicator, &channel->requests[1]);
    // NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker)
}

static rondo_status end_hop(const struct ring *ring, struct ring_channel *channel)
{
    const struct transfer in = channel->hop.in;
    if (channel->hop.adds)
        TRY(CALL_MPI(MPI_Reduce_local, channel->receive_buffer, data_of(channel, in), (int)in.count,
                     type_of(channel), MPI_SUM));
    else
        memcpy(data_of(channel, in), channel->receive_buffer,
               (size_t)(in.count * dtype_bytes(channel->array->type)));
    if (++channel->hops_done < channel->route.hops)
        return begin_hop(ring, channel);
    channel->array->channels--;
    channel->array = NULL;
    return RONDO_OK;
}

static rondo_status advance_channel(struct ring *ring, struct ring_channel *channel)
{
    int done = 0;
    if (channel->array)
        TRY(CALL_MPI(MPI_Testall, 2, channel->requests, &done, MPI_STATUSES_IGNORE));
    ring->hops += done != 0;
    return done ? end_hop(ring, channel) : RONDO_OK;
}

/* Channels take chunks strictly in turn, so that a chunk has the same tag on every rank. */
static rondo_status assign_chunks(struct ring *ring)
{
    while (ring->assigned < ring->added && !ring->channels[ring->next_channel].array) {
        struct ring_array *array = &ring->arrays[ring->assigned];
        struct ring_channel *channel = &ring->channels[ring->next_channel];
        const int64_t value_bytes = dtype_bytes(array->type);
        const int64_t count =
            min64(ring->chunk_bytes / value_bytes, array->count - ring->values_assigned);
        channel->array = array;
        channel->first = ring->values_assigned;
        channel->route = route_for(&ring->topology, count, value_bytes);
        channel->hops_done = 0;
        array->channels++;
        ring->next_channel = (ring->next_channel + 1) % RING_CHANNELS;
        ring->values_assigned += count;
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
    free(ring->topology.order);
    *ring = (struct ring){0};
}
