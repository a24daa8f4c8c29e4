/* Open MPI leaks as it starts and ends, from plug-ins that are unloaded by the time of exit and so
 * cannot be suppressed by name. Through MPI's profiling interface, this leaves both out of the
 * search for leaks. */
#include <mpi.h>
#include <sanitizer/lsan_interface.h>

int MPI_Init_thread(int *argc, char ***argv, int required, int *provided)
{
    __lsan_disable();
    const int error = PMPI_Init_thread(argc, argv, required, provided);
    __lsan_enable();
    return error;
}

int MPI_Finalize(void)
{
    __lsan_do_leak_check(); /* in place of the one at exit */
    return PMPI_Finalize();
}
