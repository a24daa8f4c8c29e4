#include "comm/mpi_group.h"

#include "core/memory.h"
#include "core/numeric.h"

#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>

rondo_status mpi_check(int result, const char *call)
{
    if (result == MPI_SUCCESS)
        return RONDO_OK;
    char reason[MPI_MAX_ERROR_STRING] = "";
    int length = 0;
    MPI_Error_string(result, reason, &length);
    return FAIL(RONDO_ERROR_COMM, "%s failed: %s", call, reason);
}

static MPI_Comm communicator_of(rondo_group *group)
{
    return ((struct mpi_group *)group)->communicator;
}

static rondo_status broadcast(rondo_group *group, void *data, int64_t bytes, int root)
{
    const int64_t piece = 1 << 30; /* MPI counts are ints */
    for (int64_t done = 0; done < bytes; done += piece)
        TRY(MPI_CALL(MPI_Bcast, (char *)data + done, (int)min64(piece, bytes - done), MPI_BYTE,
                     root, communicator_of(group)));
    return RONDO_OK;
}

static rondo_status gather(rondo_group *group, const void *mine, int64_t bytes, void *all)
{
    if (bytes > INT_MAX)
        return FAIL(RONDO_ERROR_MEMORY, "cannot gather %" PRId64 " bytes from each rank", bytes);
    return MPI_CALL(MPI_Allgather, mine, (int)bytes, MPI_BYTE, all, (int)bytes, MPI_BYTE,
                    communicator_of(group));
}

static void close_group(rondo_group *group)
{
    struct mpi_group *self = (struct mpi_group *)group;
    if (self->communicator != MPI_COMM_NULL)
        MPI_Comm_free(&self->communicator);
    free(self);
}

static const struct group_ops mpi_ops = {broadcast, gather, close_group};

static rondo_status find_place_on_host(rondo_group *group, MPI_Comm host)
{
    TRY(MPI_CALL(MPI_Comm_rank, host, &group->local_rank));
    TRY(MPI_CALL(MPI_Comm_size, host, &group->local_size));
    return MPI_CALL(MPI_Allreduce, &group->rank, &group->host, 1, MPI_INT, MPI_MIN, host);
}

/* Ranks come from MPI itself, never from a launcher's variables, so any launcher will do. */
static rondo_status join(struct mpi_group *self, MPI_Comm parent)
{
    TRY(MPI_CALL(MPI_Comm_dup, parent, &self->communicator));
    TRY(MPI_CALL(MPI_Comm_set_errhandler, self->communicator, MPI_ERRORS_RETURN));
    TRY(MPI_CALL(MPI_Comm_rank, self->communicator, &self->base.rank));
    TRY(MPI_CALL(MPI_Comm_size, self->communicator, &self->base.size));
    MPI_Comm host;
    TRY(MPI_CALL(MPI_Comm_split_type, self->communicator, MPI_COMM_TYPE_SHARED, self->base.rank,
                 MPI_INFO_NULL, &host));
    const rondo_status status = find_place_on_host(&self->base, host);
    MPI_Comm_free(&host);
    return status;
}

rondo_status rondo_group_open_mpi(MPI_Comm communicator, rondo_group **group)
{
    REQUIRE(group);
    *group = NULL;
    int started = 0, ended = 0;
    MPI_Initialized(&started);
    MPI_Finalized(&ended);
    if (!started || ended || communicator == MPI_COMM_NULL)
        return FAIL(RONDO_ERROR_INPUT,
                    "rondo_group_open_mpi needs a communicator, between MPI_Init "
                    "and MPI_Finalize");
    struct mpi_group *self = NULL;
    TRY(ALLOCATE(&self, 1));
    *self = (struct mpi_group){.base.ops = &mpi_ops, .communicator = MPI_COMM_NULL};
    const rondo_status status = join(self, communicator);
    if (status == RONDO_OK)
        *group = &self->base;
    else
        close_group(&self->base);
    return status;
}
