/* Who sends what to whom in an all-reduce: a reduce-scatter, and then its mirror image.
 *
 * The reduce-scatter goes through levels. In each, a small ring of ranks shares out the part that
 * they all hold, and each goes on with its own piece:
 *
 *     the ranks of a host      so that each value crosses the network once a host, not once a rank
 *     one ring of the hosts    or, for a small array, rings of two, which is recursive halving
 *
 * Each piece is summed on one rank and copied to the others, so all end with the same bits. */
#ifndef COMM_HOPS_H
#define COMM_HOPS_H

#include "util/status.h"

struct topology {
    int ranks;
    int local;         /* ranks in the first level: as many as every host has a multiple of, or 1 */
    int *order;        /* [ranks], host by host */
    int position;      /* this rank's, in that order */
    bool never_halves; /* for a benchmark's baseline */
};

/* `hosts` [ranks] has the lowest rank of each one's host. Release `order` with free. */
rondo_status topology_make(const int *hosts, int ranks, int rank, struct topology *topology);

struct route {
    const struct topology *topology;
    int64_t count; /* of values */
    bool halves;
    int hops; /* this rank's: at least two, if it is not alone */
};

struct route route_for(const struct topology *topology, int64_t count, int64_t value_bytes);

/* The longest message on the route of any array of up to so many bytes, but for rounding. */
int64_t route_message_bytes(const struct topology *topology, int64_t bytes);

struct transfer {
    int peer; /* -1: none */
    int64_t first, count;
};

struct hop {
    struct transfer out, in;
    bool adds; /* what comes in; otherwise that replaces the rank's own */
};

struct hop route_hop(struct route route, int index);

#endif
