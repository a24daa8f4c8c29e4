/* NCCL's all-reduce, through memory that the ranks share. Each rank posts its call with its values,
 * so ranks whose calls differ are found, where the real one would hang. */
#include "core/tensor.h"
#include "tests/sim/memory.h"
#include "tests/sim/queue.h"
#include "tests/sim/sim.h"
#include "util/clock.h"

#include <fcntl.h>
#include <nccl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MAX_RANKS = 16, MOST_BYTES = 256 << 20, BFLOAT16 = 9 };

struct call {
    int64_t number, count, type;
};

/* A rank can be only one sum ahead of another, so odd and even sums take turns at two places. */
struct member {
    _Atomic bool joined;
    int gpu;
    char host[64];
    _Atomic int64_t posted; /* the number of its latest sum */
    struct call calls[2];
    _Alignas(16) char values[2][MOST_BYTES]; /* pages that are never touched take no memory */
};

struct ncclComm {
    struct member *members; /* [size], shared */
    int rank, size;
    ncclResult_t error;
    bool blocking, connecting, in_progress, aborted, finalized;
    int64_t calls, calls_run, calls_with_threads;
    struct clock last_call;
    struct ncclComm *next_aborted;
};

struct all_reduce {
    ncclComm_t comm;
    struct call call;
    const void *from;
    void *to;
};

static const char *last_error = "";
static ncclComm_t aborted_comms; /* kept, since queued work still refers to them */

static ncclResult_t refuse(ncclComm_t comm, ncclResult_t error, const char *reason)
{
    last_error = reason;
    if (comm)
        comm->error = error;
    return error;
}

static void hang_if_told(const char *setting)
{
    if (!sim_setting(setting, 0))
        return;
    for (;;)
        pause();
}

static ncclResult_t end_call(ncclComm_t comm)
{
    comm->in_progress = !comm->blocking;
    return comm->in_progress ? ncclInProgress : comm->error;
}

