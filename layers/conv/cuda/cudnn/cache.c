#include "layers/conv/cuda/cudnn/cache.h"

#include "core/cuda/device.h"
#include "util/clock.h"
#include "util/memory.h"

#include <stdatomic.h>
#include <stdlib.h>

enum { DEFAULT_COMPILE_SECONDS = 15 };

/* A plan without a descriptor records that cuDNN has none. */
struct entry {
    struct cudnn_plan plan;
    int rank;
    int64_t most_workspace_bytes;
    struct entry *next;
};

struct cudnn_cache {
    struct cudnnContext *handle; /* NULL if cuDNN does not run */
    struct entry *entries;
};

static void close_cache(struct cudnn_cache *cache)
{
    while (cache->entries) {
        struct entry *entry = cache->entries;
        cache->entries = entry->next;
        cudnn_plan_release(&entry->plan);
        free(entry);
    }
    if (cache->handle)
        cudnn_library()->cudnnDestroy(cache->handle);
    free(cache);
}

static rondo_status create_handle(struct device *device, struct cudnn_cache *cache)
{
    if (!cudnn_library())
        return FAIL(RONDO_ERROR_UNAVAILABLE,
                    "cuDNN 9 was not found; install it, or set RONDO_CUDNN_DIR to its lib folder");
    struct cudnnContext *handle = NULL;
    TRY(CUDNN_CALL(cudnnCreate, &handle));
    const rondo_status status = CUDNN_CALL(cudnnSetStream, handle, cuda_compute_stream(device));
    if (status == RONDO_OK)
        cache->handle = handle;
    else
        cudnn_library()->cudnnDestroy(handle);
    return status;
}

static void open_cache(struct device *device)
{
    struct cuda_device *gpu = cuda_device_of(device);
    gpu->close_cudnn = close_cache;
    if (ALLOCATE(&gpu->cudnn, 1) != RONDO_OK || create_handle(device, gpu->cudnn) == RONDO_OK)
        return;
    const bool expected = cudnn_library() || strcmp(device->forced_kernel, "cudnn") == 0;
    rondo_log(expected ? RONDO_LOG_WARNING : RONDO_LOG_DEBUG,
              "convolutions on %s go without cuDNN: %s", device->name, rondo_error_message());
}

bool cudnn_runs_on(struct device *device)
{
    const struct cuda_device *gpu = cuda_device_of(device);
    if (device->without_cudnn)
        return false;
    if (!gpu->cudnn)
        open_cache(device);
    return gpu->cudnn && gpu->cudnn->handle;
}

struct cudnnContext *cudnn_handle_of(struct device *device)
{
    return cuda_device_of(device)->cudnn->handle;
}

static double compile_seconds_allowed(void)
{
    const char *text = getenv("RONDO_CUDNN_COMPILE_SECONDS");
    char *end = NULL;
    const double seconds = text ? strtod(text, &end) : 0;
    return text && end != text && *end == '\0' ? seconds : DEFAULT_COMPILE_SECONDS;
}

static rondo_status build(struct device *device, const struct cudnn_convolution *convolution,
                          struct entry *entry)
{
    const struct cudnn_target target = {.handle = cudnn_handle_of(device)};
    return cudnn_plan_build(target, convolution, entry->rank, entry->most_workspace_bytes,
                            &entry->plan);
}

/* A compilation cannot be interrupted, so the last may run past the limit. */
static void compile(struct device *device, const struct cudnn_convolution *convolution,
                    struct entry *entry)
{
    static _Atomic int64_t microseconds_spent;
    if (1e-6 * (double)microseconds_spent >= compile_seconds_allowed())
        return;
    const double began = clock_seconds();
    const rondo_status status = build(device, convolution, entry);
    const double seconds = clock_seconds() - began;
    microseconds_spent += (int64_t)(1e6 * seconds);
    rondo_log(RONDO_LOG_DEBUG, "cuDNN took %.1f s over a fused %s: %s", seconds,
              conv_pass_name(convolution->pass),
              status == RONDO_OK ? "compiled" : rondo_error_message());
    heartbeat_tick(&device->heartbeat);
}

static rondo_status add_entry(struct device *device, const struct cudnn_convolution *convolution,
                              struct entry *entry)
{
    struct cudnn_cache *cache = cuda_device_of(device)->cudnn;
    entry->plan.convolution = *convolution;
    entry->next = cache->entries;
    cache->entries = entry;
    if (!cudnn_is_fused(convolution->steps))
        return build(device, convolution, entry);
    compile(device, convolution, entry);
    return RONDO_OK;
}

rondo_status cudnn_cached_plan(struct device *device, const struct cudnn_convolution *convolution,
                               int rank, int64_t most_workspace_bytes,
                               const struct cudnn_plan **plan)
{
    struct entry *entry = cuda_device_of(device)->cudnn->entries;
    while (entry && (entry->rank != rank || entry->most_workspace_bytes != most_workspace_bytes ||
                     memcmp(&entry->plan.convolution, convolution, sizeof *convolution) != 0))
        entry = entry->next;
    if (!entry) {
        TRY(ALLOCATE(&entry, 1));
        *entry = (struct entry){.rank = rank, .most_workspace_bytes = most_workspace_bytes};
        TRY(add_entry(device, convolution, entry));
    }
    if (!entry->plan.descriptor)
        return FAIL(RONDO_ERROR_UNAVAILABLE, "cuDNN has no such engine");
    *plan = &entry->plan;
    return RONDO_OK;
}
