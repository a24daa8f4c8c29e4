/* A count that one thread raises as it gets on, so that another can tell when it has stalled. */
#ifndef CORE_HEARTBEAT_H
#define CORE_HEARTBEAT_H

#include <stdint.h>

struct heartbeat {
    int64_t beats; /* not _Atomic, which the C++ of .cu files lacks */
};

static inline void heartbeat_tick(struct heartbeat *heartbeat)
{
    __atomic_fetch_add(&heartbeat->beats, 1, __ATOMIC_RELAXED);
}

static inline int64_t heartbeat_count(const struct heartbeat *heartbeat)
{
    return __atomic_load_n(&heartbeat->beats, __ATOMIC_RELAXED);
}

#endif
