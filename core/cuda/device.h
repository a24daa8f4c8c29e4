/* A GPU as the CUDA back end's own code sees it, and the checks around CUDA's calls. */
#ifndef CORE_CUDA_DEVICE_H
#define CORE_CUDA_DEVICE_H

#include <cublas_v2.h>
#include <cuda_runtime_api.h>

#ifdef __cplusplus
extern "C" {
#endif

#include "core/device.h"

struct cuda_device {
    struct device base;
    cudaStream_t streams[STREAM_COUNT];
    /* Bound to the compute stream. Partial sums stay in fp32. */
    cublasHandle_t cublas;
    void *cublas_workspace;
    struct cudnn_cache *cudnn; /* NULL until a convolution looks for cuDNN */
    void (*close_cudnn)(struct cudnn_cache *);
    int capability;       /* 10 x major + minor, of the code that runs here: 80 on an A100 */
    int multiprocessors;  /* SMs */
    int max_shared_bytes; /* the most shared memory that one block can ask for */
    int l2_bytes;
    char model[96];                    /* such as "NVIDIA H100 80GB HBM3" */
    struct communicator *communicator; /* NCCL's, once comm/ has made one */
    void (*close_communicator)(struct cuda_device *gpu);
};

/* Also makes this GPU the calling thread's current one. CUDA keeps that for each thread, and a call
 * may come from any thread, or after the host program has chosen another GPU. A failure here shows
 * in the call that follows. */
static inline struct cuda_device *cuda_device_of(struct device *device)
{
    struct cuda_device *gpu = (struct cuda_device *)device;
    int current = -1;
    if (cudaGetDevice(&current) != cudaSuccess || current != gpu->base.ordinal)
        cudaSetDevice(gpu->base.ordinal);
    return gpu;
}

static inline cudaStream_t cuda_compute_stream(struct device *device)
{
    return cuda_device_of(device)->streams[STREAM_COMPUTE];
}

/* The same stream, for a kernel whose operands add so much to the device's bytes_moved. */
static inline cudaStream_t cuda_stream_moving(struct device *device, int64_t bytes)
{
    device->bytes_moved += bytes;
    return cuda_compute_stream(device);
}

/* For cuBLAS's products of activations. fp32 is IEEE unless TF32 was asked for. */
static inline cublasComputeType_t cuda_compute_type(const struct device *device)
{
    return device->tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
}

/* Each gives RONDO_OK, or a failure whose message names the call: TRY(CUDA_CALL(cudaMalloc(...))).
 * A lack of memory is RONDO_ERROR_MEMORY, and anything else is RONDO_ERROR_DEVICE. */
#define CUDA_CALL(call) cuda_status((call), #call)
#define CUBLAS_CALL(call) cublas_status((call), #call)
rondo_status cuda_status(cudaError_t error, const char *call);
rondo_status cublas_status(cublasStatus_t error, const char *call);

/* Raises a kernel's limit on dynamic shared memory, if it is below `bytes`. */
rondo_status cuda_allow_shared_bytes(const void *kernel, size_t bytes);

/* The kernel module's release, such as "570.86.15", or "" where the host does not show it. The
 * runtime knows only the newest CUDA that the driver supports. */
struct driver_release {
    char text[24];
};
struct driver_release cuda_driver_release(void);

/* The capability that the current GPU's share of this library's code was compiled for. */
cudaError_t cuda_code_capability(int *capability);

extern const struct device_ops cuda_device_ops;

/* As struct device_module's open, for a back end with these kernels. */
rondo_status cuda_device_create(int local_rank, rondo_precision precision,
                                const struct kernel_entry *kernels, struct device **device);

#ifdef __cplusplus
}
#endif
#endif
