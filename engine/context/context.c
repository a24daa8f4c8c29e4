/* Placing ranks: which device each takes, and how many threads. */
#include "engine/context/context.h"

#include "core/os/cores.h"
#include "core/os/quota.h"
#include "core/random.h"
#include "core/scoped.h"
#include "engine/context/isa.h"
#include "layers/layer.h"
#include "util/numeric.h"

#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { MAX_THREADS = 1024 };

/* What each rank tells the others. */
struct rank_info {
    int host;
    cpu_set_t cores;
    rondo_device_kind kind;
    rondo_precision precision;
    unsigned char uuid[16];
    bool partitioned;
    uint32_t disqualified;
    uint64_t nccl_host; /* a hash of NCCL_HOSTID */
};

const char *rondo_precision_name(rondo_precision precision)
{
    static const char *const names[] = {[RONDO_PRECISION_AUTO] = "auto",
                                        [RONDO_PRECISION_FP32] = "fp32",
                                        [RONDO_PRECISION_BF16] = "bf16",
                                        [RONDO_PRECISION_TF32] = "tf32"};
    return (unsigned)precision < COUNT_OF(names) ? names[precision] : NULL;
}

bool context_is_root(const rondo_context *context)
{
    return rondo_group_rank(context->group) == 0;
}

rondo_status context_agree(const rondo_context *context, rondo_status status)
{
    return status == RONDO_ERROR_DEVICE ? status : rondo_group_agree(context->group, status);
}

const struct collective_ops *context_transport(const rondo_context *context)
{
    return context->gpus_are_exclusive ? device_find_kernels(context->device, "collective")
                                       : &mpi_collective;
}

rondo_status context_available_bytes(const rondo_context *context, int64_t *bytes)
{
    struct device *device = context->device;
    if (device->kind == RONDO_DEVICE_CPU) {
        *bytes = host_memory_share(context->device_sharers);
        return RONDO_OK;
    }
    TRY(device->ops->available_bytes(device, bytes));
    *bytes /= context->device_sharers;
    return RONDO_OK;
}

static rondo_precision precision_of(const struct device *device)
{
    if (device->activations == DTYPE_BF16 || device->products != PRODUCTS_FP32)
        return RONDO_PRECISION_BF16;
    return device->tf32 ? RONDO_PRECISION_TF32 : RONDO_PRECISION_FP32;
}

static const char *chosen_isa(const rondo_context_options *settings)
{
    return settings->isa ? settings->isa
                         : cpu_backend_best(settings->precision == RONDO_PRECISION_BF16);
}

static bool needs_gpu(const rondo_context_options *settings)
{
    return settings->precision == RONDO_PRECISION_TF32 || !chosen_isa(settings);
}

static rondo_status open_cpu(rondo_context *context)
{
    const rondo_context_options *settings = &context->settings;
    const bool bf16 = settings->precision == RONDO_PRECISION_BF16;
    if (needs_gpu(settings))
        return FAIL(RONDO_ERROR_UNAVAILABLE,
                    "--precision %s needs a GPU%s; this CPU computes in fp32",
                    rondo_precision_name(settings->precision),
                    bf16 ? ", or a CPU with AMX or AVX-512 BF16" : "");
    snprintf(context->isa, sizeof context->isa, "%s", chosen_isa(settings));
    return cpu_backend_open(context->isa, bf16, &context->device);
}

static rondo_status open_device(rondo_context *context)
{
    const rondo_context_options *settings = &context->settings;
    if (settings->device == RONDO_DEVICE_CPU)
        return open_cpu(context);
    const rondo_status status =
        cuda_device_open(settings->gpu < 0 ? group_local_rank(context->group) : settings->gpu,
                         settings->precision, &context->device);
    if (status == RONDO_OK && settings->gpu >= 0 && context->device->ordinal != settings->gpu)
        return REFUSE("CUDA shows this rank no GPU %d", settings->gpu);
    if (status == RONDO_OK)
        return status;
    context->device = NULL;
    if (settings->device == RONDO_DEVICE_CUDA)
        return FAIL(status, "--device cuda: %s", rondo_error_message());
    if (needs_gpu(settings))
        return FAIL(status, "cannot use a GPU, which --precision %s needs: %s",
                    rondo_precision_name(settings->precision), rondo_error_message());
    if (status != RONDO_ERROR_UNAVAILABLE)
        return FAIL(status, "cannot use a GPU: %s", rondo_error_message());
    if (context_is_root(context))
        rondo_log(RONDO_LOG_INFO, "using the CPU: %s", rondo_error_message());
    return open_cpu(context);
}

