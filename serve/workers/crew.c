#include "serve/workers/crew.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

static const double farewell_seconds = 5;

static void release(struct crew *crew)
{
    for (int i = 0; crew->members && i < crew->size; i++)
        batch_close(&crew->members[i].batch);
    free(crew->members);
    if (crew->wake >= 0)
        close(crew->wake);
}

static rondo_status assemble(struct crew *crew, rondo_predictor *predictor,
                             const rondo_model_info *model)
{
    crew->wake = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    if (crew->wake < 0)
        return FAIL(RONDO_ERROR_IO, "cannot make an eventfd: %s", strerror(errno));
    crew->members = calloc((size_t)crew->size, sizeof *crew->members);
    if (!crew->members)
        return OUT_OF_MEMORY();
    for (int i = 0; i < crew->size; i++)
        TRY(batch_open(&crew->members[i].batch, model, crew->profiles[i].max_batch));
    return local_open(predictor, &crew->members[0].batch, crew->wake, &crew->local);
}

rondo_status crew_open(struct crew *crew, rondo_predictor *predictor, const rondo_model_info *model)
{
    const rondo_status status = assemble(crew, predictor, model);
    if (status != RONDO_OK)
        release(crew);
    return status;
}

void crew_send(struct crew *crew, int worker, int64_t count)
{
    struct member *member = &crew->members[worker];
    member->batch.count = count;
    member->busy = true;
    if (worker == 0)
        local_send(crew->local);
    else
        links_send(crew->links, worker, &member->batch);
}

void crew_wait(struct crew *crew, int first, int second, double until)
{
    struct pollfd watched[] = {{crew->wake, POLLIN, 0},
                               {links_descriptor(crew->links), POLLIN, 0},
                               {first, POLLIN, 0},
                               {second, POLLIN, 0}};
    const struct timespec nap = as_timespec(fmin(until - clock_seconds(), links_nap(crew->links)));
    ppoll(watched, COUNT_OF(watched), &nap, NULL);
    if (watched[0].revents)
        eventfd_read(crew->wake, &(eventfd_t){0});
    if (watched[1].revents)
        links_listen(crew->links);
}

bool crew_has_answered(struct crew *crew, int worker)
{
    struct member *member = &crew->members[worker];
    if (!member->busy || !(worker == 0 ? local_has_answered(crew->local)
                                       : links_has_answered(crew->links, worker, &member->batch)))
        return false;
    member->busy = false;
    return true;
}

/* Tells every free worker to end. Returns one that has not yet done so, or -1. */
static int dismiss(struct crew *crew)
{
    int remaining = -1;
    for (int i = 0; i < crew->size; i++) {
        struct member *member = &crew->members[i];
        crew_has_answered(crew, i);
        if (!member->busy && !member->dismissed) {
            member->dismissed = true;
            crew_send(crew, i, 0);
        }
        if (member->busy)
            remaining = i;
    }
    return remaining;
}

rondo_status crew_close(struct crew *crew)
{
    const double deadline = clock_seconds() + farewell_seconds;
    for (int remaining; (remaining = dismiss(crew)) >= 0;) {
        if (clock_seconds() > deadline)
            return FAIL(RONDO_ERROR_COMM,
                        "the worker of rank %d did not end within %g s: stalled, dead or cut off",
                        remaining, farewell_seconds);
        crew_wait(crew, -1, -1, deadline);
    }
    const rondo_status status = local_close(crew->local);
    release(crew);
    return status;
}
