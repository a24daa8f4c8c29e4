/* NCCL's all-reduce, carried over MPI between all ranks of the job. Each rank sends its call and
 * its values to every other, so ranks whose calls differ are found, where the real one would hang.
 */
#include "core/tensor.h"
#include "tests/sim/memory.h"
#include "tests/sim/queue.h"
#include "tests/sim/sim.h"

#include <mpi.h>
#include <nccl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { TAG_CALL, TAG_VALUES, REQUESTS_PER_RANK = 4 };

struct call {
    int64_t number, count, type;
};

struct ncclComm {
    MPI_Comm mpi;
    int rank, size;
    ncclResult_t error;
    bool connecting, aborted, finalized;
    int64_t calls;
    int64_t calls_sent;
    struct clock last_call;
    struct all_reduce *stuck; /* abandoned transfers, whose buffers MPI may still write */
    struct ncclComm *next_aborted;
};

struct all_reduce {
    ncclComm_t comm;
    struct call call;
    const void *from;
    void *to;
    struct call *calls; /* every rank's, like the values */
    char *values;
    MPI_Request *requests;
    struct all_reduce *next_stuck;
};

static const char *last_error = "";
static ncclComm_t aborted_comms; /* kept, since queued work and MPI still refer to them */

static ncclResult_t refuse(ncclComm_t comm, ncclResult_t error, const char *reason)
{
    last_error = reason;
    if (comm)
        comm->error = error;
    return error;
}

const char *ncclGetLastError(ncclComm_t comm)
{
    return last_error;
}

const char *ncclGetErrorString(ncclResult_t result)
{
    if (result == ncclRemoteError)
        return "remote process exited or there was a network error";
    return result == ncclInvalidUsage ? "invalid usage" : "invalid argument";
}

ncclResult_t ncclGetVersion(int *version)
{
    *version = NCCL_VERSION_CODE;
    return ncclSuccess;
}

ncclResult_t ncclGetUniqueId(ncclUniqueId *uniqueId)
{
    *uniqueId = (ncclUniqueId){0};
    snprintf(uniqueId->internal, sizeof uniqueId->internal, "made by %d", (int)getpid());
    return ncclSuccess;
}

static void check_members(ncclComm_t comm, const ncclUniqueId *id)
{
    struct member {
        ncclUniqueId id;
        int gpu;
        char host[64];
    } me = {*id, sim_gpu_identity(), ""}, *members = sim_new((size_t)comm->size * sizeof me);
    const char *host = getenv("NCCL_HOSTID");
    snprintf(me.host, sizeof me.host, "%s", host ? host : "");
    MPI_Allgather(&me, sizeof me, MPI_BYTE, members, sizeof me, MPI_BYTE, comm->mpi);
    for (int i = 0; i < comm->size; i++) {
        if (!id->internal[0] || memcmp(&members[i].id, id, sizeof *id) != 0)
            refuse(comm, ncclInvalidUsage, "the ranks were not given one unique id");
        for (int j = 0; j < i; j++) {
            if (members[i].gpu == members[j].gpu && strcmp(members[i].host, members[j].host) == 0)
                refuse(comm, ncclInvalidUsage, "Duplicate GPU detected");
        }
    }
    if (sim_setting("MIG", 0))
        refuse(comm, ncclInvalidUsage, "MIG slices are not supported");
    free(members);
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t *comm, int nranks, ncclUniqueId commId, int rank,
                                    ncclConfig_t *config)
{
    const ncclConfig_t initial = NCCL_CONFIG_INITIALIZER;
    int world_rank = 0, world_size = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
    MPI_Comm_size(MPI_COMM_WORLD, &world_size);
    if (!config || config->magic != initial.magic || config->blocking != 0)
        return refuse(NULL, ncclInvalidArgument, "the simulator needs a non-blocking config");
    if (rank != world_rank || nranks != world_size)
        return refuse(NULL, ncclInvalidArgument, "the simulator needs the ranks of MPI_COMM_WORLD");
    const char *algorithm = getenv("NCCL_ALGO");
    if (getenv("NCCL_DEBUG") && rank == 0)
        printf("NCCL INFO NCCL_ALGO is %s\n", algorithm ? algorithm : "not set");
    *comm = sim_new(sizeof **comm);
    **comm = (struct ncclComm){.rank = rank, .size = nranks, .connecting = true};
    MPI_Comm_dup(MPI_COMM_WORLD, &(*comm)->mpi);
    MPI_Comm_set_errhandler((*comm)->mpi, MPI_ERRORS_RETURN);
    check_members(*comm, &commId);
    return ncclInProgress;
}

