/* Which of a host's cores a process may use. A core with several hardware threads counts once,
 * since they share the arithmetic units that the kernels keep full. */
#ifndef CORE_OS_CORES_H
#define CORE_OS_CORES_H

#include <sched.h>

/* Sets of cores, each named by its lowest processor. */
cpu_set_t cores_of_this_process(void);
cpu_set_t cores_of_launcher(void);

/* The cores that `mine` comes to when each core is divided evenly among the sets that hold it.
 * `mine` is one of `all`. */
double cores_exact_share(const cpu_set_t *mine, const cpu_set_t *all, int count);

/* The same in whole cores, and at least 1. */
int cores_share(const cpu_set_t *mine, const cpu_set_t *all, int count);

#endif
