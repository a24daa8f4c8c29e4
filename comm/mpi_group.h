/* A group of ranks over an MPI communicator. */
#ifndef COMM_MPI_GROUP_H
#define COMM_MPI_GROUP_H

#include "core/group.h"

#include <rondo/mpi.h>

struct mpi_group {
    struct rondo_group base;
    MPI_Comm communicator; /* rondo's own, on which errors are returned */
};

/* Turns the result of the MPI function named `call` into a status. */
rondo_status mpi_check(int result, const char *call);

#define MPI_CALL(function, ...) mpi_check(function(__VA_ARGS__), #function)

#endif
