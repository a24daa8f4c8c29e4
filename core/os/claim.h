/* One job's claim on its output folder: a file that names the job, which holds a lock on it and
 * rewrites it every few seconds.
 *
 * The lock decides between jobs on one host, at once. Between hosts it proves nothing, since a
 * cluster's file system may have no locks, keep them to each host, or keep a dead host's for ever.
 * There a claim lasts as long as its file keeps changing. A job that was only frozen may so lose
 * its claim, and therefore checks it before it writes. */
#ifndef CORE_OS_CLAIM_H
#define CORE_OS_CLAIM_H

#include "core/os/ticker.h"

enum { CLAIM_LEASE_SECONDS = 20 };

/* Starts zeroed, and must not move while it is held. */
struct claim {
    const char *folder;
    char *path;
    bool open, locked;
    int descriptor;
    char owner[256]; /* the file's first lines, which name this job */
    int64_t beats;
    struct ticker heart;
};

/* Refuses a folder that a live job holds. Takes over a claim that has not changed for `lease`
 * seconds. `folder` must outlive the claim. Release it also after a failure. */
rondo_status claim_take(const char *folder, double lease, struct claim *claim);

/* Fails if another job has taken the folder over. For any thread. */
rondo_status claim_check(const struct claim *claim);

void claim_release(struct claim *claim);

#endif
