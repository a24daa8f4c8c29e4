/* All the workers, as rank 0 sees them: its own thread, and the other ranks. Each has at most one
 * batch at a time, so that the choice of the next is made as late as can be. */
#ifndef SERVE_WORKERS_POOL_H
#define SERVE_WORKERS_POOL_H

#include "serve/workers/local.h"
#include "serve/workers/mpi_links.h"

struct member {
    struct batch batch;
    bool busy, dismissed;
};

struct worker_pool {
    int size;
    const struct worker_profile *profiles; /* [size] */
    struct member *members;                /* [size] */
    struct links *links;
    struct local_worker local;
    int wake; /* an eventfd, by which any thread wakes the main one */
};

/* Set `size`, `profiles` and `links` first. After a failure, it is not to be used. */
rondo_status worker_pool_open(struct worker_pool *pool, rondo_predictor *predictor,
                              const rondo_model_info *model);

/* Sends the first `count` images of the worker's batch. */
void worker_pool_send(struct worker_pool *pool, int worker, int64_t count);

/* Sleeps until a worker may have answered, one of the two descriptors (or -1) is readable, or the
 * time has come. */
void worker_pool_wait(struct worker_pool *pool, int first, int second, double until);

/* True once for each batch. */
bool worker_pool_has_answered(struct worker_pool *pool, int worker);

/* Ends the workers. Fails with RONDO_ERROR_COMM, and frees nothing, if one does not answer. */
rondo_status worker_pool_close(struct worker_pool *pool);

#endif
