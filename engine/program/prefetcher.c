#include "engine/program/prefetcher.h"

#include "data/image/image.h"
#include "data/loader/mixup.h"
#include "util/numeric.h"

static int64_t sample_bytes(const rondo_dataset *data)
{
    return image_bytes(image_shape_of(rondo_dataset_describe(data)));
}

static int64_t targets_at(const rondo_dataset *data, int64_t batch)
{
    return round_up(batch * sample_bytes(data), TENSOR_ALIGNMENT);
}

static bool uploads(const struct device *device)
{
    return device->kind != RONDO_DEVICE_CPU;
}

int64_t prefetcher_device_bytes(const struct device *device, const rondo_dataset *data,
                                int64_t target_bytes, int64_t batch)
{
    return (uploads(device) ? PREFETCHER_DEVICE_BUFFERS : PREFETCHER_SLOTS) *
           (targets_at(data, batch) + batch * target_bytes);
}

static rondo_status open_device_input(struct prefetcher *prefetcher)
{
    const struct prefetcher_options *own = &prefetcher->options;
    const struct device_input_options options = {.device = own->device,
                                                 .data = own->data,
                                                 .loader = &own->loader,
                                                 .batch = own->batch,
                                                 .slots = PREFETCHER_SLOTS,
                                                 .asked = own->input_device,
                                                 .reproducible = own->reproducible,
                                                 .mixes = own->mixing != NULL};
    return own->loader.training ? device_input_open(&options, &prefetcher->on_device) : RONDO_OK;
}

/* Where a slot has its targets. Its images are elsewhere if the GPU transforms them. */
static int64_t staged_targets_at(const struct prefetcher *prefetcher)
{
    return prefetcher->on_device ? 0 : prefetcher->targets_at;
}

rondo_status prefetcher_open(const struct prefetcher_options *options,
                             struct prefetcher *prefetcher)
{
    struct device *device = options->device;
    *prefetcher = (struct prefetcher){
        .options = *options,
        .sample_bytes = sample_bytes(options->data),
        .targets_at = targets_at(options->data, options->batch),
    };
    const int64_t targets = options->batch * options->target_bytes;
    for (int i = 0; uploads(device) && i < PREFETCHER_DEVICE_BUFFERS; i++) {
        TRY(device->ops->allocate(device, MEMORY_DEVICE, prefetcher->targets_at + targets,
                                  (void **)&prefetcher->resident[i].memory));
        TRY(device->ops->event_create(device, &prefetcher->resident[i].consumed));
    }
    prefetcher->options.loader.threads = device->threads;
    prefetcher->options.loader.depth = PREFETCHER_SLOTS;
    TRY(loader_open(options->data, &prefetcher->options.loader, &prefetcher->loader));
    TRY(open_device_input(prefetcher));
    for (int i = 0; i < PREFETCHER_SLOTS; i++) {
        TRY(device->ops->allocate(device, MEMORY_STAGING, staged_targets_at(prefetcher) + targets,
                                  (void **)&prefetcher->slots[i].memory));
        TRY(device->ops->event_create(device, &prefetcher->slots[i].uploaded));
    }
    return RONDO_OK;
}

/* Asks for as many batches as there is room for. */
static rondo_status request_ahead(struct prefetcher *prefetcher)
{
    const struct prefetcher_options *options = &prefetcher->options;
    struct buckets alone = {.device = options->device};
    for (; prefetcher->requested < prefetcher->delivered + PREFETCHER_AHEAD;
         prefetcher->requested++) {
        const int64_t slot = prefetcher->requested % PREFETCHER_SLOTS;
        struct loader_request request = {0};
        if (!options->next(options->user, &request))
            break;
        TRY(buckets_await(options->buckets ? options->buckets : &alone,
                          prefetcher->slots[slot].uploaded));
        request.images = prefetcher->slots[slot].memory;
        void *targets = prefetcher->slots[slot].memory + staged_targets_at(prefetcher);
        if (prefetcher->on_device)
            device_input_begin(prefetcher->on_device, (int)slot, &request);
        request.labels = options->dense ? NULL : targets;
        request.targets = options->dense && options->target_bytes > 0 ? targets : NULL;
        prefetcher->slots[slot].request = request;
        loader_submit(prefetcher->loader, request);
    }
    return RONDO_OK;
}

