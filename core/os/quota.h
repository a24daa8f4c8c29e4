/* What Linux lets this process use. Control groups are how Slurm and containers set limits. */
#ifndef CORE_OS_QUOTA_H
#define CORE_OS_QUOTA_H

#include <stdint.h>

/* The number after `key` at the start of a line of a file in /proc or /sys; -1 if there is none. */
int64_t kernel_number(const char *folder, const char *name, const char *key);

/* The bytes left, and the cores allowed, by this process's control groups; INT64_MAX without a
 * limit. `root` is the folder that holds proc and sys: "" but in tests. */
int64_t cgroup_memory_room(const char *root);
int64_t cgroup_cores(const char *root);

/* Bytes that this process could still touch, if `ranks` processes on this host all took as much:
 * the least that the host's free memory, the control groups and the address-space limit allow. */
int64_t host_memory_share(int ranks);

/* The cores' worth of time that the control groups allow, rounded up; INT64_MAX without a quota. */
int64_t host_core_quota(void);

#endif