/* A call stays in progress until its values are with MPI, which then moves them even while this
 * rank blocks in some other MPI call, as a real GPU would go on by itself. */
static bool in_progress(ncclComm_t comm)
{
    return comm->connecting || comm->calls_sent < comm->calls;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *asyncError)
{
    if (!comm || comm->aborted)
        sim_fault("a NCCL communicator is used after its end");
    if (comm->calls_sent < comm->calls)
        queue_advance(&comm->last_call);
    comm->connecting = false;
    *asyncError = comm->error == ncclSuccess && in_progress(comm) ? ncclInProgress : comm->error;
    return ncclSuccess;
}

static size_t bytes_of(const struct call *call)
{
    return (size_t)call->count * (call->type == ncclInt64     ? sizeof(int64_t)
                                  : call->type == ncclFloat32 ? sizeof(float)
                                                              : sizeof(uint16_t));
}

static void send_values(struct all_reduce *sum)
{
    ncclComm_t comm = sum->comm;
    const size_t bytes = bytes_of(&sum->call), ranks = (size_t)comm->size;
    sum->calls = sim_new(ranks * sizeof *sum->calls);
    sum->values = sim_new((ranks + 1) * bytes);
    sum->requests = sim_new(ranks * REQUESTS_PER_RANK * sizeof(MPI_Request));
    memory_access(sum->from, bytes, ACCESS_READ);
    const void *mine = memcpy(sum->values + ranks * bytes, sum->from, bytes);
    for (int rank = 0; rank < comm->size; rank++) {
        MPI_Request *requests = &sum->requests[(size_t)rank * REQUESTS_PER_RANK];
        MPI_Irecv(&sum->calls[rank], sizeof sum->call, MPI_BYTE, rank, TAG_CALL, comm->mpi,
                  &requests[0]);
        MPI_Irecv(sum->values + (size_t)rank * bytes, (int)bytes, MPI_BYTE, rank, TAG_VALUES,
                  comm->mpi, &requests[1]);
        MPI_Isend(&sum->call, sizeof sum->call, MPI_BYTE, rank, TAG_CALL, comm->mpi, &requests[2]);
        MPI_Isend(mine, (int)bytes, MPI_BYTE, rank, TAG_VALUES, comm->mpi, &requests[3]);
    }
}

static void add_integers(const struct all_reduce *sum)
{
    const int64_t count = sum->call.count;
    memory_access(sum->to, bytes_of(&sum->call), ACCESS_WRITE);
    for (int64_t i = 0; i < count; i++) {
        int64_t total = 0;
        for (int64_t rank = 0; rank < sum->comm->size; rank++)
            total += ((const int64_t *)sum->values)[rank * count + i];
        ((int64_t *)sum->to)[i] = total;
    }
}

/* As in a ring, each part of the buffer starts at a different rank, and every hop rounds. */
static void add_values(const struct all_reduce *sum)
{
    const int64_t count = sum->call.count, ranks = sum->comm->size;
    memory_access(sum->to, bytes_of(&sum->call), ACCESS_WRITE);
    for (int64_t i = 0; i < count; i++) {
        float total = 0;
        for (int64_t hop = 0; hop < ranks; hop++) {
            const int64_t index = (i * ranks / count + hop) % ranks * count + i;
            if (sum->call.type == ncclFloat32)
                total += ((const float *)sum->values)[index];
            else
                total = bf16_to_float(
                    bf16_from_float(total + bf16_to_float(((const uint16_t *)sum->values)[index])));
        }
        if (sum->call.type == ncclFloat32)
            ((float *)sum->to)[i] = total;
        else
            ((uint16_t *)sum->to)[i] = bf16_from_float(total);
    }
}

