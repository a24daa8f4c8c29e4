/* One job's lease on its output folder: a file that names the job, which holds a lock on it and
 * rewrites it every few seconds.
 *
 * The lock decides between jobs on one host, at once. Between hosts it proves nothing, since a
 * cluster's file system may have no locks, keep them to each host, or keep a dead host's for ever.
 * There a lease lasts as long as its file keeps changing. A job that was only frozen may so lose
 * its lease, and therefore checks it before it writes. */
#ifndef CORE_OS_LEASE_H
#define CORE_OS_LEASE_H

#include "core/os/ticker.h"

enum { LEASE_SECONDS = 20 };

/* Starts zeroed, and must not move while it is held. */
struct lease {
    const char *folder;
    char *path;
    bool open, locked;
    int descriptor;
    char owner[256]; /* the file's first lines, which name this job */
    int64_t beats;
    struct ticker heart;
};

/* Refuses a folder that a live job holds. Takes over a lease that has not changed for
 * `lease_seconds`. `folder` must outlive the lease. Release it also after a failure. */
rondo_status lease_take(const char *folder, double lease_seconds, struct lease *lease);

/* For the heir of a rank that its own job has lost. A lock may outlive such a rank, so only its
 * beats count, and it has lost the lease once it misses one. */
rondo_status lease_inherit(const char *folder, double lease_seconds, struct lease *lease);

/* Fails if another job has taken the folder over. For any thread. */
rondo_status lease_check(const struct lease *lease);

void lease_release(struct lease *lease);

#endif
