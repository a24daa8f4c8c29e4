/* Qualifying the Hopper kernels. A kernel that traps spoils its process's CUDA context, and one
 * that hangs never gives it back, so they first run in another process: once for each GPU model,
 * driver and build, whose verdict is kept beside the autotune cache. */
#ifndef LAYERS_CONV_CUDA_HOPPER_QUALIFY_H
#define LAYERS_CONV_CUDA_HOPPER_QUALIFY_H

#include "core/cuda/device.h"

/* Gives struct device's `disqualified`, for the GPU that cuda_device_create would open. Call
 * it first: in exclusive-process mode, a GPU admits one context. Every wait in it is bounded. A
 * warning that it logs is also left in `warning`. */
uint32_t hopper_qualify(int local_rank, rondo_precision precision, char warning[MESSAGE_BYTES]);

/* What that process, rondo-cuda-qualify, calls for each algorithm. It fails with
 * RONDO_ERROR_DEVICE only if the kernels are at fault. */
RONDO_API rondo_status rondo_cuda_self_test(int ordinal, const char *algorithm);

#endif
