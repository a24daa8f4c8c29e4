/* Kernels that each make one classic mistake on request, and are otherwise right. */
#ifndef TESTS_GPU_FAULTY_KERNELS_H
#define TESTS_GPU_FAULTY_KERNELS_H

#include "core/cuda/device.h"

#ifdef __cplusplus
extern "C" {
#endif

enum { FAULT_THREADS = 64, FAULT_FLOATS = 4 * FAULT_THREADS };

enum kernel_fault {
    READ_BEFORE_BARRIER,
    WRITE_BEFORE_BARRIER,
    READ_BEFORE_WARP_BARRIER,
    DIVERGENT_BARRIER,
    DIVERGENT_SHUFFLE,
    GLOBAL_OVERRUN,
    STATIC_SHARED_OVERRUN,
    DYNAMIC_SHARED_OVERRUN,
    MISALIGNED_VECTOR,
    MISALIGNED_LDMATRIX,
    MISALIGNED_COPY,
    COPY_NOT_AWAITED,
    COPY_NOT_COMMITTED,
    COPY_AWAITED_BY_OTHERS,
    KERNEL_FAULT_COUNT,
};

/* `data` is FAULT_FLOATS floats. */
rondo_status launch_faulty(struct device *device, enum kernel_fault fault, bool broken,
                           float *data);

/* Sets data[0] to shared memory that nothing wrote. */
rondo_status launch_fresh_shared_read(struct device *device, float *data);

#ifdef __cplusplus
}
#endif
#endif
