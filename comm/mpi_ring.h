/* A ring all-reduce of host memory, in place, from point-to-point messages.
 *
 * Open MPI's MPI_Iallreduce uses a tree when it sums in place or on fewer than four ranks, which
 * reaches half of a link's rate, and it allocates on each call. The ring sends the least that any
 * method can, 2 (ranks - 1) / ranks of the array, and keeps both directions of a link busy. hops.h
 * says how it is laid over the hosts, and shortened for small arrays. */
#ifndef COMM_MPI_RING_H
#define COMM_MPI_RING_H

#include "comm/hops.h"
#include "comm/mpi_group.h"
#include "core/tensor.h"

/* Chunks on their way at once: enough to fill a link between two turns of ring_advance. */
enum { RING_CHANNELS = 16 };

struct ring_array {
    char *data;
    int64_t count;
    enum dtype type; /* DTYPE_F32 or DTYPE_I64 */
    int channels;    /* that are carrying chunks of it */
};

/* Carries one chunk of an array at a time, which has a segment for each rank. */
struct ring_channel {
    struct ring_array *array; /* NULL while the channel is free */
    int64_t first;            /* of the chunk's values */
    struct route route;
    struct hop hop; /* under way */
    int hops_done;
    char *receive_buffer; /* MPI writes only here, since a receive may outlive the caller's array */
    MPI_Request requests[2];
};

struct ring {
    struct mpi_group *group;
    struct topology topology;
    int64_t chunk_bytes;
    char *receive_buffers; /* aligned as the arrays are, or the kernel's copy is several times
                              slower */
    struct ring_array *arrays;
    int64_t added, assigned, reduced; /* how many arrays have come this far */
    int64_t values_assigned;          /* of the next array */
    int64_t hops;                     /* that any channel has ever finished */
    int next_channel;
    struct ring_channel channels[RING_CHANNELS];
};

/* Local. For `most_arrays` between two clears, of `most_bytes` each. Close it in any case. */
rondo_status ring_open(rondo_group *group, int64_t most_arrays, int64_t most_bytes,
                       struct ring *ring);

/* Every rank adds the same arrays in the same order, and they are reduced in that order. */
void ring_add(struct ring *ring, void *data, int64_t count, enum dtype type);

/* Does all that can be done without waiting. */
rondo_status ring_advance(struct ring *ring);

/* Forgets the arrays, which have all been reduced. */
void ring_clear(struct ring *ring);

/* Not while an all-reduce is under way. */
void ring_close(struct ring *ring);

#endif
