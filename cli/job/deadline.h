/* A deadline for calls that cannot be interrupted. There is one at a time. */
#ifndef CLI_JOB_DEADLINE_H
#define CLI_JOB_DEADLINE_H

/* Calls `expired` on another thread after so many seconds, which may be infinite. Time for which
 * the process is suspended does not count. */
void deadline_set(double seconds, void (*expired)(void));

void deadline_clear(void);

#endif
