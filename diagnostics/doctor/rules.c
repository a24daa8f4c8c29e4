#include "diagnostics/doctor/rules.h"

#include "util/memory.h"
#include "util/numeric.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

/* Shares of the typical rank's speed. Reading varies more, and is hidden behind compute. */
static const double slow_compute = 0.8, slow_reading = 0.5;

static const double resnet50_gradient_bytes = 4 * 25.56e6;
static const int64_t enough_lockable_bytes = (int64_t)1 << 30;

RONDO_PRINTF(2) static bool say(struct rank_check *check, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(check->message, sizeof check->message, format, arguments);
    va_end(arguments);
    return true;
}

/* What the ranks on one host have between them. */
struct host_totals {
    int ranks, threads;
    int64_t cores, offered_cores; /* that they may run on, and that their launcher may */
};

static struct host_totals host_totals_of(const struct rank_check *check)
{
    const struct rank_facts *own = check->facts, *all = check->checkup->facts;
    struct host_totals host = {0};
    cpu_set_t cores = own->cores;
    for (const struct rank_facts *other = all; other < all + check->checkup->ranks; other++) {
        if (other->host != own->host)
            continue;
        host.ranks++;
        host.threads += other->placement.threads;
        CPU_OR(&cores, &cores, &other->cores);
    }
    host.cores = min64(CPU_COUNT(&cores), own->core_quota);
    host.offered_cores = min64(CPU_COUNT(&own->launcher_cores), own->core_quota);
    return host;
}

static bool on_gpus(const struct rank_check *check)
{
    return check->checkup->context->device->kind != RONDO_DEVICE_CPU;
}

static bool gpu_missing(struct rank_check *check)
{
    const struct kept_error *no_gpu = &check->facts->no_gpu;
    return check->checkup->refusal.status && no_gpu->status && say(check, "%s", no_gpu->message);
}

static bool devices_refused(struct rank_check *check)
{
    const rondo_checkup *checkup = check->checkup;
    for (int rank = 0; checkup->refusal.status && rank < checkup->ranks; rank++) {
        if (checkup->facts[rank].no_gpu.status)
            return false; /* gpu_missing says more */
    }
    return checkup->refusal.status && say(check, "%s", checkup->refusal.message);
}

static bool data_unreadable(struct rank_check *check)
{
    const struct kept_error *error = &check->facts->data_error;
    return error->status && say(check, "%s", error->message);
}

static bool data_differs(struct rank_check *check)
{
    const struct rank_facts *own = check->facts, *first = check->checkup->facts;
    while (first < own && first->samples == 0)
        first++;
    return own->samples > 0 && own->data_digest != first->data_digest &&
           say(check,
               "the data here (%" PRId64 " samples) is not the same as rank %d's (%" PRId64 ")",
               own->samples, (int)(first - check->checkup->facts), first->samples);
}

static bool wrong_sum(struct rank_check *check)
{
    return check->facts->wrong_sums > 0 &&
           say(check, "%" PRId64 " elements of the all-reduce's sum are wrong",
               check->facts->wrong_sums);
}

static bool versions_differ(struct rank_check *check)
{
    const struct rank_facts *own = check->facts, *first = check->checkup->facts;
    const char *const versions[][3] = {
        {"MPI", own->mpi, first->mpi},
        {"NCCL", own->gpu.nccl, first->gpu.nccl},
        {"the CUDA runtime", own->gpu.cuda, first->gpu.cuda},
        {"cuBLAS", own->gpu.cublas, first->gpu.cublas},
        {"cuDNN", own->gpu.cudnn, first->gpu.cudnn},
        {"the NVIDIA driver", own->gpu.driver, first->gpu.driver},
        {"HDF5", own->hdf5, first->hdf5},
    };
    for (int i = 0; i < COUNT_OF(versions); i++) {
        const char *name = versions[i][0], *here = versions[i][1], *there = versions[i][2];
        if (*here && *there && strcmp(here, there) != 0)
            return say(check, "%s is %s here, but %s on rank 0", name, here, there);
    }
    return false;
}

static bool gpu_shared(struct rank_check *check)
{
    const struct rank_facts *own = check->facts;
    if (!on_gpus(check) || check->checkup->ranks == 1)
        return false;
    if (own->device_sharers > 1)
        return say(check, "%d ranks share a GPU, so gradients go through host memory and MPI",
                   own->device_sharers);
    return own->partitioned &&
           say(check, "NCCL does not take MIG slices, so gradients go through host memory and MPI");
}

static bool gpus_idle(struct rank_check *check)
{
    const int ranks = host_totals_of(check).ranks, gpus = check->facts->gpu.visible;
    return on_gpus(check) && ranks < gpus &&
           say(check, "the job uses %d of the host's %d GPUs", ranks, gpus);
}

static bool cores_crowded(struct rank_check *check)
{
    const struct host_totals host = host_totals_of(check);
    const rondo_placement *own = &check->facts->placement;
    if (host.threads > host.cores)
        return say(check, "the host runs %d threads, and its ranks' cores number %" PRId64,
                   host.threads, host.cores);
    return own->threads > own->cores &&
           say(check, "a rank runs %d threads, and its cores number %d", own->threads, own->cores);
}

static bool cores_idle(struct rank_check *check)
{
    const struct host_totals host = host_totals_of(check);
    return host.cores < host.offered_cores &&
           say(check, "the ranks are bound to %" PRId64 " of the host's %" PRId64 " cores",
               host.cores, host.offered_cores);
}

static bool slow_rank(struct rank_check *check)
{
    const double share = check->facts->gflops / check->typical_gflops;
    return share < slow_compute &&
           say(check,
               "%s computes at %.0f%% of the typical rank's speed, and every step waits for it",
               check->facts->placement.host, 100 * share);
}

