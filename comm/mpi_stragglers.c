/* Finding out who is late. A stuck collective does not say whom it waits for, but the ranks that
 * wait are all polling MPI, so they can tell each other that they are there. The first to run out
 * of time starts that, the others join in when they hear from it, and whoever stays silent is late.
 * This needs no second thread in MPI, and no rank in particular to be alive. */
#include "comm/mpi_group.h"
#include "util/clock.h"
#include "util/memory.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_NAMED = 4 };

/* Straggler detection takes one such interval at the end of the timeout, and ending the job
 * another. */
static double listening_seconds(double timeout)
{
    return fmin(timeout / 8, 5);
}

static rondo_status say_present(struct mpi_group *self)
{
    for (int rank = 0; rank < self->base.size; rank++) {
        MPI_Request request;
        if (rank == self->base.rank)
            continue;
        TRY(MPI_CALL(MPI_Isend, NULL, 0, MPI_BYTE, rank, PRESENT_TAG, self->communicator,
                     &request));
        TRY(MPI_CALL(MPI_Request_free, &request));
    }
    return RONDO_OK;
}

/* Sets *rank to one that has said it is present, or to -1. */
static rondo_status hear(struct mpi_group *self, int *rank)
{
    int heard = 0;
    MPI_Status status;
    TRY(MPI_CALL(MPI_Iprobe, MPI_ANY_SOURCE, PRESENT_TAG, self->communicator, &heard, &status));
    *rank = heard ? status.MPI_SOURCE : -1;
    return RONDO_OK;
}

static rondo_status call_roll(struct mpi_group *self, double seconds, bool *present)
{
    present[self->base.rank] = true;
    TRY(say_present(self));
    for (const double end = clock_seconds() + seconds; clock_seconds() < end;) {
        int rank = -1;
        TRY(hear(self, &rank));
        if (rank < 0) {
            clock_sleep(0.001);
            continue;
        }
        TRY(MPI_CALL(MPI_Recv, NULL, 0, MPI_BYTE, rank, PRESENT_TAG, self->communicator,
                     MPI_STATUS_IGNORE));
        present[rank] = true;
    }
    return RONDO_OK;
}

static rondo_status name_the_late(const struct mpi_group *self, const bool *present, double timeout)
{
    char names[MESSAGE_BYTES / 2] = "";
    int late = 0;
    for (int rank = 0; rank < self->base.size; rank++) {
        if (!present[rank] && late++ < MOST_NAMED)
            snprintf(names + strlen(names), sizeof names - strlen(names), "%srank %d on %.128s",
                     late > 1 ? ", " : "", rank, self->hosts[rank]);
    }
    if (late > MOST_NAMED)
        snprintf(names + strlen(names), sizeof names - strlen(names), " and %d more",
                 late - MOST_NAMED);
    if (late == 0)
        return FAIL(RONDO_ERROR_COMM,
                    "every rank is waiting, but nothing arrived within --timeout %g s; a GPU is "
                    "stuck, or the network is too slow for that timeout",
                    timeout);
    return FAIL(RONDO_ERROR_COMM,
                "%s did not answer within --timeout %g s: stalled, dead or cut off; check there, "
                "or raise --timeout if it is only slow",
                names, timeout);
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
    int caller = -1;
    if (waited > listening / 8) /* short waits stay as cheap as they can be */
        TRY(hear(self, &caller));
    if (caller < 0 && waited < timeout - 2 * listening)
        return RONDO_OK;
    bool *present = NULL;
    TRY(ALLOCATE(&present, group->size));
    rondo_status status = call_roll(self, listening, present);
    if (status == RONDO_OK)
        status = name_the_late(self, present, timeout);
    free(present);
    error_keep(&self->failure, status);
    return status;
}