/* In place of a kernel's name. */
static const char unfused[] = "unfused";

static rondo_status force_kernel(struct device *device, const char *name)
{
    if (!name)
        return RONDO_OK;
    device->unfused_norms = strcmp(name, unfused) == 0;
    if (device->unfused_norms)
        return RONDO_OK;
    const struct layer_kernels *conv = device_find_kernels(device, "conv");
    char known[512] = "";
    for (const char *const *algorithm = conv->algorithms; *algorithm; algorithm++) {
        if (kernel_has_name(*algorithm, name)) {
            snprintf(device->forced_kernel, sizeof device->forced_kernel, "%s", name);
            return RONDO_OK;
        }
        snprintf(known + strlen(known), sizeof known - strlen(known), "%s%s", known[0] ? ", " : "",
                 *algorithm);
    }
    return REFUSE("--kernel %s: %s has %s", name, device->name, known);
}

static rondo_status start(rondo_context *context, const rondo_context_options *options)
{
    rondo_context_options *settings = &context->settings;
    TRY(options_adopt(settings, options, "rondo_context_options"));
    if ((unsigned)settings->device > RONDO_DEVICE_CUDA ||
        (unsigned)settings->precision > RONDO_PRECISION_TF32)
        return REFUSE("there is no device %d with precision %d", settings->device,
                      settings->precision);
    if (settings->threads < 0 || settings->threads > MAX_THREADS)
        return REFUSE("--threads must be from 1 to %d, not %d", MAX_THREADS, settings->threads);
    TRY(open_device(context));
    context->device->without_cudnn = !settings->cudnn;
    return force_kernel(context->device, settings->kernel);
}

static const char *describe_device(const struct rank_info *rank_info)
{
    if (rank_info->kind == RONDO_DEVICE_CPU)
        return rank_info->precision == RONDO_PRECISION_BF16 ? "the CPU in bf16" : "only the CPU";
    if (rank_info->precision == RONDO_PRECISION_BF16)
        return "a GPU in bf16";
    return rank_info->precision == RONDO_PRECISION_TF32 ? "a GPU in tf32" : "a GPU in fp32";
}

static bool same_device(const struct rank_info *a, const struct rank_info *b)
{
    return a->kind == RONDO_DEVICE_CPU ? a->host == b->host
                                       : memcmp(a->uuid, b->uuid, sizeof a->uuid) == 0;
}

/* GPUs are told apart by UUID, since a scheduler may show every rank its own as number 0. NCCL
 * takes ranks that share one if NCCL_HOSTID makes them look like different hosts. */
static rondo_status compare_devices(rondo_context *context, const struct rank_info *infos)
{
    const int ranks = rondo_group_size(context->group);
    const struct rank_info *mine = &infos[rondo_group_rank(context->group)];
    int nccl_sharers = 0;
    for (int rank = 0; rank < ranks; rank++) {
        if (infos[rank].kind != infos[0].kind || infos[rank].precision != infos[0].precision)
            return FAIL(
                RONDO_ERROR_UNAVAILABLE,
                "the ranks have mixed devices: rank 0 has %s, but rank %d has %s; pass the same "
                "--device and --precision to all, and --device cuda says why a GPU is missing",
                describe_device(&infos[0]), rank, describe_device(&infos[rank]));
        context->device_sharers += same_device(mine, &infos[rank]);
        /* So that a sample has the same bits on any rank. */
        context->device->disqualified |= infos[rank].disqualified;
        nccl_sharers += same_device(mine, &infos[rank]) && infos[rank].nccl_host == mine->nccl_host;
    }
    double unfit = mine->kind == RONDO_DEVICE_CPU || nccl_sharers > 1 || mine->partitioned;
    TRY(group_all_reduce(context->group, &unfit, 1));
    context->gpus_are_exclusive = unfit == 0;
    return RONDO_OK;
}

