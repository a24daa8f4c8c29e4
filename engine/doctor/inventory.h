/* What a GPU back end says of its host. It lists a struct inventory_ops under "inventory". */
#ifndef ENGINE_DOCTOR_INVENTORY_H
#define ENGINE_DOCTOR_INVENTORY_H

#include "core/status.h"

enum { VERSION_BYTES = 64 };

struct gpu_inventory {
    int visible; /* GPUs that this process can see */
    char driver[VERSION_BYTES], cuda[VERSION_BYTES], cublas[VERSION_BYTES], nccl[VERSION_BYTES];
};

struct inventory_ops {
    rondo_status (*take)(struct gpu_inventory *inventory);
};

extern const struct inventory_ops inventory_cuda;

#endif