static rondo_status upload(struct prefetcher *prefetcher, int64_t index, const char **memory)
{
    struct device *device = prefetcher->options.device;
    const struct device_ops *ops = device->ops;
    const int64_t slot = index % PREFETCHER_SLOTS;
    const struct loader_request *request = &prefetcher->slots[slot].request;
    const char *from = prefetcher->slots[slot].memory;
    char *to = prefetcher->resident[index % PREFETCHER_DEVICE_BUFFERS].memory;
    /* All work on the batch before is queued by now. */
    TRY(ops->event_record(device,
                          prefetcher->resident[(index + 1) % PREFETCHER_DEVICE_BUFFERS].consumed,
                          STREAM_COMPUTE));
    TRY(ops->stream_wait(device, STREAM_UPLOAD,
                         prefetcher->resident[index % PREFETCHER_DEVICE_BUFFERS].consumed));
    TRY(prefetcher->on_device ? device_input_transform(prefetcher->on_device, request, to)
                              : ops->copy(device, STREAM_UPLOAD, to, from,
                                          request->count * prefetcher->sample_bytes));
    TRY(ops->copy(device, STREAM_UPLOAD, to + prefetcher->targets_at,
                  from + staged_targets_at(prefetcher),
                  request->count * prefetcher->options.target_bytes));
    TRY(ops->event_record(device, prefetcher->slots[slot].uploaded, STREAM_UPLOAD));
    *memory = to;
    return ops->stream_wait(device, STREAM_COMPUTE, prefetcher->slots[slot].uploaded);
}

rondo_status prefetcher_next(struct prefetcher *prefetcher, struct batch *batch)
{
    struct device *device = prefetcher->options.device;
    TRY(request_ahead(prefetcher));
    const rondo_status status = IN_RANGE(device, "input", loader_wait(prefetcher->loader));
    heartbeat_tick(&device->heartbeat);
    const int64_t index = prefetcher->delivered++;
    TRY(status);
    const struct loader_request *request = &prefetcher->slots[index % PREFETCHER_SLOTS].request;
    if (prefetcher->on_device)
        TRY(device_input_decode(prefetcher->on_device, prefetcher->loader, request));
    if (prefetcher->options.write_targets)
        prefetcher->options.write_targets(prefetcher->options.user, request);
    if (prefetcher->options.mixing)
        mix_request(prefetcher->options.mixing, rondo_dataset_describe(prefetcher->options.data),
                    prefetcher->options.target_bytes, device->threads, request);
    const char *memory = prefetcher->slots[index % PREFETCHER_SLOTS].memory;
    if (uploads(device))
        TRY(upload(prefetcher, index, &memory));
    *batch = (struct batch){.inputs = {memory, memory + prefetcher->targets_at},
                            .count = request->count};
    return request_ahead(prefetcher);
}

const struct loader_request *prefetcher_request(const struct prefetcher *prefetcher, int64_t age)
{
    return &prefetcher->slots[(prefetcher->delivered - 1 - age) % PREFETCHER_SLOTS].request;
}

struct batch prefetcher_part(const struct prefetcher *prefetcher, const struct batch *batch,
                             int64_t first, int64_t count)
{
    struct batch part = *batch;
    part.inputs[0] = (const char *)batch->inputs[0] + first * prefetcher->sample_bytes;
    part.inputs[1] = (const char *)batch->inputs[1] + first * prefetcher->options.target_bytes;
    part.count = min64(count, batch->count - first);
    part.rng_key.first += first;
    return part;
}

void prefetcher_close(struct prefetcher *prefetcher)
{
    struct device *device = prefetcher->options.device;
    if (!device)
        return;
    loader_close(prefetcher->loader);
    device_input_close(prefetcher->on_device);
    for (int i = 0; i < PREFETCHER_SLOTS; i++) {
        device->ops->release(device, MEMORY_STAGING, prefetcher->slots[i].memory);
        device->ops->event_destroy(device, prefetcher->slots[i].uploaded);
    }
    for (int i = 0; i < PREFETCHER_DEVICE_BUFFERS; i++) {
        device->ops->release(device, MEMORY_DEVICE, prefetcher->resident[i].memory);
        device->ops->event_destroy(device, prefetcher->resident[i].consumed);
    }
    *prefetcher = (struct prefetcher){0};
}
