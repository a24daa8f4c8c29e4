/* What 'rondo launch' and the ranks of its job tell each other.
 *
 * It tells them by a variable, and they answer with JSON records on standard error, framed as in
 * RFC 7464. Every launcher carries both, so this needs no port and no shared file system. Without
 * the variable, the calls here do nothing. */
#ifndef CLI_JOB_SUPERVISOR_H
#define CLI_JOB_SUPERVISOR_H

#include "util/status.h"

#include <rondo/train.h>

/* A JSON object. Open MPI passes on only the variables that begin so; other launchers pass all. */
#define SUPERVISOR_VARIABLE "OMPI_RONDO_LAUNCH"

enum { RECORD_SEPARATOR = 0x1e };

/* Says on which host this rank runs. Returns false if that is all that the job is to do. */
bool supervisor_greet(void);

bool supervisor_has_restarted(void);

/* On rank 0, keeps saying that the job lives. Call it again when the rank changes. */
void supervisor_beat(int rank, double timeout);

/* Says that the job ends with this status and exit status. For any thread. */
void supervisor_end(rondo_status status, int exit_status, const char *message);

/* Makes a run tell of its checkpoints, record any restart, and keep the first job's time limit. */
void supervisor_adjust(rondo_run_options *options);

#endif
