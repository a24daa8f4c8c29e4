/* A count that one thread raises as it gets on, so that another can tell when it has stalled. */
#ifndef CORE_PULSE_H
#define CORE_PULSE_H

#include <stdint.h>

struct pulse {
    int64_t beats; /* not _Atomic, which the C++ of .cu files lacks */
};

static inline void pulse_beat(struct pulse *pulse)
{
    __atomic_fetch_add(&pulse->beats, 1, __ATOMIC_RELAXED);
}

static inline int64_t pulse_count(const struct pulse *pulse)
{
    return __atomic_load_n(&pulse->beats, __ATOMIC_RELAXED);
}

#endif
