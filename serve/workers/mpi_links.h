/* Batches to the other ranks, and their answers. This is the server's only use of MPI, all of it
 * from the main thread. A failure of MPI itself ends the job. */
#ifndef SERVE_WORKERS_MPI_LINKS_H
#define SERVE_WORKERS_MPI_LINKS_H

#include "serve/serve.h"
#include "serve/workers/batch.h"

struct links;

/* Collective. */
rondo_status links_open(rondo_group *group, struct links **result);
void links_close(struct links *links);

/* Collective. Rank 0 gets every rank's profile, valid until the links close. */
rondo_status links_gather_profiles(struct links *links, const struct worker_profile *mine,
                                   const struct worker_profile **all);

/* On the other ranks: answers batches until one of 0 comes. Returns the last real one's status. */
rondo_status links_work(struct links *links, rondo_predictor *predictor, struct batch *batch);

/* The rest is for rank 0. A batch is MPI's from links_send until the rank has answered. */
void links_send(struct links *links, int rank, struct batch *batch);

/* Call this when the descriptor is readable, before asking who has answered. */
void links_listen(struct links *links);
bool links_has_answered(struct links *links, int rank, struct batch *batch);

/* Ask again when this descriptor, which may be -1, is readable, or after so many seconds. */
int links_descriptor(const struct links *links);
double links_delay(const struct links *links);

#endif
