#include "comm/mpi_group.h"

#include "util/clock.h"
#include "util/memory.h"
#include "util/numeric.h"

#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { PIECE_BYTES = 4 << 20 }; /* of a broadcast */

rondo_status mpi_check(int result, const char *call)
{
    if (result == MPI_SUCCESS)
        return RONDO_OK;
    char reason[MPI_MAX_ERROR_STRING] = "";
    int length = 0;
    MPI_Error_string(result, reason, &length);
    return FAIL(RONDO_ERROR_COMM, "%s failed: %s", call, reason);
}

static rondo_status begin_exchange(struct mpi_group *self, int64_t bytes)
{
    TRY(error_restore(&self->failure));
    if (self->transit && bytes <= self->transit_bytes)
        return RONDO_OK;
    free(self->transit);
    self->transit = NULL;
    self->transit_bytes = bytes;
    return ALLOCATE(&self->transit, max64(1, bytes));
}

static rondo_status complete(rondo_group *group, MPI_Request *request)
{
    for (const double since = clock_seconds();;) {
        int done = 0;
        TRY(CALL_MPI(MPI_Test, request, &done, MPI_STATUS_IGNORE));
        if (done)
            return RONDO_OK;
        TRY(group_keep_waiting(group, since, group->timeout));
    }
}

static rondo_status broadcast(rondo_group *group, void *data, int64_t bytes, int root)
{
    struct mpi_group *self = (struct mpi_group *)group;
    TRY(begin_exchange(self, min64(bytes, PIECE_BYTES)));
    for (int64_t done = 0; done < bytes; done += PIECE_BYTES) {
        const size_t count = (size_t)min64(PIECE_BYTES, bytes - done);
        if (group->rank == root)
            memcpy(self->transit, (char *)data + done, count);
        MPI_Request request;
        TRY(CALL_MPI(MPI_Ibcast, self->transit, (int)count, MPI_BYTE, root, self->communicator,
                     &request));
        TRY(complete(group, &request));
        if (group->rank != root)
            memcpy((char *)data + done, self->transit, count);
    }
    return RONDO_OK;
}

static rondo_status gather(rondo_group *group, const void *mine, int64_t bytes, void *all)
{
    struct mpi_group *self = (struct mpi_group *)group;
    if (bytes > INT_MAX)
        return FAIL(RONDO_ERROR_MEMORY, "cannot gather %" PRId64 " bytes from each rank", bytes);
    if (bytes == 0)
        return RONDO_OK;
    TRY(begin_exchange(self, bytes * group->size));
    memcpy(self->transit + bytes * group->rank, mine, (size_t)bytes);
    MPI_Request request;
    TRY(CALL_MPI(MPI_Iallgather, MPI_IN_PLACE, 0, MPI_BYTE, self->transit, (int)bytes, MPI_BYTE,
                 self->communicator, &request));
    TRY(complete(group, &request));
    memcpy(all, self->transit, (size_t)(bytes * group->size));
    return RONDO_OK;
}

static rondo_status all_reduce(rondo_group *group, double *values, int count,
                               enum reduction reduction)
{
    struct mpi_group *self = (struct mpi_group *)group;
    const int64_t bytes = count * (int64_t)sizeof *values;
    if (count == 0)
        return RONDO_OK;
    TRY(begin_exchange(self, bytes));
    memcpy(self->transit, values, (size_t)bytes);
    MPI_Request request;
    TRY(CALL_MPI(MPI_Iallreduce, MPI_IN_PLACE, self->transit, count, MPI_DOUBLE,
                 reduction == REDUCE_SUM ? MPI_SUM : MPI_MIN, self->communicator, &request));
    TRY(complete(group, &request));
    memcpy(values, self->transit, (size_t)bytes);
    return RONDO_OK;
}

static void close_group(rondo_group *group)
{
    struct mpi_group *self = (struct mpi_group *)group;
    if (self->failure.status != RONDO_OK) /* MPI still holds parts of it */
        return;
    if (group->elastic)
        mpi_close_elastic(self);
    if (self->communicator != MPI_COMM_NULL)
        MPI_Comm_free(&self->communicator);
    free(self->members);
    free(self->transit);
    free(self);
}

