#include "serve/workers/pool.h"

#include "util/memory.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

static const double shutdown_seconds = 5;

static void release(struct worker_pool *pool)
{
    for (int i = 0; pool->members && i < pool->size; i++)
        batch_close(&pool->members[i].batch);
    free(pool->members);
    if (pool->wake >= 0)
        close(pool->wake);
}

static rondo_status assemble(struct worker_pool *pool, rondo_predictor *predictor,
                             const rondo_model_info *model)
{
    pool->wake = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    if (pool->wake < 0)
        return FAIL(RONDO_ERROR_IO, "cannot make an eventfd: %s", strerror(errno));
    TRY(ALLOCATE(&pool->members, (int64_t)pool->size));
    for (int i = 0; i < pool->size; i++)
        TRY(batch_open(&pool->members[i].batch, model, pool->profiles[i].max_batch));
    return local_open(predictor, &pool->members[0].batch, pool->wake, &pool->local);
}

rondo_status worker_pool_open(struct worker_pool *pool, rondo_predictor *predictor,
                              const rondo_model_info *model)
{
    const rondo_status status = assemble(pool, predictor, model);
    if (status != RONDO_OK)
        release(pool);
    return status;
}

void worker_pool_send(struct worker_pool *pool, int worker, int64_t count)
{
    struct member *member = &pool->members[worker];
    member->batch.count = count;
    member->busy = true;
    if (worker == 0)
        local_send(&pool->local);
    else
        links_send(pool->links, worker, &member->batch);
}

void worker_pool_wait(struct worker_pool *pool, int first, int second, double until)
{
    struct pollfd watched[] = {{pool->wake, POLLIN, 0},
                               {links_descriptor(pool->links), POLLIN, 0},
                               {first, POLLIN, 0},
                               {second, POLLIN, 0}};
    const struct timespec delay =
        as_timespec(fmin(until - clock_seconds(), links_delay(pool->links)));
    ppoll(watched, COUNT_OF(watched), &delay, NULL);
    if (watched[0].revents)
        eventfd_read(pool->wake, &(eventfd_t){0});
    if (watched[1].revents)
        links_listen(pool->links);
}

bool worker_pool_has_answered(struct worker_pool *pool, int worker)
{
    struct member *member = &pool->members[worker];
    if (!member->busy || !(worker == 0 ? pool->local.answered
                                       : links_has_answered(pool->links, worker, &member->batch)))
        return false;
    member->busy = false;
    return true;
}

/* Tells every free worker to end. Returns one that has not yet done so, or -1. */
static int dismiss(struct worker_pool *pool)
{
    int remaining = -1;
    for (int i = 0; i < pool->size; i++) {
        struct member *member = &pool->members[i];
        worker_pool_has_answered(pool, i);
        if (!member->busy && !member->dismissed) {
            member->dismissed = true;
            worker_pool_send(pool, i, 0);
        }
        if (member->busy)
            remaining = i;
    }
    return remaining;
}

rondo_status worker_pool_close(struct worker_pool *pool)
{
    const double deadline = clock_seconds() + shutdown_seconds;
    for (int remaining; (remaining = dismiss(pool)) >= 0;) {
        if (clock_seconds() > deadline)
            return FAIL(RONDO_ERROR_COMM,
                        "the worker of rank %d did not end within %g s: stalled, dead or cut off",
                        remaining, shutdown_seconds);
        worker_pool_wait(pool, -1, -1, deadline);
    }
    const rondo_status status = local_close(&pool->local);
    release(pool);
    return status;
}
