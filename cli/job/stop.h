/* The command's signal handlers: asking a run to stop, and making sure that a stuck job ends. */
#ifndef CLI_JOB_STOP_H
#define CLI_JOB_STOP_H

/* From now on the signals with which users, terminals and batch systems end a job only ask for a
 * stop, and a closed pipe only fails the write. A second SIGINT ends the process. */
void stop_listen(void);

/* Lets the library survive a mapped file that is cut short. After MPI's start, which takes SIGBUS.
 */
void stop_catch_bus_errors(void);

/* The name of the signal that asked, or NULL. */
const char *stop_signal_name(void);

/* Since stop_listen. */
double stop_seconds_passed(void);

/* Ends the process with this status in so many seconds, whatever its threads are stuck in. */
void stop_by_force(double seconds, int exit_status);

#endif
