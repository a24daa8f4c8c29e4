#include "engine/network/tensors.h"

#include "engine/program/borrow.h"

#include <inttypes.h>
#include <stdio.h>

static const char *type_name(rondo_type type)
{
    if (type == RONDO_TYPE_FP32 || type == RONDO_TYPE_FP64)
        return "floats";
    return type == RONDO_TYPE_INT32 ? "labels" : "another type";
}

static bool type_fits(rondo_type given, rondo_type own)
{
    return (given == RONDO_TYPE_FP64 ? RONDO_TYPE_FP32 : given) == own;
}

static bool are_written(const struct tensors *tensors)
{
    return (tensors->ports == &tensors->network->outputs) != tensors->gradients;
}

/* NULL on the CPU. */
static const struct view_kernels *gpu_kernels(struct device *device)
{
    return device_find_kernels(device, "view");
}

static rondo_status check_samples(const char *name, int64_t samples, const struct port *port)
{
    if (samples < 1 || samples > port->shape.batch)
        return REFUSE("%s has %" PRId64 " samples, but the network was made for 1 to %" PRId64,
                      name, samples, port->shape.batch);
    return RONDO_OK;
}

static rondo_status view_of_dense(const char *name, const rondo_tensor *given,
                                  const struct port *port, rondo_view *view)
{
    const rondo_tensor *own = &port->shape;
    if (!type_fits(given->type, own->type) || given->height != own->height ||
        given->width != own->width || given->channels != own->channels)
        return REFUSE("%s is %" PRId64 "x%" PRId64 "x%" PRId64
                      " of %s, but the network's is %" PRId64 "x%" PRId64 "x%" PRId64
                      " of %s (height x width x channels)",
                      name, given->height, given->width, given->channels, type_name(given->type),
                      own->height, own->width, own->channels, type_name(own->type));
    *view = rondo_channels_last(given->data, given->type, given->batch, &port->sample);
    return check_samples(name, given->batch, port);
}

static rondo_status check_view(const char *name, const struct port *port)
{
    const rondo_view *view = &port->given;
    const rondo_view own = rondo_channels_last(NULL, port->shape.type, 1, &port->sample);
    const int64_t *a = &view->sizes[RONDO_AXIS_CHANNELS], *b = &own.sizes[RONDO_AXIS_CHANNELS];
    if (!type_fits(view->type, own.type) || memcmp(a, b, (RONDO_AXES - 1) * sizeof *a) != 0)
        return REFUSE("%s is %" PRId64 "x%" PRId64 "x%" PRId64 "x%" PRId64
                      " of %s, but the network's is %" PRId64 "x%" PRId64 "x%" PRId64 "x%" PRId64
                      " of %s (channels x depth x height x width)",
                      name, a[0], a[1], a[2], a[3], type_name(view->type), b[0], b[1], b[2], b[3],
                      type_name(own.type));
    return check_samples(name, view->sizes[RONDO_AXIS_BATCH], port);
}

static rondo_status find_owner(struct device *device, const char *name, struct port *port)
{
    port->owner = OWNER_HOST;
    if (gpu_kernels(device))
        TRY(gpu_kernels(device)->find_owner(device, port->given.data, &port->owner));
    if (port->owner == OWNER_OTHER_GPU && !view_is_packed(&port->given))
        return REFUSE("%s needs converting, but lies on another GPU than %s; name that GPU in the "
                      "context's `gpu` option",
                      name, device->name);
    return RONDO_OK;
}

static rondo_status check_tensor(const struct tensors *tensors, int index, int64_t *batch)
{
    const rondo_tensor *given = &tensors->items[index];
    struct port *port = &tensors->ports->items[index];
    port->given.data = NULL;
    if (!given->data)
        return RONDO_OK;
    char name[48];
    snprintf(name, sizeof name, "%s %d", tensors->name, index);
    if (tensors->gradients && port->shape.type == RONDO_TYPE_INT32)
        return REFUSE("input %d holds labels, which have no gradient", index);
    rondo_view dense;
    if (given->type != RONDO_TYPE_VIEW)
        TRY(view_of_dense(name, given, port, &dense));
    TRY(view_adopt(given->type == RONDO_TYPE_VIEW ? given->data : &dense, name,
                   are_written(tensors) ? VIEW_UNPACK : VIEW_PACK, &port->given));
    if (!port->given.data)
        return RONDO_OK;
    TRY(check_view(name, port));
    const int64_t samples = port->given.sizes[RONDO_AXIS_BATCH];
    if (*batch != 0 && samples != *batch)
        return REFUSE("%s has %" PRId64 " samples, but the batch has %" PRId64, name, samples,
                      *batch);
    *batch = samples;
    return find_owner(tensors->network->context->device, name, port);
}

rondo_status tensors_check(const struct tensors *tensors, int64_t *batch)
{
    if (!tensors->items || tensors->count != tensors->ports->count)
        return REFUSE(
            "the number of %ss is %d, but the network has %d; a tensor whose data is NULL "
            "leaves one out",
            tensors->name, tensors->items ? tensors->count : 0, tensors->ports->count);
    for (int i = 0; i < tensors->count; i++)
        TRY(check_tensor(tensors, i, batch));
    return RONDO_OK;
}

/* NULL for a tensor that was left out. */
static const struct port *given_port(const struct tensors *tensors, int index)
{
    const struct port *port = &tensors->ports->items[index];
    return tensors->items && port->given.data ? port : NULL;
}

static int buffer_of(const struct program *program, const struct tensors *tensors, int index)
{
    const struct slots *slots = &program->slots[tensors->ports->items[index].value];
    return tensors->gradients ? slots->gradient : slots->value;
}

