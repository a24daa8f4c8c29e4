/* All the workers, as rank 0 sees them: its own thread, and the other ranks. Each has at most one
 * batch at a time, so that the choice of the next is made as late as can be. */
#ifndef SERVE_WORKERS_CREW_H
#define SERVE_WORKERS_CREW_H

#include "serve/workers/local.h"
#include "serve/workers/mpi_links.h"

struct member {
    struct batch batch;
    bool busy, dismissed;
};

struct crew {
    int size;
    const struct worker_profile *profiles; /* [size] */
    struct member *members;                /* [size] */
    struct links *links;
    struct local_worker *local;
    int wake; /* an eventfd, by which any thread wakes the main one */
};

/* Set `size`, `profiles` and `links` first. After a failure, the crew is not to be used. */
rondo_status crew_open(struct crew *crew, rondo_predictor *predictor,
                       const rondo_model_info *model);

/* Sends the first `count` images of the worker's batch. */
void crew_send(struct crew *crew, int worker, int64_t count);

/* Sleeps until a worker may have answered, one of the two descriptors (or -1) is readable, or the
 * time has come. */
void crew_wait(struct crew *crew, int first, int second, double until);

/* True once for each batch. */
bool crew_has_answered(struct crew *crew, int worker);

/* Ends the workers. Fails with RONDO_ERROR_COMM, and frees nothing, if one does not answer. */
rondo_status crew_close(struct crew *crew);

#endif
