/* Rank 0's own worker: a thread, so that requests are taken while it computes. */
#ifndef SERVE_WORKERS_LOCAL_H
#define SERVE_WORKERS_LOCAL_H

#include "serve/workers/batch.h"

struct local_worker;

/* It adds to the eventfd `wake` whenever it has answered. */
rondo_status local_open(rondo_predictor *predictor, struct batch *batch, int wake,
                        struct local_worker **result);

/* The batch is the worker's until it has answered. */
void local_send(struct local_worker *worker);
bool local_has_answered(struct local_worker *worker);

/* Only once it has answered a batch of 0. Returns the status of its last real batch. */
rondo_status local_close(struct local_worker *worker);

#endif
