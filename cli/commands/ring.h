/* The time of an all-reduce, for sweeps and forecasts. comm/hops.h has the routes over MPI. */
#ifndef CLI_COMMANDS_RING_H
#define CLI_COMMANDS_RING_H

#include "util/halving.h"

struct link {
    double latency_seconds; /* of one hop */
    double bytes_per_second;
    int64_t local_ranks; /* that reduce within each host first; 0 for one plain ring, as NCCL's */
};

/* The share of an array that each member of a ring sends. */
static inline double ring_factor(int64_t members)
{
    return 2 * (double)(members - 1) / (double)members;
}

struct ring_cost {
    double hops, share; /* the latter of the array, through the busiest link */
};

static inline struct ring_cost ring_cost(int64_t ranks, int64_t local_ranks, double bytes)
{
    const int64_t local = local_ranks > 0 && local_ranks < ranks ? local_ranks : 1;
    const int64_t hosts = (ranks + local - 1) / local, halved = INT64_C(1) << halvings(hosts);
    if (local_ranks == 0 || !is_halved(hosts, (int64_t)bytes))
        return (struct ring_cost){2 * (double)(local - 1 + hosts - 1), ring_factor(hosts)};
    const int folds = hosts > halved;
    return (struct ring_cost){2 * (double)(local - 1 + halvings(hosts) + folds),
                              ring_factor(halved) + 2 * folds};
}

static inline double ring_seconds(int64_t ranks, struct link link, double bytes)
{
    const struct ring_cost cost = ring_cost(ranks, link.local_ranks, bytes);
    return cost.hops * link.latency_seconds + cost.share * bytes / link.bytes_per_second;
}

/* From the times of an array of next to no bytes and of a large one. Where
 * the hops seem to take nearly all of the latter, that is noise. */
static inline struct link link_from_times(int64_t ranks, int64_t local_ranks, double hops_seconds,
                                          double seconds, double bytes)
{
    const double least_sending = 0.05 * seconds, sending = seconds - hops_seconds;
    return (struct link){hops_seconds / ring_cost(ranks, local_ranks, 0).hops,
                         ring_cost(ranks, local_ranks, bytes).share * bytes /
                             (sending > least_sending ? sending : least_sending),
                         local_ranks};
}

#endif