static const struct group_ops mpi_ops = {
    .broadcast = broadcast,
    .all_gather = gather,
    .all_reduce = all_reduce,
    .keep_waiting = mpi_keep_waiting,
    .close = close_group,
    .set_elastic = mpi_set_elastic,
    .agree_on_flags = mpi_agree_on_flags,
    .shrink = mpi_shrink,
};

void mpi_place_rank(struct mpi_group *self)
{
    rondo_group *group = &self->base;
    MPI_Comm_rank(self->communicator, &group->rank);
    MPI_Comm_size(self->communicator, &group->size);
    group->local_rank = group->local_size = 0;
    for (int rank = group->size - 1; rank >= 0; rank--) {
        if (self->members[rank].host != self->members[group->rank].host)
            continue;
        group->host = rank;
        group->local_rank += rank < group->rank;
        group->local_size++;
    }
}

int mpi_name_absent(const struct mpi_group *self, const bool *present, struct short_text *names)
{
    enum { MOST_NAMED = 4 };
    int absent = 0;
    for (int rank = 0; rank < self->base.size; rank++) {
        if (!present[rank] && absent++ < MOST_NAMED)
            text_append(names, "%srank %d on %.64s", names->text[0] ? ", " : "",
                        self->members[rank].rank, self->members[rank].host_name);
    }
    if (absent > MOST_NAMED)
        text_append(names, " and %d more", absent - MOST_NAMED);
    return absent;
}

static rondo_status describe_member(MPI_Comm communicator, struct member *own)
{
    int length = 0;
    MPI_Comm host;
    TRY(CALL_MPI(MPI_Get_processor_name, own->host_name, &length));
    TRY(CALL_MPI(MPI_Comm_rank, communicator, &own->rank));
    TRY(CALL_MPI(MPI_Comm_split_type, communicator, MPI_COMM_TYPE_SHARED, own->rank, MPI_INFO_NULL,
                 &host));
    const rondo_status status =
        CALL_MPI(MPI_Allreduce, &own->rank, &own->host, 1, MPI_INT, MPI_MIN, host);
    MPI_Comm_free(&host);
    return status;
}

/* Ranks come from MPI itself, never from a launcher's variables, so any launcher will do. */
static rondo_status join(struct mpi_group *self, MPI_Comm parent)
{
    struct member own = {.process = process_own_id(), .handle = -1};
    TRY(CALL_MPI(MPI_Comm_dup, parent, &self->communicator));
    self->control = self->communicator;
    TRY(CALL_MPI(MPI_Comm_set_errhandler, self->communicator, MPI_ERRORS_RETURN));
    TRY(CALL_MPI(MPI_Comm_size, self->communicator, &self->base.size));
    TRY(describe_member(self->communicator, &own));
    TRY(ALLOCATE(&self->members, self->base.size));
    TRY(CALL_MPI(MPI_Allgather, &own, sizeof own, MPI_BYTE, self->members, sizeof own, MPI_BYTE,
                 self->communicator));
    mpi_place_rank(self);
    return RONDO_OK;
}

static bool mpi_is_running(void)
{
    int started = 0, ended = 0;
    MPI_Initialized(&started);
    MPI_Finalized(&ended);
    return started && !ended;
}

rondo_status rondo_group_open_mpi(MPI_Comm communicator, rondo_group **group)
{
    REQUIRE(group);
    *group = NULL;
    if (!mpi_is_running() || communicator == MPI_COMM_NULL)
        return REFUSE("rondo_group_open_mpi needs a communicator, between MPI_Init "
                      "and MPI_Finalize");
    struct mpi_group *self = NULL;
    TRY(ALLOCATE(&self, 1));
    *self =
        (struct mpi_group){.base = {&mpi_ops, .timeout = INFINITY}, .communicator = MPI_COMM_NULL};
    const rondo_status status = join(self, communicator);
    if (status == RONDO_OK)
        *group = &self->base;
    else
        close_group(&self->base);
    return status;
}

rondo_status rondo_group_open_mpi_fortran(int communicator, rondo_group **group)
{
    return rondo_group_open_mpi(mpi_is_running() ? MPI_Comm_f2c(communicator) : MPI_COMM_NULL,
                                group);
}
