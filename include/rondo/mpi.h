/* The one header of rondo that needs MPI's. The caller starts and ends MPI. */
#ifndef RONDO_MPI_H
#define RONDO_MPI_H

#include <mpi.h>

#include <rondo/base.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Collective over `communicator`, which is duplicated, so rondo's messages never meet the caller's.
 * MPI_THREAD_FUNNELED is enough. Given more, a thread of rondo's also calls MPI during a CPU
 * trainer's backward pass, so a custom layer that calls MPI there needs MPI_THREAD_MULTIPLE. */
RONDO_API rondo_status rondo_group_open_mpi(MPI_Comm communicator, rondo_group **group);

/* The same for a communicator of Fortran's: an integer, or the MPI_VAL of a type(MPI_Comm). */
RONDO_API rondo_status rondo_group_open_mpi_fortran(int communicator, rondo_group **group);

#ifdef __cplusplus
}
#endif
#endif
