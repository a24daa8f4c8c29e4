/* Finding out who is late. A stuck collective does not say whom it waits for, but the ranks that
 * wait are all polling MPI, so they can tell each other that they are there. The first to run out
 * of time starts that, the others join in when they hear from it, and whoever stays silent is late.
 * This needs no second thread in MPI, and no rank in particular to be alive. */
#include "comm/mpi_group.h"
#include "util/clock.h"
#include "util/memory.h"

#include <math.h>

static const double QUIET_SECONDS = 0.01;

/* Straggler detection takes one such interval at the end of the timeout, and ending the job
 * another. */
static double listening_seconds(double timeout)
{
    return fmin(timeout / 8, 5);
}

void mpi_notify(const struct mpi_group *self, int rank, int tag)
{
    MPI_Request request;
    if (MPI_Isend(NULL, 0, MPI_BYTE, rank, tag, self->control, &request) == MPI_SUCCESS)
        MPI_Request_free(&request);
}

/* A rank that has said it is present, or -1. */
static int hear(struct mpi_group *self)
{
    int heard = 0;
    MPI_Status status;
    const int result = MPI_Iprobe(MPI_ANY_SOURCE, PRESENT_TAG, self->control, &heard, &status);
    if (self->base.elastic)
        mpi_count_dead(self); /* or every later probe would fail */
    return result == MPI_SUCCESS && heard ? status.MPI_SOURCE : -1;
}

static void call_roll(struct mpi_group *self, double seconds)
{
    self->present[self->base.rank] = true;
    for (int rank = 0; rank < self->base.size; rank++) {
        if (rank != self->base.rank)
            mpi_notify(self, rank, PRESENT_TAG);
    }
    for (const double end = clock_seconds() + seconds; clock_seconds() < end;) {
        const int rank = hear(self);
        heartbeat_tick(&self->base.waiting);
        if (rank < 0)
            clock_sleep(0.001);
        else
            self->present[rank] = MPI_Recv(NULL, 0, MPI_BYTE, rank, PRESENT_TAG, self->control,
                                           MPI_STATUS_IGNORE) == MPI_SUCCESS;
    }
}

static rondo_status name_the_late(const struct mpi_group *self, double timeout)
{
    struct short_text names = {""};
    const int late = mpi_name_absent(self, self->present, &names);
    if (late == 0)
        return FAIL(RONDO_ERROR_COMM,
                    "every rank is waiting, but nothing arrived within --timeout %g s; a GPU is "
                    "stuck, or the network is too slow for that timeout",
                    timeout);
    return FAIL(RONDO_ERROR_COMM,
                "%s did not answer within --timeout %g s: stalled, dead or cut off; check there, "
                "or raise --timeout if it is only slow",
                names.text, timeout);
}

/* A gap between two turns of one wait means that the job was suspended, which is nobody's fault. */
static double seconds_waited(struct mpi_group *self, double since, double timeout)
{
    const double now = clock_seconds();
    if (now - fmax(self->polled_at, since) > fmax(1, timeout / 4))
        self->woke_at = now;
    self->polled_at = now;
    return now - fmax(since, self->woke_at);
}

rondo_status mpi_keep_waiting(rondo_group *group, double since, double timeout)
{
    struct mpi_group *self = (struct mpi_group *)group;
    const double listening = listening_seconds(timeout);
    const double waited = seconds_waited(self, since, timeout);
    if (self->present)
        return error_restore(&self->failure);
    /* Short waits stay as cheap as they can be. */
    const bool called = waited > fmin(listening / 8, QUIET_SECONDS) && hear(self) >= 0;
    if (!called && waited < timeout - 2 * listening)
        return waited > QUIET_SECONDS ? mpi_check_survivors(self) : RONDO_OK;
    TRY(ALLOCATE(&self->present, group->size));
    call_roll(self, listening);
    error_keep(&self->failure, name_the_late(self, timeout));
    return error_restore(&self->failure);
}