static bool logs(const struct ncclComm *comm)
{
    return getenv("NCCL_DEBUG") && comm->rank == 0;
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

/* The id is a path to the shared memory, which goes with the last process that holds it. */
ncclResult_t ncclGetUniqueId(ncclUniqueId *uniqueId)
{
    const int file = memfd_create("nccl", MFD_CLOEXEC);
    if (file < 0 || ftruncate(file, MAX_RANKS * sizeof(struct member)) != 0)
        sim_fault("cannot make the memory that NCCL's ranks share");
    *uniqueId = (ncclUniqueId){0};
    snprintf(uniqueId->internal, sizeof uniqueId->internal, "/proc/%d/fd/%d", (int)getpid(), file);
    return ncclSuccess;
}

/* As the real one does, without overwriting what the environment has. */
static void load_conf_file(void)
{
    const char *path = getenv("NCCL_CONF_FILE");
    FILE *file = path ? fopen(path, "re") : NULL;
    if (!file)
        return;
    for (char line[256], name[64], value[64]; fgets(line, sizeof line, file);) {
        if (line[0] != '#' && sscanf(line, "%63[^=]=%63s", name, value) == 2)
            setenv(name, value, 0);
    }
    fclose(file);
}

static void log_start(const ncclConfig_t *config)
{
    const char *algorithm = getenv("NCCL_ALGO");
    printf("NCCL INFO NCCL_ALGO is %s\n", algorithm ? algorithm : "not set");
#if NCCL_VERSION_CODE >= NCCL_VERSION(2, 17, 0)
    printf("NCCL INFO maxCTAs is %d\n", config->maxCTAs);
#endif
}

static void map_members(ncclComm_t comm, const ncclUniqueId *id)
{
    if (strncmp(id->internal, "/proc/", strlen("/proc/")) != 0)
        sim_fault("this rank was not given the unique id of a NCCL communicator");
    const int file = open(id->internal, O_RDWR | O_CLOEXEC);
    if (file < 0) {
        refuse(comm, ncclRemoteError, "the process that made the unique id has ended");
        return;
    }
    comm->members = mmap(NULL, (size_t)comm->size * sizeof *comm->members, PROT_READ | PROT_WRITE,
                         MAP_SHARED, file, 0);
    close(file);
    if (comm->members == MAP_FAILED)
        sim_fault("cannot map the memory that NCCL's ranks share");
    struct member *own = &comm->members[comm->rank];
    const char *host = getenv("NCCL_HOSTID");
    snprintf(own->host, sizeof own->host, "%s", host ? host : "");
    own->gpu = sim_gpu_identity();
    own->joined = true;
    comm->connecting = true;
}

static bool is_connecting(ncclComm_t comm)
{
    const struct member *members = comm->members;
    for (int i = 0; comm->connecting && i < comm->size; i++) {
        if (!members[i].joined)
            return true;
        for (int j = 0; j < i; j++) {
            if (members[i].gpu == members[j].gpu && strcmp(members[i].host, members[j].host) == 0)
                refuse(comm, ncclInvalidUsage, "Duplicate GPU detected");
        }
    }
    if (comm->connecting && sim_setting("MIG", 0))
        refuse(comm, ncclInvalidUsage, "MIG slices are not supported");
    return comm->connecting = false;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t *comm, int nranks, ncclUniqueId commId, int rank,
                                    ncclConfig_t *config)
{
    const ncclConfig_t initial = NCCL_CONFIG_INITIALIZER;
    if (!config || config->magic != initial.magic || rank >= nranks || nranks > MAX_RANKS)
        return refuse(NULL, ncclInvalidArgument, "the simulator needs a config, and few ranks");
    hang_if_told("NCCL_INIT_HANGS");
    load_conf_file();
    const char *forced = getenv("NCCL_COMM_BLOCKING");
    *comm = sim_new(sizeof **comm);
    **comm = (struct ncclComm){
        .rank = rank, .size = nranks, .blocking = forced ? *forced == '1' : config->blocking};
    if (logs(*comm))
        log_start(config);
    map_members(*comm, &commId);
    while ((*comm)->blocking && is_connecting(*comm))
        clock_sleep(1e-3);
    return end_call(*comm);
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *asyncError)
{
    if (!comm || comm->aborted)
        sim_fault("a NCCL communicator is used after its end");
    comm->in_progress = is_connecting(comm);
    *asyncError = comm->in_progress ? ncclInProgress : comm->error;
    return ncclSuccess;
}

static size_t bytes_of(const struct call *call)
{
    return (size_t)call->count * (call->type == ncclInt64     ? sizeof(int64_t)
                                  : call->type == ncclFloat32 ? sizeof(float)
                                                              : sizeof(uint16_t));
}

static void *values_of(const struct all_reduce *sum, int64_t rank)
{
    return sum->comm->members[rank].values[sum->call.number % 2];
}

static void post(const struct all_reduce *sum)
{
    struct member *own = &sum->comm->members[sum->comm->rank];
    memory_access(sum->from, bytes_of(&sum->call), ACCESS_READ);
    memcpy(values_of(sum, sum->comm->rank), sum->from, bytes_of(&sum->call));
    own->calls[sum->call.number % 2] = sum->call;
    own->posted = sum->call.number;
}

static void add_integers(const struct all_reduce *sum)
{
    for (int64_t i = 0; i < sum->call.count; i++) {
        int64_t total = 0;
        for (int64_t rank = 0; rank < sum->comm->size; rank++)
            total += ((const int64_t *)values_of(sum, rank))[i];
        ((int64_t *)sum->to)[i] = total;
    }
}

/* As in a ring, each part of the buffer starts at a different rank, and every hop rounds. */
static void add_values(const struct all_reduce *sum)
{
    const int64_t count = sum->call.count, ranks = sum->comm->size;
    for (int64_t i = 0; i < count; i++) {
        float total = 0;
        for (int64_t hop = 0; hop < ranks; hop++) {
            const void *values = values_of(sum, (i * ranks / count + hop) % ranks);
            if (sum->call.type == ncclFloat32)
                total += ((const float *)values)[i];
            else
                total = bf16_to_float(
                    bf16_from_float(total + bf16_to_float(((const uint16_t *)values)[i])));
        }
        if (sum->call.type == ncclFloat32)
            ((float *)sum->to)[i] = total;
        else
            ((uint16_t *)sum->to)[i] = bf16_from_float(total);
    }
}

static bool all_have_posted(const struct all_reduce *sum)
{
    ncclComm_t comm = sum->comm;
    for (int rank = 0; rank < comm->size; rank++) {
        const struct member *member = &comm->members[rank];
        if (member->posted < sum->call.number)
            return false;
        if (memcmp(&member->calls[sum->call.number % 2], &sum->call, sizeof sum->call) != 0)
            refuse(comm, ncclInvalidUsage, "the ranks' all-reduce calls differ");
    }
    return true;
}

/* Like the real kernel, after an error it holds up its stream until the communicator is aborted. */
static bool run_all_reduce(void *arguments)
{
    const struct all_reduce *sum = arguments;
    ncclComm_t comm = sum->comm;
    if (comm->aborted) /* its result is left wrong: this rank's own part */
        return true;
    if (comm->calls_run < sum->call.number) {
        comm->calls_run++;
        if (sum->call.number == sim_setting("NCCL_FAILS_AT", 0))
            refuse(comm, ncclRemoteError, "RONDO_SIM_NCCL_FAILS_AT was reached");
        else if (sum->call.number != sim_setting("NCCL_STALLS_AT", 0))
            post(sum);
        return false;
    }
    if (!all_have_posted(sum) || comm->error != ncclSuccess)
        return false;
    memory_access(sum->to, bytes_of(&sum->call), ACCESS_WRITE);
    if (sum->call.type == ncclInt64)
        add_integers(sum);
    else
        add_values(sum);
    return true;
}

ncclResult_t ncclAllReduce(const void *sendbuff, void *recvbuff, size_t count,
                           ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm,
                           cudaStream_t stream)
{
    if (!comm || !stream || op != ncclSum ||
        (datatype != ncclFloat32 && (int)datatype != BFLOAT16 && datatype != ncclInt64))
        return refuse(NULL, ncclInvalidArgument, "the simulator sums fp32, bf16 and int64 only");
    if (comm->error != ncclSuccess)
        return comm->error;
    if (comm->in_progress || comm->finalized || comm->aborted)
        return refuse(NULL, ncclInvalidArgument, "the communicator is not ready for a call");
    if (stream->capture)
        sim_fault("a collective is captured in a graph");
    if (count == 0)
        return ncclSuccess;
    const struct call call = {++comm->calls, (int64_t)count, datatype};
    if (bytes_of(&call) > MOST_BYTES)
        sim_fault("an all-reduce of %zu bytes is too large to simulate", bytes_of(&call));
    hang_if_told("NCCL_CONNECT_HANGS");
    static int64_t calls_ever;
    if (++calls_ever == sim_setting("NCCL_DIES_AT", 0))
        raise(SIGKILL);
    comm->calls_with_threads += !comm->blocking || gettid() != getpid();
    struct work *work = work_new("ncclAllReduce", run_all_reduce, sizeof(struct all_reduce));
    *(struct all_reduce *)work->arguments = (struct all_reduce){comm, call, sendbuff, recvbuff};
    queue_submit(stream, work);
    comm->last_call = stream->clock;
    return end_call(comm);
}

ncclResult_t ncclCommFinalize(ncclComm_t comm)
{
    if (comm->error != ncclSuccess)
        return comm->error;
    queue_wait(&comm->last_call);
    comm->finalized = true;
    return end_call(comm);
}

ncclResult_t ncclCommDestroy(ncclComm_t comm)
{
    if (!comm->finalized || comm->in_progress)
        sim_fault("a NCCL communicator is destroyed before it is finalised");
    hang_if_told("NCCL_DESTROY_HANGS");
    if (logs(comm))
        printf("NCCL INFO %d all-reduces took a thread\n", (int)comm->calls_with_threads);
    munmap(comm->members, (size_t)comm->size * sizeof *comm->members);
    free(comm);
    return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t comm)
{
    hang_if_told("NCCL_ABORT_HANGS");
    comm->aborted = true;
    comm->next_aborted = aborted_comms;
    aborted_comms = comm;
    return ncclSuccess;
}
