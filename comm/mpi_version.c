#include "comm/mpi_version.h"

#include <mpi.h>
#include <stdio.h>
#include <string.h>

void mpi_version(char *text, size_t size)
{
    char whole[MPI_MAX_LIBRARY_VERSION_STRING] = "";
    int length = 0;
    MPI_Get_library_version(whole, &length);
    /* Open MPI goes on after a comma, and MPICH on further lines. */
    snprintf(text, size, "%.*s", (int)strcspn(whole, ",\n"), whole);
}
