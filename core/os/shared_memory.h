/* Memory that the ranks of a host all see. It has no name, so it never outlives a job, and the size
 * of /dev/shm, which containers keep small, does not limit it. */
#ifndef CORE_OS_SHARED_MEMORY_H
#define CORE_OS_SHARED_MEMORY_H

#include "core/group.h"

struct shared_memory {
    char *data; /* begins as zeros */
    int64_t bytes;
};

/* Collective. `purpose` is for messages. Close it also after a failure. */
rondo_status shared_memory_open(rondo_group *group, const char *purpose, int64_t bytes,
                                struct shared_memory *memory);

void shared_memory_close(struct shared_memory *memory);

#endif
