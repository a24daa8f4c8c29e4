/* Rank 0's own worker: a thread, so that requests are taken while it computes. */
#ifndef SERVE_WORKERS_LOCAL_H
#define SERVE_WORKERS_LOCAL_H

#include "serve/workers/batch.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>

struct local_worker {
    rondo_predictor *predictor;
    struct batch *batch;
    int wake;
    pthread_t thread;
    sem_t sent;
    atomic_bool answered; /* until then, the batch is the worker's */
    rondo_status status;
};

/* It adds to the eventfd `wake` whenever it has answered. */
rondo_status local_open(rondo_predictor *predictor, struct batch *batch, int wake,
                        struct local_worker *worker);

void local_send(struct local_worker *worker);

/* Only once it has answered a batch of 0. Returns the status of its last real batch. */
rondo_status local_close(struct local_worker *worker);

#endif
