/* Small, blocking exchanges among ranks, for set-up and reporting. comm/ supplies the transport, so
 * that other modules can work across ranks without knowing MPI. Every function here takes NULL for
 * a process that is alone, and those that return a status are collective. */
#ifndef CORE_GROUP_H
#define CORE_GROUP_H

#include "core/status.h"

struct group_ops {
    rondo_status (*broadcast)(rondo_group *group, void *data, int64_t bytes, int root);
    rondo_status (*gather)(rondo_group *group, const void *mine, int64_t bytes, void *all);
    void (*close)(rondo_group *group);
};

struct rondo_group {
    const struct group_ops *ops;
    int rank, size;
    int host;                   /* the lowest rank on this host, which stands for it */
    int local_rank, local_size; /* among the ranks on this host */
};

int group_host(const rondo_group *group);
int group_local_rank(const rondo_group *group);
int group_local_size(const rondo_group *group);

rondo_status group_broadcast(rondo_group *group, void *data, int64_t bytes, int root);

/* Points *all at a new array of every rank's `bytes` bytes in rank order, on every rank. */
rondo_status group_gather(rondo_group *group, const void *mine, int64_t bytes, void **all);

/* Replaces each value with its sum over the ranks, taken in rank order. */
rondo_status group_sum(rondo_group *group, double *values, int count);

#endif
