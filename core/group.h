/* Small, blocking exchanges among ranks, for set-up and reporting. comm/ supplies the transport, so
 * that other modules can work across ranks without knowing MPI. Every function here takes NULL for
 * a process that is alone, and those that return a status are collective. */
#ifndef CORE_GROUP_H
#define CORE_GROUP_H

#include "core/heartbeat.h"
#include "util/status.h"

struct group_ops {
    rondo_status (*broadcast)(rondo_group *group, void *data, int64_t bytes, int root);
    rondo_status (*all_gather)(rondo_group *group, const void *mine, int64_t bytes, void *all);
    rondo_status (*keep_waiting)(rondo_group *group, double since, double timeout);
    void (*close)(rondo_group *group);
};

struct rondo_group {
    const struct group_ops *ops;
    int rank, size;
    int host;                   /* the lowest rank on this host, which stands for it */
    int local_rank, local_size; /* among the ranks on this host */
    double timeout;             /* seconds that an exchange may wait; infinite at first */
    struct heartbeat waiting;   /* beats while this rank polls for the others */
};

int group_host(const rondo_group *group);
int group_local_rank(const rondo_group *group);
int group_local_size(const rondo_group *group);

/* How long an all-reduce may wait: `own` unless that is 0, else any timeout of the group's. */
double group_wait_limit(const rondo_group *group, double own);

/* For each turn of any loop that waits for other ranks, and has done so `since` then. Fails with
 * RONDO_ERROR_COMM, naming the late ranks, shortly before `timeout` has passed here or on any other
 * rank. Every later exchange then fails at once. Local. */
rondo_status group_keep_waiting(rondo_group *group, double since, double timeout);

rondo_status group_broadcast(rondo_group *group, void *data, int64_t bytes, int root);

/* Points *all at a new array of every rank's `bytes` bytes in rank order, on every rank. */
rondo_status group_all_gather(rondo_group *group, const void *mine, int64_t bytes, void **all);

/* For a warning that a rank has logged by itself, where only rank 0's log may be shown. Rank 0 logs
 * the first such `warning` of the others, unless it has one of its own. Then they are all empty. */
rondo_status group_relay_warning(rondo_group *group, char *warning);

/* Replaces each value with its sum over the ranks, taken in rank order. */
rondo_status group_all_reduce(rondo_group *group, double *values, int count);

#endif
