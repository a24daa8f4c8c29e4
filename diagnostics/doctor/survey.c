/* What a rank can find out about itself. */
#include "comm/mpi_version.h"
#include "core/os/cores.h"
#include "core/os/quota.h"
#include "data/hdf5/version.h"
#include "diagnostics/doctor/checkup.h"

#include <sys/resource.h>
#include <zlib.h>

enum { FIRST_DRAW = 32 };

static void survey_host(const rondo_context *context, struct rank_facts *facts)
{
    facts->host = group_host(context->group);
    facts->placement = context->placements[rondo_group_rank(context->group)];
    facts->cores = cores_of_this_process();
    facts->launcher_cores = cores_of_launcher();
    facts->core_quota = host_core_quota();
    bool allowed[CPU_SETSIZE];
    for (int core = 0; core < CPU_SETSIZE; core++)
        allowed[core] = CPU_ISSET(core, &facts->cores);
    format_ranges(allowed, CPU_SETSIZE, facts->binding, sizeof facts->binding);

    struct rlimit limit;
    const bool limited = getrlimit(RLIMIT_MEMLOCK, &limit) == 0 && limit.rlim_cur < INT64_MAX;
    facts->lockable_bytes = limited ? (int64_t)limit.rlim_cur : INT64_MAX;
    struct links links;
    links_read("", &links);
    facts->rdma_port = links_find(&links, LINK_RDMA);
    mpi_version(facts->mpi, sizeof facts->mpi);
    h5_version(facts->hdf5, sizeof facts->hdf5);
}

static rondo_status take_inventory(const struct device *device, struct rank_facts *facts)
{
    const struct inventory_ops *inventory = device_find_kernels(device, "inventory");
    return inventory ? inventory->take(device, &facts->gpu) : RONDO_OK;
}

/* Ranks fall back to the CPU together, so each retries alone to learn whose GPU is missing. */
static rondo_status look_for_gpu(const rondo_context *context, rondo_precision precision,
                                 struct rank_facts *facts)
{
    struct device *gpu = NULL;
    rondo_status status = cuda_device_open(group_local_rank(context->group), precision, &gpu);
    if (status != RONDO_OK) {
        error_keep(&facts->no_gpu, status);
        return RONDO_OK;
    }
    status = take_inventory(gpu, facts);
    gpu->ops->close(gpu);
    return status;
}

static rondo_status survey_device(const rondo_context *context, const rondo_context_options *asked,
                                  struct rank_facts *facts)
{
    const struct device *device = context->device;
    facts->device_sharers = context->device_sharers;
    facts->partitioned = device->partitioned;
    TRY(context_available_bytes(context, &facts->memory_bytes));
    if (device->kind == RONDO_DEVICE_CPU && asked->device != RONDO_DEVICE_CPU)
        return look_for_gpu(context, asked->precision, facts);
    return take_inventory(device, facts);
}

static uint64_t digest_of(const rondo_dataset_info *info)
{
    const int64_t sizes[] = {info->height, info->width, info->channels, info->file_bytes};
    return crc32_z(crc32_z(0, (const Bytef *)sizes, sizeof sizes),
                   (const Bytef *)info->class_counts,
                   (size_t)info->classes * sizeof *info->class_counts);
}

/* Each draw has an order of its own, so that it does not find the last one's samples in a cache. */
static rondo_status time_reading(const rondo_checkup *checkup, rondo_dataset *data,
                                 struct rank_facts *facts)
{
    rondo_draw_options draw = RONDO_DRAW_OPTIONS_INIT;
    draw.threads = checkup->context->device->threads;
    draw.batch_size = FIRST_DRAW;
    draw.seed = (uint64_t)rondo_group_rank(checkup->context->group) << 32;
    double seconds = 0;
    for (draw.samples = FIRST_DRAW; seconds < checkup->options.seconds / 2; draw.samples *= 2) {
        draw.seed++;
        TRY(rondo_dataset_time_loader(data, &draw, &seconds));
        facts->images_per_second = (double)draw.samples / seconds;
    }
    facts->samples = rondo_dataset_describe(data)->samples;
    facts->data_digest = digest_of(rondo_dataset_describe(data));
    return RONDO_OK;
}

/* With no group, so that each rank checks every shard, and one's failure is not all ranks'. */
static rondo_status survey_data(const rondo_checkup *checkup, const rondo_dataset_options *options,
                                struct rank_facts *facts)
{
    rondo_dataset *data = NULL;
    error_keep(&facts->data_error, rondo_dataset_open(options, NULL, &data));
    const rondo_status lined_up = rondo_group_agree(checkup->context->group, RONDO_OK);
    if (lined_up == RONDO_OK && data)
        error_keep(&facts->data_error, time_reading(checkup, data, facts));
    rondo_dataset_close(data);
    return lined_up;
}

rondo_status survey_rank(const rondo_checkup *checkup, const rondo_context_options *asked,
                         const rondo_dataset_options *data, struct rank_facts *facts)
{
    const rondo_context *context = checkup->context;
    survey_host(context, facts);
    TRY(context_agree(context, survey_device(context, asked, facts)));
    TRY(probe_compute(context, checkup->options.seconds, &facts->gflops));
    return data ? survey_data(checkup, data, facts) : RONDO_OK;
}
