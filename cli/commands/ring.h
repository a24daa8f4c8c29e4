/* The time of an all-reduce on a ring, for sweeps and forecasts. */
#ifndef CLI_COMMANDS_RING_H
#define CLI_COMMANDS_RING_H

#include <stdint.h>

struct link {
    double latency_seconds; /* of one hop */
    double bytes_per_second;
};

/* The share of an array that each rank sends. */
static inline double ring_factor(int64_t ranks)
{
    return 2 * (double)(ranks - 1) / (double)ranks;
}

static inline double ring_seconds(int64_t ranks, struct link link, double bytes)
{
    return ring_factor(ranks) *
           ((double)ranks * link.latency_seconds + bytes / link.bytes_per_second);
}

#endif
