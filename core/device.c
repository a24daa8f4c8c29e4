#include "core/device.h"

const void *device_find_kernels(const struct device *device, const char *name)
{
    for (const struct kernel_entry *entry = device->kernels; entry->name; entry++) {
        if (strcmp(entry->name, name) == 0)
            return entry->kernels;
    }
    return NULL;
}

rondo_status device_allocate_zeroed(struct device *device, void **pointer, int64_t bytes)
{
    TRY(device->ops->allocate(device, MEMORY_DEVICE, bytes, pointer));
    return device->ops->zero(device, STREAM_COMPUTE, *pointer, bytes);
}

rondo_status device_copy_now(struct device *device, void *to, const void *from, int64_t bytes)
{
    TRY(device->ops->copy(device, STREAM_COMPUTE, to, from, bytes));
    return device->ops->synchronize(device, STREAM_COMPUTE);
}

void device_drain(struct device *device)
{
    struct kept_error earlier;
    error_keep(&earlier, RONDO_ERROR_DEVICE);
    for (enum stream stream = 0; stream < STREAM_COUNT; stream++)
        device->ops->synchronize(device, stream);
    error_restore(&earlier);
}
