#include "engine/network/tensors.h"

#include <inttypes.h>

static const char *type_name(rondo_type type)
{
    return type == RONDO_TYPE_FP32    ? "floats"
           : type == RONDO_TYPE_INT32 ? "labels"
                                      : "another type";
}

static rondo_status check_tensor(const struct tensors *tensors, int index, int64_t *batch)
{
    const rondo_tensor *given = &tensors->items[index], *own = &tensors->ports->items[index].shape;
    if (tensors->gradients && own->type == RONDO_TYPE_INT32)
        return REFUSE("input %d holds labels, which have no gradient", index);
    if (given->type != own->type || given->height != own->height || given->width != own->width ||
        given->channels != own->channels)
        return REFUSE(
            "%s %d is %" PRId64 "x%" PRId64 "x%" PRId64 " of %s, but the network's is %" PRId64
            "x%" PRId64 "x%" PRId64 " of %s (height x width x channels)",
            tensors->name, index, given->height, given->width, given->channels,
            type_name(given->type), own->height, own->width, own->channels, type_name(own->type));
    if (given->batch < 1 || given->batch > own->batch)
        return REFUSE("%s %d has %" PRId64 " samples, but the network was made for 1 to %" PRId64,
                      tensors->name, index, given->batch, own->batch);
    if (*batch != 0 && given->batch != *batch)
        return REFUSE("%s %d has %" PRId64 " samples, but the batch has %" PRId64, tensors->name,
                      index, given->batch, *batch);
    *batch = given->batch;
    return RONDO_OK;
}

rondo_status tensors_check(const struct tensors *tensors, int64_t *batch)
{
    if (!tensors->items || tensors->count != tensors->ports->count)
        return REFUSE(
            "the number of %ss is %d, but the network has %d; a tensor whose data is NULL "
            "leaves one out",
            tensors->name, tensors->items ? tensors->count : 0, tensors->ports->count);
    for (int i = 0; i < tensors->count; i++) {
        if (tensors->items[i].data)
            TRY(check_tensor(tensors, i, batch));
    }
    return RONDO_OK;
}

void *tensors_buffer(const struct program *program, const struct tensors *tensors, int index)
{
    const struct slots *slots = &program->slots[tensors->ports->items[index].value];
    return program_address(program, tensors->gradients ? slots->gradient : slots->value);
}

static int64_t sample_bytes(const struct tensors *tensors, int index)
{
    return rondo_sample_size(&tensors->ports->items[index].shape) * (int64_t)sizeof(float);
}

rondo_status tensors_copy_in(const struct program *program, const struct tensors *tensors,
                             int64_t first, int64_t count)
{
    struct device *device = program->device;
    for (int i = 0; i < tensors->ports->count; i++) {
        void *buffer = tensors_buffer(program, tensors, i);
        const char *data = tensors->items ? tensors->items[i].data : NULL;
        const int64_t each = sample_bytes(tensors, i);
        if (buffer)
            TRY(data ? device->ops->copy(device, STREAM_COMPUTE, buffer, data + first * each,
                                         count * each)
                     : device->ops->zero(device, STREAM_COMPUTE, buffer, count * each));
    }
    return RONDO_OK;
}

rondo_status tensors_copy_out(const struct program *program, const struct tensors *tensors,
                              int64_t first, int64_t count)
{
    struct device *device = program->device;
    for (int i = 0; i < tensors->count; i++) {
        char *data = tensors->items[i].data;
        const int64_t each = sample_bytes(tensors, i);
        if (data)
            TRY(device->ops->copy(device, STREAM_COMPUTE, data + first * each,
                                  tensors_buffer(program, tensors, i), count * each));
    }
    return RONDO_OK;
}
