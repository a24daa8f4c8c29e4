#ifndef COMM_MPI_VERSION_H
#define COMM_MPI_VERSION_H

#include <stddef.h>

/* The loaded library's name and release, such as "Open MPI v4.1.4". MPI need not have started. */
void mpi_version(char *text, size_t size);

#endif
