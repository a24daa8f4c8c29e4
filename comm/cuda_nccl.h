/* The all-reduce of gradients through NCCL, for ranks that each have a whole GPU. */
#ifndef COMM_CUDA_NCCL_H
#define COMM_CUDA_NCCL_H

#include "core/cuda/device.h"

#ifdef __cplusplus
extern "C" {
#endif

#include "comm/collective.h"

extern const struct collective_ops nccl_collective;

/* Of the loaded library: 10000 x major + 100 x minor + patch. */
int nccl_version(void);

/* Conversions for bf16 on the wire, between arrays in device memory. */
rondo_status wire_narrow(cudaStream_t stream, uint16_t *to, const float *from, int64_t count);
rondo_status wire_widen(cudaStream_t stream, float *to, const uint16_t *from, int64_t count);

#ifdef __cplusplus
}
#endif
#endif
