#include "engine/program/feeder.h"

#include "data/loader/mixup.h"
#include "layers/cross_entropy/cross_entropy.h"
#include "util/numeric.h"

enum dtype feeder_pixel_type(const rondo_dataset *data)
{
    return rondo_dataset_describe(data)->pixel_type == RONDO_PIXEL_UINT8 ? DTYPE_U8 : DTYPE_F32;
}

static int64_t sample_bytes(const rondo_dataset *data)
{
    const rondo_dataset_info *info = rondo_dataset_describe(data);
    return shape_bytes(
        (struct shape){feeder_pixel_type(data), 1, info->height, info->width, info->channels});
}

static int64_t labels_at(const rondo_dataset *data, int64_t batch)
{
    return round_up(batch * sample_bytes(data), TENSOR_ALIGNMENT);
}

static int64_t buffer_bytes(const rondo_dataset *data, int64_t batch)
{
    return labels_at(data, batch) + batch * (int64_t)sizeof(struct mixed_label);
}

static bool uploads(const struct device *device)
{
    return device->kind != RONDO_DEVICE_CPU;
}

int64_t feeder_device_bytes(const struct device *device, const rondo_dataset *data, int64_t batch)
{
    return (uploads(device) ? FEEDER_DEVICE_BUFFERS : FEEDER_SLOTS) * buffer_bytes(data, batch);
}

rondo_status feeder_open(const struct feeder_options *options, struct feeder *feeder)
{
    struct device *device = options->device;
    *feeder = (struct feeder){
        .options = *options,
        .sample_bytes = sample_bytes(options->data),
        .label_bytes = options->mixing ? sizeof(struct mixed_label) : sizeof(int32_t),
        .labels_at = labels_at(options->data, options->batch),
    };
    const int64_t bytes = buffer_bytes(options->data, options->batch);
    for (int i = 0; i < FEEDER_SLOTS; i++) {
        TRY(device->ops->allocate(device, MEMORY_STAGING, bytes,
                                  (void **)&feeder->slots[i].memory));
        TRY(device->ops->event_create(device, &feeder->slots[i].uploaded));
    }
    for (int i = 0; uploads(device) && i < FEEDER_DEVICE_BUFFERS; i++) {
        TRY(device->ops->allocate(device, MEMORY_DEVICE, bytes,
                                  (void **)&feeder->resident[i].memory));
        TRY(device->ops->event_create(device, &feeder->resident[i].consumed));
    }
    feeder->options.loader.threads = device->threads;
    feeder->options.loader.depth = FEEDER_SLOTS;
    return loader_open(options->data, &feeder->options.loader, &feeder->loader);
}

rondo_status feeder_prefetch(struct feeder *feeder)
{
    const struct feeder_options *options = &feeder->options;
    struct buckets alone = {.device = options->device};
    for (; feeder->requested < feeder->delivered + FEEDER_AHEAD; feeder->requested++) {
        const int64_t slot = feeder->requested % FEEDER_SLOTS;
        struct loader_request request = {0};
        if (!options->next(options->user, &request))
            break;
        TRY(buckets_await(options->buckets ? options->buckets : &alone,
                          feeder->slots[slot].uploaded));
        request.images = feeder->slots[slot].memory;
        request.labels = (int32_t *)(feeder->slots[slot].memory + feeder->labels_at);
        feeder->slots[slot].request = request;
        loader_submit(feeder->loader, request);
    }
    return RONDO_OK;
}

static rondo_status upload(struct feeder *feeder, int64_t index, const char **memory)
{
    struct device *device = feeder->options.device;
    const struct device_ops *ops = device->ops;
    const int64_t slot = index % FEEDER_SLOTS, count = feeder->slots[slot].request.count;
    const char *from = feeder->slots[slot].memory;
    char *to = feeder->resident[index % FEEDER_DEVICE_BUFFERS].memory;
    /* All work on the batch before is queued by now. */
    TRY(ops->event_record(device, feeder->resident[(index + 1) % FEEDER_DEVICE_BUFFERS].consumed,
                          STREAM_COMPUTE));
    TRY(ops->stream_wait(device, STREAM_UPLOAD,
                         feeder->resident[index % FEEDER_DEVICE_BUFFERS].consumed));
    TRY(ops->copy(device, STREAM_UPLOAD, to, from, count * feeder->sample_bytes));
    TRY(ops->copy(device, STREAM_UPLOAD, to + feeder->labels_at, from + feeder->labels_at,
                  count * feeder->label_bytes));
    TRY(ops->event_record(device, feeder->slots[slot].uploaded, STREAM_UPLOAD));
    *memory = to;
    return ops->stream_wait(device, STREAM_COMPUTE, feeder->slots[slot].uploaded);
}

rondo_status feeder_next(struct feeder *feeder, struct batch *batch)
{
    struct device *device = feeder->options.device;
    TRY(feeder_prefetch(feeder));
    device->ops->range_begin("input");
    const rondo_status status = loader_wait(feeder->loader);
    device->ops->range_end();
    pulse_beat(&device->pulse);
    const int64_t index = feeder->delivered++;
    TRY(status);
    const struct loader_request *request = &feeder->slots[index % FEEDER_SLOTS].request;
    if (feeder->options.mixing)
        mix_request(feeder->options.mixing, rondo_dataset_describe(feeder->options.data),
                    device->threads, request);
    const char *memory = feeder->slots[index % FEEDER_SLOTS].memory;
    if (uploads(device))
        TRY(upload(feeder, index, &memory));
    *batch =
        (struct batch){.inputs = {memory, memory + feeder->labels_at}, .count = request->count};
    return feeder_prefetch(feeder);
}

struct batch feeder_part(const struct feeder *feeder, const struct batch *batch, int64_t first,
                         int64_t count)
{
    struct batch part = *batch;
    part.inputs[0] = (const char *)batch->inputs[0] + first * feeder->sample_bytes;
    part.inputs[1] = (const char *)batch->inputs[1] + first * feeder->label_bytes;
    part.count = min64(count, batch->count - first);
    part.draw.first += first;
    return part;
}

void feeder_close(struct feeder *feeder)
{
    struct device *device = feeder->options.device;
    if (!device)
        return;
    loader_close(feeder->loader);
    for (int i = 0; i < FEEDER_SLOTS; i++) {
        device->ops->release(device, MEMORY_STAGING, feeder->slots[i].memory);
        device->ops->event_destroy(device, feeder->slots[i].uploaded);
    }
    for (int i = 0; i < FEEDER_DEVICE_BUFFERS; i++) {
        device->ops->release(device, MEMORY_DEVICE, feeder->resident[i].memory);
        device->ops->event_destroy(device, feeder->resident[i].consumed);
    }
    *feeder = (struct feeder){0};
}