static void hint_at_idle_cores(const cpu_set_t *neighbours, int count)
{
    cpu_set_t used = neighbours[0];
    for (int i = 1; i < count; i++)
        CPU_OR(&used, &used, &neighbours[i]);
    const cpu_set_t offered = cores_of_launcher();
    if (CPU_COUNT(&used) < min64(CPU_COUNT(&offered), host_core_quota()))
        rondo_log(
            RONDO_LOG_INFO,
            "the ranks on this host are bound to %d of its %d cores; to use them all, give mpirun "
            "--bind-to none or --map-by slot:PE=CORES, or give srun --cpus-per-task",
            CPU_COUNT(&used), CPU_COUNT(&offered));
}

/* A GPU's rank needs one core. Threads that only share a core of their rank's own are no crowd. */
static bool is_oversubscribed(const rondo_context *context, const cpu_set_t *cores,
                              const cpu_set_t *neighbours, int count)
{
    const bool on_cpu = context->device->kind == RONDO_DEVICE_CPU;
    const int threads = on_cpu ? context->device->threads : 1;
    const int64_t needed = min64(threads, CPU_COUNT(cores));
    return (!on_cpu && context->device_sharers > 1) || threads > omp_get_num_procs() ||
           (double)needed > cores_exact_share(cores, neighbours, count) ||
           needed * count > host_core_quota();
}

static rondo_status choose_threads(rondo_context *context, const struct rank_info *infos,
                                   bool *oversubscribed)
{
    const struct rank_info *mine = &infos[rondo_group_rank(context->group)];
    SCOPED cpu_set_t *neighbours = NULL;
    TRY(ALLOCATE(&neighbours, group_local_size(context->group)));
    int count = 0;
    for (int rank = 0; rank < rondo_group_size(context->group); rank++) {
        if (infos[rank].host == mine->host)
            neighbours[count++] = infos[rank].cores;
    }
    int threads = context->settings.threads;
    if (threads == 0 && getenv("OMP_NUM_THREADS"))
        threads = (int)min64(omp_get_max_threads(), MAX_THREADS);
    if (threads == 0) {
        const int64_t quota = max64(1, host_core_quota() / group_local_size(context->group));
        threads = (int)min64(cores_share(&mine->cores, neighbours, count), quota);
        if (context_is_root(context))
            hint_at_idle_cores(neighbours, count);
    }
    context->device->threads = threads;
    context->has_spare_core = cores_exact_share(&mine->cores, neighbours, count) >= threads + 1;
    *oversubscribed = is_oversubscribed(context, &mine->cores, neighbours, count);
    return RONDO_OK;
}

static rondo_status gather_placements(rondo_context *context)
{
    rondo_placement *all = NULL;
    TRY(group_all_gather(context->group, &context->placement, sizeof *all, (void **)&all));
    free(context->placements);
    context->placements = all;
    return RONDO_OK;
}

rondo_status context_regroup(rondo_context *context)
{
    const struct collective_ops *transport = context_transport(context);
    context->buckets.broken = true;
    buckets_close(&context->buckets);
    context->buckets.broken = false;
    if (transport->forget_group)
        transport->forget_group(context->device);
    return gather_placements(context);
}