static bool slow_data(struct rank_check *check)
{
    const struct rank_facts *own = check->facts;
    return own->samples > 0 && own->images_per_second < slow_reading * check->typical_reading &&
           say(check, "%s reads the data at %.0f%% of the typical rank's speed",
               own->placement.host, 100 * own->images_per_second / check->typical_reading);
}

static bool on_sockets(const struct rank_check *check)
{
    return check->facts->carrier.kind == LINK_SOCKETS;
}

static bool sockets_within_host(struct rank_check *check)
{
    return on_sockets(check) && !checkup_spans_hosts(check->checkup) &&
           say(check, "%s sends through TCP, although all ranks are on one host",
               check->checkup->network.transport);
}

static bool sockets_despite_rdma(struct rank_check *check)
{
    const struct rank_facts *own = check->facts;
    return on_sockets(check) && checkup_spans_hosts(check->checkup) &&
           own->rdma_port.kind == LINK_RDMA &&
           say(check, "%s sends through TCP over %s, although the RDMA adapter %s is active",
               check->checkup->network.transport, own->carrier.name, own->rdma_port.name);
}

static bool little_lockable_memory(struct rank_check *check)
{
    const struct rank_facts *own = check->facts;
    return checkup_spans_hosts(check->checkup) && own->rdma_port.kind == LINK_RDMA &&
           own->lockable_bytes < enough_lockable_bytes &&
           say(check, "only %s of memory may be locked, and RDMA locks its buffers",
               format_bytes(own->lockable_bytes).text);
}

static bool sockets_between_hosts(struct rank_check *check)
{
    const rondo_network_health *network = &check->checkup->network;
    return on_sockets(check) && checkup_spans_hosts(check->checkup) &&
           say(check, "summing resnet50's gradients over TCP would take about %.2g s a step",
               network->seconds * resnet50_gradient_bytes / (double)network->bytes);
}

static bool no_gpu(struct rank_check *check)
{
    const struct kept_error *reason = &check->facts->no_gpu;
    return !check->checkup->refusal.status && reason->status &&
           say(check, "training would use the CPU: %s", reason->message);
}

#define AN_ERROR(status) RONDO_SEVERITY_ERROR, RONDO_ERROR_##status
#define A_WARNING RONDO_SEVERITY_WARNING, RONDO_OK
#define A_NOTE RONDO_SEVERITY_NOTE, RONDO_OK

const struct rule doctor_rules[] = {
    {"wrong-sum", AN_ERROR(COMM), wrong_sum,
     "do not train on these hosts; run doctor on pairs of them to find the faulty one, and test "
     "its memory, GPUs and network adapter"},
    {"gpu-missing", AN_ERROR(UNAVAILABLE), gpu_missing,
     "make nvidia-smi work where these ranks run, leave their hosts out, or give --device cpu"},
    {"device-refused", AN_ERROR(UNAVAILABLE), devices_refused,
     "give every rank the same --device, and a --precision and --isa that all hosts have"},
    {"data-unreadable", AN_ERROR(INPUT), data_unreadable,
     "mount or copy the data at the same path on every host, readable by this user"},
    {"data-differs", AN_ERROR(INPUT), data_differs,
     "copy the data to this host again, or keep one copy on a shared file system"},
    {"versions-differ", A_WARNING, versions_differ,
     "install the same version on every host, or pass the library path on with mpirun -x "
     "LD_LIBRARY_PATH"},
    {"gpu-shared", A_WARNING, gpu_shared,
     "start one rank for each whole GPU, with mpirun --map-by ppr:GPUS:node or srun "
     "--ntasks-per-node=GPUS"},
    {"gpus-idle", A_WARNING, gpus_idle,
     "start one rank for each GPU, with mpirun --map-by ppr:GPUS:node or srun "
     "--ntasks-per-node=GPUS"},
    {"cores-crowded", A_WARNING, cores_crowded,
     "start fewer ranks on the host, give a smaller --threads, or ask for more cores"},
    {"cores-idle", A_WARNING, cores_idle,
     "give mpirun --bind-to none or --map-by slot:PE=CORES, or give srun --cpus-per-task"},
    {"slow-rank", A_WARNING, slow_rank,
     "look for other programs and for throttling with top or nvidia-smi; if the hardware differs, "
     "train with --balance"},
    {"slow-data", A_WARNING, slow_data,
     "train with --stage DIR on the host's own disk, or give the rank more cores"},
    {"tcp-within-host", A_WARNING, sockets_within_host,
     "allow shared memory: leave vader or sm in Open MPI's btl list, unset NCCL_P2P_DISABLE and "
     "NCCL_SHM_DISABLE, and give a container more /dev/shm"},
    {"tcp-despite-rdma", A_WARNING, sockets_despite_rdma,
     "for NCCL, install libibverbs and its providers and unset NCCL_IB_DISABLE (NCCL_DEBUG=INFO "
     "shows its choice); for Open MPI, give mpirun --mca pml ucx"},
    {"memlock-low", A_WARNING, little_lockable_memory,
     "set memlock to unlimited in /etc/security/limits.conf, and LimitMEMLOCK=infinity for slurmd"},
    {"tcp-between-hosts", A_NOTE, sockets_between_hosts,
     "choose a --batch-size whose step takes longer than that; to use a faster interface, name it "
     "in NCCL_SOCKET_IFNAME or Open MPI's btl_tcp_if_include"},
    {"no-gpu", A_NOTE, no_gpu, "none is needed to train on the CPU; --device cpu skips the search"},
    {NULL},
};
