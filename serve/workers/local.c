#include "serve/workers/local.h"

#include "serve/threads.h"

#include <semaphore.h>
#include <stdatomic.h>
#include <sys/eventfd.h>

struct local_worker {
    rondo_predictor *predictor;
    struct batch *batch;
    int wake;
    pthread_t thread;
    sem_t sent;
    atomic_bool answered;
    rondo_status status;
};

static void *work(void *argument)
{
    struct local_worker *worker = argument;
    for (bool ending = false; !ending;) {
        if (sem_wait(&worker->sent) != 0) /* a signal came */
            continue;
        ending = worker->batch->count == 0;
        if (!ending)
            worker->status = batch_compute(worker->batch, worker->predictor);
        worker->answered = true;
        eventfd_write(worker->wake, 1);
    }
    return NULL;
}

rondo_status local_open(rondo_predictor *predictor, struct batch *batch, int wake,
                        struct local_worker **result)
{
    struct local_worker *worker = malloc(sizeof *worker);
    if (!worker)
        return OUT_OF_MEMORY();
    *worker = (struct local_worker){.predictor = predictor, .batch = batch, .wake = wake};
    sem_init(&worker->sent, 0, 0);
    const rondo_status status = threads_start_background(&worker->thread, work, worker);
    if (status == RONDO_OK)
        *result = worker;
    else
        free(worker);
    return status;
}

void local_send(struct local_worker *worker)
{
    worker->answered = false;
    sem_post(&worker->sent);
}

bool local_has_answered(struct local_worker *worker)
{
    return worker->answered;
}

rondo_status local_close(struct local_worker *worker)
{
    pthread_join(worker->thread, NULL);
    const rondo_status status = worker->status;
    if (status != RONDO_OK)
        rondo_fail(status, "%s", (const char *)worker->batch->answer);
    sem_destroy(&worker->sent);
    free(worker);
    return status;
}