static bool has_arrived(struct all_reduce *sum)
{
    ncclComm_t comm = sum->comm;
    int done = 0;
    bool agreed = MPI_Testall(comm->size * REQUESTS_PER_RANK, sum->requests, &done,
                              MPI_STATUSES_IGNORE) == MPI_SUCCESS;
    for (int rank = 0; done && rank < comm->size; rank++)
        agreed = agreed && memcmp(&sum->calls[rank], &sum->call, sizeof sum->call) == 0;
    if (!agreed)
        refuse(comm, ncclInvalidUsage, "the ranks' all-reduce calls differ");
    return done && agreed;
}

/* Like the real kernel, after an error it holds up its stream until the communicator is aborted. */
static bool run_all_reduce(void *arguments)
{
    struct all_reduce *sum = *(struct all_reduce **)arguments;
    ncclComm_t comm = sum->comm;
    if (comm->aborted) {
        sum->next_stuck = comm->stuck;
        comm->stuck = sum;
        return true;
    }
    if (comm->calls_sent < sum->call.number) {
        comm->calls_sent++;
        if (sum->call.number == sim_setting("NCCL_FAILS_AT", 0))
            refuse(comm, ncclRemoteError, "RONDO_SIM_NCCL_FAILS_AT was reached");
        else if (sum->call.number != sim_setting("NCCL_STALLS_AT", 0))
            send_values(sum);
        return false;
    }
    if (comm->error != ncclSuccess || !sum->requests || !has_arrived(sum))
        return false;
    if (sum->call.type == ncclInt64)
        add_integers(sum);
    else
        add_values(sum);
    free(sum->calls);
    free(sum->values);
    free(sum->requests);
    free(sum);
    return true;
}

ncclResult_t ncclAllReduce(const void *sendbuff, void *recvbuff, size_t count,
                           ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm,
                           cudaStream_t stream)
{
    if (!comm || !stream || op != ncclSum ||
        (datatype != ncclFloat32 && datatype != ncclBfloat16 && datatype != ncclInt64))
        return refuse(NULL, ncclInvalidArgument, "the simulator sums fp32, bf16 and int64 only");
    if (comm->error != ncclSuccess)
        return comm->error;
    if (in_progress(comm) || comm->finalized || comm->aborted)
        return refuse(NULL, ncclInvalidArgument, "the communicator is not ready for a call");
    if (stream->capture)
        sim_fault("a collective is captured in a graph");
    if (count == 0)
        return ncclSuccess;
    struct all_reduce *sum = sim_new(sizeof *sum);
    *sum = (struct all_reduce){.comm = comm,
                               .call = {++comm->calls, (int64_t)count, datatype},
                               .from = sendbuff,
                               .to = recvbuff};
    struct work *work = work_new("ncclAllReduce", run_all_reduce, sizeof(struct all_reduce *));
    *(struct all_reduce **)work->arguments = sum;
    queue_submit(stream, work);
    comm->last_call = stream->clock;
    return ncclInProgress;
}

ncclResult_t ncclCommFinalize(ncclComm_t comm)
{
    if (comm->error != ncclSuccess)
        return comm->error;
    comm->finalized = comm->connecting = true;
    return ncclInProgress;
}

ncclResult_t ncclCommDestroy(ncclComm_t comm)
{
    if (!comm->finalized || in_progress(comm))
        sim_fault("a NCCL communicator is destroyed before it is finalised");
    queue_wait(&comm->last_call);
    MPI_Comm_free(&comm->mpi);
    free(comm);
    return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t comm)
{
    comm->aborted = true;
    comm->next_aborted = aborted_comms;
    aborted_comms = comm;
    return ncclSuccess;
}
