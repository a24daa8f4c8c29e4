/* A handle on another process of this host, which cannot come to mean a later one with its id. */
#ifndef CORE_OS_PROCESS_H
#define CORE_OS_PROCESS_H

#include <stdint.h>

struct process_id {
    int64_t pid;
    uint64_t space; /* its PID namespace; 0 where the kernel has no handles, as before Linux 5.3 */
};

struct process_id process_own_id(void);

/* A descriptor to close, or -1. The process must be running, on this host. */
int process_open(struct process_id id);

void process_kill(int handle);

#endif