void *tensors_buffer(const struct program *program, const struct tensors *tensors, int index)
{
    return program_address(program, buffer_of(program, tensors, index));
}

static bool overlaps_any(const struct port *port, const struct tensors *tensors)
{
    for (int i = 0; i < tensors->count; i++) {
        const struct port *other = given_port(tensors, i);
        if (other && other != port && views_overlap(&port->given, &other->given))
            return true;
    }
    return false;
}

/* The caller may change its arrays between calls, and expects those that it gives to stay. */
static bool backward_allows(const struct program *program, const struct tensors *tensors,
                            int buffer)
{
    if (tensors->gradients)
        return are_written(tensors) || !program_backward_writes(program, buffer);
    return (!are_written(tensors) && tensors->network->options.borrow_inputs) ||
           !program_backward_reads(program, buffer);
}

static void lend(struct program *program, const struct tensors *tensors, int index, int64_t first)
{
    const struct port *port = given_port(tensors, index);
    const int buffer = buffer_of(program, tensors, index);
    const bool on_cpu = program->device->kind == RONDO_DEVICE_CPU;
    if (buffer == NO_BUFFER || program->borrowed[buffer] || !view_is_packed(&port->given) ||
        !(on_cpu || port->owner == OWNER_THIS_GPU) || !backward_allows(program, tensors, buffer))
        return;
    void *data = rondo_narrow(port->given, RONDO_AXIS_BATCH, first, 1).data;
    if ((uintptr_t)data % (uintptr_t)program_alignment(program) == 0)
        program->borrowed[buffer] = data;
}

/* Tensors that share memory with a written one are copied, so that u = network(u) works. */
void tensors_lend(struct program *program, const struct tensors *read,
                  const struct tensors *written, int64_t first)
{
    for (int i = 0; i < written->count; i++) {
        const struct port *port = given_port(written, i);
        if (port && !overlaps_any(port, written) && !overlaps_any(port, read))
            lend(program, written, i, first);
    }
    for (int i = 0; i < read->count; i++) {
        const struct port *port = given_port(read, i);
        if (port && !overlaps_any(port, written))
            lend(program, read, i, first);
    }
}

static int64_t packed_bytes(const struct port *port, int64_t samples)
{
    return samples * rondo_sample_size(&port->shape) * (int64_t)sizeof(float);
}

static rondo_status copy_packed(struct device *device, void *packed, void *buffer, int64_t bytes,
                                enum view_direction direction)
{
    return direction == VIEW_PACK
               ? device->ops->copy(device, STREAM_COMPUTE, buffer, packed, bytes)
               : device->ops->copy(device, STREAM_COMPUTE, packed, buffer, bytes);
}

/* Only fp32 crosses the bus. The first wait covers what the caller's stream writes to pinned
 * memory, and the copy that last read `packed`. */
static rondo_status copy_through_host(rondo_network *network, const rondo_view *view, void *buffer,
                                      int64_t bytes, enum view_direction direction)
{
    struct device *device = network->context->device;
    TRY(device->ops->synchronize(device, STREAM_COMPUTE));
    TRY(buffer_reserve(&network->packed, bytes));
    if (direction == VIEW_PACK)
        view_copy(view, network->packed.data, VIEW_PACK, device->threads);
    TRY(copy_packed(device, network->packed.data, buffer, bytes, direction));
    if (direction == VIEW_PACK)
        return RONDO_OK;
    TRY(device->ops->synchronize(device, STREAM_COMPUTE));
    view_copy(view, network->packed.data, VIEW_UNPACK, device->threads);
    return RONDO_OK;
}

static rondo_status copy(const struct tensors *tensors, const struct port *port, void *buffer,
                         int64_t first, int64_t count)
{
    struct device *device = tensors->network->context->device;
    const enum view_direction direction = are_written(tensors) ? VIEW_UNPACK : VIEW_PACK;
    const rondo_view view = rondo_narrow(port->given, RONDO_AXIS_BATCH, first, count);
    const int64_t bytes = packed_bytes(port, count);
    if (view.data == buffer)
        return RONDO_OK;
    if (view_is_packed(&view))
        return copy_packed(device, view.data, buffer, bytes, direction);
    if (port->owner == OWNER_THIS_GPU)
        return gpu_kernels(device)->copy(device, &view, buffer, direction);
    if (device->kind != RONDO_DEVICE_CPU)
        return copy_through_host(tensors->network, &view, buffer, bytes, direction);
    view_copy(&view, buffer, direction, device->threads);
    return RONDO_OK;
}

rondo_status tensors_copy_in(const struct program *program, const struct tensors *tensors,
                             int64_t first, int64_t count)
{
    struct device *device = program->device;
    for (int i = 0; i < tensors->ports->count; i++) {
        void *buffer = tensors_buffer(program, tensors, i);
        const struct port *port = &tensors->ports->items[i];
        if (buffer)
            TRY(given_port(tensors, i)
                    ? copy(tensors, port, buffer, first, count)
                    : device->ops->zero(device, STREAM_COMPUTE, buffer, packed_bytes(port, count)));
    }
    return RONDO_OK;
}

rondo_status tensors_copy_out(const struct program *program, const struct tensors *tensors,
                              int64_t first, int64_t count)
{
    for (int i = 0; i < tensors->count; i++) {
        const struct port *port = given_port(tensors, i);
        if (port)
            TRY(copy(tensors, port, tensors_buffer(program, tensors, i), first, count));
    }
    return RONDO_OK;
}
