/* What a GPU back end says of its host. It lists a struct inventory_ops under "inventory". */
#ifndef DIAGNOSTICS_DOCTOR_INVENTORY_H
#define DIAGNOSTICS_DOCTOR_INVENTORY_H

#include "core/device.h"

enum { VERSION_BYTES = 64 };

struct gpu_inventory {
    int visible; /* GPUs that this process can see */
    char driver[VERSION_BYTES], cuda[VERSION_BYTES], cublas[VERSION_BYTES], nccl[VERSION_BYTES];
    char cudnn[VERSION_BYTES]; /* "" if it is missing or left out */
};

struct inventory_ops {
    rondo_status (*take)(const struct device *device, struct gpu_inventory *inventory);
};

extern const struct inventory_ops inventory_cuda;

#endif
