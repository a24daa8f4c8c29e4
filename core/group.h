/* Small, blocking exchanges among ranks, for set-up and reporting. comm/ supplies the transport, so
 * that other modules can work across ranks without knowing MPI. Every function here takes NULL for
 * a process that is alone, and those that return a status are collective. */
#ifndef CORE_GROUP_H
#define CORE_GROUP_H

#include "core/heartbeat.h"
#include "util/status.h"
#include "util/text.h"

enum reduction { REDUCE_SUM, REDUCE_MIN };

struct group_ops {
    rondo_status (*broadcast)(rondo_group *group, void *data, int64_t bytes, int root);
    rondo_status (*all_gather)(rondo_group *group, const void *mine, int64_t bytes, void *all);
    rondo_status (*all_reduce)(rondo_group *group, double *values, int count, enum reduction);
    rondo_status (*keep_waiting)(rondo_group *group, double since, double timeout);
    void (*close)(rondo_group *group);
    rondo_status (*set_elastic)(rondo_group *group);
    int (*agree_on_flags)(rondo_group *group, int flags);
    rondo_status (*shrink)(rondo_group *group);
};

struct rondo_group {
    const struct group_ops *ops;
    int rank, size;
    int host;                   /* the lowest rank on this host, which stands for it */
    int local_rank, local_size; /* among the ranks on this host */
    double timeout;             /* seconds that an exchange may wait; infinite at first */
    struct heartbeat waiting;   /* beats while this rank polls for the others */
    bool elastic;
    int silent_ranks;
    struct short_text lost; /* the ranks that shrinking has dropped, until its reader empties it */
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

/* Replaces each value with its sum over the ranks. The order of a sum is the transport's, so one
 * that must not depend on the ranks needs whole numbers, or one term that is not 0. */
rondo_status group_all_reduce(rondo_group *group, double *values, int count);

/* The same with the least of the ranks' values. */
rondo_status group_all_reduce_min(rondo_group *group, double *values, int count);

/* The next two are for an elastic group, and work after its exchanges have begun to fail. */

enum { GROUP_INTACT = 1, GROUP_LEAVING = 2 };

/* The flags that every rank which is left has passed; none after a timeout. A rank without
 * GROUP_INTACT first makes every exchange fail on all of them, so that they come here too. */
int group_agree_on_flags(rondo_group *group, int flags);

/* After that has found the group not intact. Drops the ranks that have died or fallen silent, and
 * numbers the others afresh, in their order. Exchanges then work again. */
rondo_status group_shrink(rondo_group *group);

#endif
