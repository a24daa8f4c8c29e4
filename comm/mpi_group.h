/* A group of ranks over an MPI communicator. */
#ifndef COMM_MPI_GROUP_H
#define COMM_MPI_GROUP_H

#include "core/group.h"
#include "core/os/process.h"

#include <rondo/mpi.h>

/* Of point-to-point messages on the group's communicator. */
enum { PRESENT_TAG = 1, DROPPED_TAG, FIRST_RING_TAG };

/* A rank as it was when the group was opened, which is how messages name it ever after. */
struct member {
    int rank, host;
    struct process_id process;
    int handle; /* on its process, if that is on this host and the group is elastic; else -1 */
    char host_name[MPI_MAX_PROCESSOR_NAME];
};

struct agreement {
    int flags;
    MPI_Request request;
};

struct mpi_group {
    struct rondo_group base;
    MPI_Comm communicator; /* rondo's own, on which errors are returned */
    /* For finding who is left. An elastic group has a second one, which is never revoked. */
    MPI_Comm control;
    struct member *members; /* [size] */
    /* Exchanges go through this, never through the caller's memory: MPI cannot cancel one that has
     * timed out, and may yet write to it. */
    char *transit;
    int64_t transit_bytes;
    double polled_at, woke_at;   /* the latest turn of a wait, and the latest after a long gap */
    struct kept_error failure;   /* the timeout, after which the ranks are out of step */
    bool *present;               /* [size]: who answered at that timeout; NULL before one */
    struct agreement *agreement; /* under way, which dead ranks do not fail; or NULL */
};

/* ---- mpi_group.c */

/* Sets this rank's number and its place on its host, from the communicator and the members. */
void mpi_place_rank(struct mpi_group *self);

/* Adds the members that are not `present` to a list in words. Returns how many they are. */
int mpi_name_absent(const struct mpi_group *self, const bool *present, struct short_text *names);

/* ---- mpi_stragglers.c */

/* The group's keep_waiting. */
rondo_status mpi_keep_waiting(rondo_group *group, double since, double timeout);

/* Sends an empty message on the control communicator, whether or not it can arrive. */
void mpi_notify(const struct mpi_group *self, int rank, int tag);

/* ---- mpi_elastic.c: the group's operations of the same names, and what waiting needs of them. */

rondo_status mpi_set_elastic(rondo_group *group);
int mpi_agree_on_flags(rondo_group *group, int flags);
rondo_status mpi_shrink(rondo_group *group);

void mpi_close_elastic(struct mpi_group *self);

/* Acknowledges the deaths that MPI knows of, and returns how many they are. */
int mpi_count_dead(struct mpi_group *self);

/* Fails if a rank of an elastic group is known to be dead, or has given up on its exchanges. */
rondo_status mpi_check_survivors(struct mpi_group *self);

/* Turns the result of the MPI function named `call` into a status. */
rondo_status mpi_check(int result, const char *call);

#define CALL_MPI(function, ...) mpi_check(function(__VA_ARGS__), #function)

#endif
