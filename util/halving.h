/* When the all-reduce over MPI halves an array recursively, which its forecasts must know too. */
#ifndef UTIL_HALVING_H
#define UTIL_HALVING_H

#include <stdbool.h>
#include <stdint.h>

/* For each member of a ring. Below about this, a hop's latency costs more than its bytes. */
enum { HALVING_BYTES = 64 << 10 };

static inline bool is_halved(int64_t members, int64_t bytes)
{
    return members >= 4 && bytes <= members * HALVING_BYTES;
}

/* How many times so many members can be halved; those beyond that power of two are left over. */
static inline int halvings(int64_t members)
{
    return 63 - __builtin_clzll((unsigned long long)members);
}

#endif
