/* A group of ranks over an MPI communicator. */
#ifndef COMM_MPI_GROUP_H
#define COMM_MPI_GROUP_H

#include "core/group.h"

#include <rondo/mpi.h>

/* Of point-to-point messages on the group's communicator. */
enum { PRESENT_TAG = 1, FIRST_RING_TAG };

struct mpi_group {
    struct rondo_group base;
    MPI_Comm communicator;                 /* rondo's own, on which errors are returned */
    char (*hosts)[MPI_MAX_PROCESSOR_NAME]; /* [size] */
    /* Exchanges go through this, never through the caller's memory: MPI cannot cancel one that has
     * timed out, and may yet write to it. */
    char *transit;
    int64_t transit_bytes;
    double polled_at, woke_at; /* the latest turn of a wait, and the latest after a long gap */
    struct kept_error failure; /* the timeout, after which the ranks are out of step */
};

/* The group's keep_waiting. */
rondo_status mpi_keep_waiting(rondo_group *group, double since, double timeout);

/* Turns the result of the MPI function named `call` into a status. */
rondo_status mpi_check(int result, const char *call);

#define MPI_CALL(function, ...) mpi_check(function(__VA_ARGS__), #function)

#endif