static rondo_status place_ranks(rondo_context *context)
{
    const struct device *device = context->device;
    SCOPED struct rank_info *infos = NULL;
    struct rank_info mine;
    memset(&mine, 0, sizeof mine);
    mine.host = group_host(context->group);
    mine.cores = cores_of_this_process();
    mine.kind = device->kind;
    mine.precision = precision_of(device);
    mine.disqualified = device->disqualified;
    mine.partitioned = device->partitioned;
    const char *nccl_host = getenv("NCCL_HOSTID");
    mine.nccl_host = random_key(nccl_host ? nccl_host : "");
    memcpy(mine.uuid, device->uuid, sizeof mine.uuid);
    TRY(group_all_gather(context->group, &mine, sizeof mine, (void **)&infos));
    rondo_placement *placement = &context->placement;
    TRY(compare_devices(context, infos));
    TRY(context_agree(context, choose_threads(context, infos, &placement->oversubscribed)));

    placement->cores = CPU_COUNT(&mine.cores);
    placement->threads = device->threads;
    gethostname(placement->host, sizeof placement->host - 1);
    snprintf(placement->device, sizeof placement->device, "%s", device->name);
    return gather_placements(context);
}

static void settle(rondo_context *context)
{
    const struct device *device = context->device;
    rondo_context_options *settings = &context->settings;
    settings->device = device->kind;
    settings->precision = precision_of(device);
    settings->threads = device->threads;
    settings->gpu = device->kind == RONDO_DEVICE_CUDA ? device->ordinal : -1;
    settings->isa = context->isa[0] ? context->isa : NULL;
    settings->kernel = device->forced_kernel[0] ? device->forced_kernel
                       : device->unfused_norms  ? unfused
                                                : NULL;
}

static void warn_of_idle_kernel(const rondo_context *context)
{
    const struct device *device = context->device;
    const struct layer_kernels *conv = device_find_kernels(device, "conv");
    bool runs = !device->forced_kernel[0];
    for (int i = 0; conv->algorithms[i]; i++)
        runs |= kernel_has_name(conv->algorithms[i], device->forced_kernel) &&
                !(device->disqualified >> i & 1);
    if (!runs && context_is_root(context))
        rondo_log(RONDO_LOG_WARNING,
                  "--kernel %s is not qualified for these GPUs in this precision, so %s will run",
                  device->forced_kernel, conv->algorithms[0]);
}

/* Another rank may still be qualifying its GPU's kernels, which has bounds of its own. */
static rondo_status await_devices(rondo_context *context, rondo_status started)
{
    enum { QUALIFY_SECONDS = 300 };
    rondo_group *group = context->group;
    if (!group || started != RONDO_OK || context->device->kind != RONDO_DEVICE_CUDA)
        return rondo_group_agree(group, started);
    const double timeout = group->timeout;
    group->timeout += QUALIFY_SECONDS;
    const rondo_status status = rondo_group_agree(group, started);
    group->timeout = timeout;
    return status;
}

static rondo_status set_up(rondo_context *context, const rondo_context_options *options)
{
    const rondo_status started = start(context, options);
    TRY(await_devices(context, started));
    TRY(started); /* implied, but static analysers cannot see that */
    TRY(place_ranks(context));
    if (context->device->kind == RONDO_DEVICE_CUDA)
        TRY(group_relay_warning(context->group, context->device->warning));
    warn_of_idle_kernel(context);
    settle(context);
    return RONDO_OK;
}

rondo_status rondo_context_open(const rondo_context_options *options, rondo_group *group,
                                rondo_context **context)
{
    REQUIRE(context);
    TRY(ALLOCATE(context, 1));
    **context = (rondo_context){.group = group, .settings = RONDO_CONTEXT_OPTIONS_INIT};
    TRY_OR_DESTROY(set_up(*context, options), rondo_context_close, context);
    return RONDO_OK;
}

const rondo_context_options *rondo_context_settings(const rondo_context *context)
{
    return context ? &context->settings : NULL;
}

const rondo_placement *rondo_context_placement(const rondo_context *context, int rank)
{
    const bool exists = context && rank >= 0 && rank < rondo_group_size(context->group);
    return exists ? &context->placements[rank] : NULL;
}

void rondo_context_close(rondo_context *context)
{
    if (!context || context->users-- > 0)
        return;
    struct device *device = context->device;
    if (device) {
        device_drain(device);
        buckets_close(&context->buckets);
        if (!context->buckets.leaked)
            device->ops->release(device, MEMORY_DEVICE, context->piece);
        device->ops->event_destroy(device, context->handover);
        device->ops->close(device);
    }
    free(context->placements);
    free(context);
}
