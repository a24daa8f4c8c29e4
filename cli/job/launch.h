/* Starting and ending the job. This is the only part of the command that calls MPI. */
#ifndef CLI_JOB_LAUNCH_H
#define CLI_JOB_LAUNCH_H

#include "util/status.h"

enum { EXIT_RUN_FAILED = 1, EXIT_BAD_INPUT = 2, EXIT_STOPPED = 75 };

/* The rank that a launcher claims for this process, or 0. Only for what does not start MPI, such as
 * --help; everything else asks MPI. */
int launch_claimed_rank(void);

/* Which MPI rondo was built with decides what its launchers must be told. */
bool launch_is_open_mpi(void);

/* For srun --mpi: SLURM_MPI_TYPE, or else the one that this MPI usually needs. */
const char *launch_slurm_plugin(void);

/* Starts MPI, or leaves *group NULL in a process that runs alone. The timeout, which may be
 * infinite, holds for the group and for every wait here. End with launch_settle and launch_end,
 * also if this fails or is never called. */
rondo_status launch_start(double timeout_seconds, rondo_group **group);

/* Collective. Makes the group elastic, and the job's end one that needs no lost rank. */
rondo_status launch_set_elastic(rondo_group *group);

/* Collective. The largest of the ranks' values. */
double launch_largest(double value);

/* Waits for all ranks to end their command, prints the first failure once, and returns its status.
 * Does not return if ranks that may be stuck in a collective have to be ended by force. */
rondo_status launch_settle(rondo_status status);

/* For a rank whose main thread is stuck: prints the failure, and soon ends the process. */
void launch_give_up(const char *message);

/* Whether a failure may have left devices or collectives in a state where clean-up would hang. */
bool launch_is_broken(rondo_status status);

/* Whether it lies with the machines, so that a restart may cure it. */
bool launch_is_fault(rondo_status status);

/* Ends MPI, and returns the exit status. Print everything first: once a rank has exited with a
 * failure, mpirun kills the rest. */
int launch_end(rondo_status status);

#endif
