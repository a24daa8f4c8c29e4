#include "serve/workers/local.h"

#include "serve/threads.h"

#include <sys/eventfd.h>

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
                        struct local_worker *worker)
{

    *worker = (struct local_worker){.predictor = predictor, .batch = batch, .wake = wake};
    sem_init(&worker->sent, 0, 0);
    return threads_start_background(&worker->thread, work, worker);
}

void local_send(struct local_worker *worker)
{
    worker->answered = false;
    sem_post(&worker->sent);
}

rondo_status local_close(struct local_worker *worker)
{
    pthread_join(worker->thread, NULL);
    sem_destroy(&worker->sent);
    if (worker->status == RONDO_OK)
        return RONDO_OK;
    return rondo_fail(worker->status, "%s", (const char *)worker->batch->answer);
}
