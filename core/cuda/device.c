/* Finding and opening a GPU, or saying why there is none to use. */
#include "core/cuda/device.h"
#include "util/memory.h"

#include <stdio.h>
#include <stdlib.h>

enum { BF16_CAPABILITY = 80 }; /* TF32 came with it */

struct driver_release cuda_driver_release(void)
{
    struct driver_release release = {""};
    FILE *file = fopen("/sys/module/nvidia/version", "re");
    if (file && fgets(release.text, sizeof release.text, file))
        release.text[strcspn(release.text, "\n")] = '\0';
    if (file)
        fclose(file);
    return release;
}

static rondo_status explain_driver(void)
{
    int version = 0; /* stays 0 without a driver */
    cudaDriverGetVersion(&version);
    if (version == 0)
        return FAIL(RONDO_ERROR_UNAVAILABLE,
                    "this host has no NVIDIA driver; run on a GPU node or, in a container, pass "
                    "the GPUs through");
    return FAIL(
        RONDO_ERROR_UNAVAILABLE,
        "the NVIDIA driver supports CUDA %d.%d, but rondo was built with CUDA %d.%d; update "
        "the driver, or build with an older toolkit",
        version / 1000, version % 1000 / 10, CUDART_VERSION / 1000, CUDART_VERSION % 1000 / 10);
}

static rondo_status count_gpus(int *count)
{
    const cudaError_t error = cudaGetDeviceCount(count);
    if (error == cudaSuccess && *count > 0)
        return RONDO_OK;
    if (error == cudaErrorInsufficientDriver)
        return explain_driver();
    if (error != cudaSuccess && error != cudaErrorNoDevice)
        return FAIL(RONDO_ERROR_UNAVAILABLE,
                    "CUDA cannot start: %s; check that nvidia-smi works on this host",
                    cudaGetErrorString(error));
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    if (visible)
        return FAIL(RONDO_ERROR_UNAVAILABLE, "CUDA_VISIBLE_DEVICES is \"%s\", which shows no GPU",
                    visible);
    return FAIL(RONDO_ERROR_UNAVAILABLE,
                "CUDA sees no GPU on this host; under Slurm, ask for some with --gpus-per-node");
}

static rondo_status find_code(struct cuda_device *gpu, int chip)
{
    const cudaError_t error = cuda_code_capability(&gpu->capability);
    if (error == cudaErrorNoKernelImageForDevice || error == cudaErrorInvalidDeviceFunction ||
        error == cudaErrorUnsupportedPtxVersion)
        return FAIL(RONDO_ERROR_UNAVAILABLE,
                    "rondo was built without code for %s; build with -DRONDO_CUDA_ARCHITECTURES=%d",
                    gpu->base.name, chip);
    return cuda_status(error, "cudaFuncGetAttributes");
}

static rondo_status describe(struct cuda_device *gpu)
{
    struct cudaDeviceProp properties;
    TRY(CUDA_CALL(cudaGetDeviceProperties(&properties, gpu->base.ordinal)));
    snprintf(gpu->model, sizeof gpu->model, "%.79s", properties.name);
    snprintf(gpu->base.name, sizeof gpu->base.name, "cuda:%d %.79s", gpu->base.ordinal,
             properties.name);
    memcpy(gpu->base.uuid, properties.uuid.bytes, sizeof gpu->base.uuid);
    /* The runtime has no attribute for this. A slice is named like "NVIDIA A100 MIG 1g.5gb". */
    gpu->base.partitioned = strstr(properties.name, " MIG ") != NULL;
    gpu->multiprocessors = properties.multiProcessorCount;
    gpu->l2_bytes = properties.l2CacheSize;
    gpu->max_shared_bytes = (int)properties.sharedMemPerBlockOptin;

    const rondo_status status = CUDA_CALL(cudaSetDevice(gpu->base.ordinal));
    if (status != RONDO_OK)
        return rondo_fail(status, "cannot use %s: %s; nvidia-smi shows whether it is taken",
                          gpu->base.name, rondo_error_message());
    return find_code(gpu, 10 * properties.major + properties.minor);
}

static rondo_status choose_precision(struct cuda_device *gpu, rondo_precision precision)
{
    const bool has_bf16 = gpu->capability >= BF16_CAPABILITY;
    gpu->base.tf32 = precision == RONDO_PRECISION_TF32;
    if ((precision == RONDO_PRECISION_BF16 || gpu->base.tf32) && !has_bf16)
        return REFUSE("%s needs sm_%d or later, but %s runs sm_%d code; use --precision fp32",
                      gpu->base.tf32 ? "tf32" : "bf16", BF16_CAPABILITY, gpu->base.name,
                      gpu->capability);
    const bool wants_bf16 = precision == RONDO_PRECISION_AUTO || precision == RONDO_PRECISION_BF16;
    gpu->base.activations = has_bf16 && wants_bf16 ? DTYPE_BF16 : DTYPE_F32;
    return RONDO_OK;
}

static rondo_status create_streams(struct cuda_device *gpu)
{
    int least = 0, greatest = 0;
    TRY(CUDA_CALL(cudaDeviceGetStreamPriorityRange(&least, &greatest)));
    /* Every rank waits for the last to join an all-reduce, so all-reduces go ahead of backward's
     * queued blocks. */
    for (int stream = 0; stream < STREAM_COUNT; stream++)
        TRY(CUDA_CALL(cudaStreamCreateWithPriority(&gpu->streams[stream], cudaStreamNonBlocking,
                                                   stream == STREAM_COMM ? greatest : least)));
    gpu->base.compute_stream = gpu->streams[STREAM_COMPUTE];
    return RONDO_OK;
}

static rondo_status create_cublas(struct cuda_device *gpu)
{
    /* The size advised for Hopper. With no workspace of ours, cuBLAS allocates inside graphs. */
    const int64_t bytes = 32 << 20;
    TRY(gpu->base.ops->allocate(&gpu->base, MEMORY_DEVICE, bytes, &gpu->cublas_workspace));
    TRY(CUBLAS_CALL(cublasCreate(&gpu->cublas)));
    /* In this order: setting the stream discards the workspace. */
    TRY(CUBLAS_CALL(cublasSetStream(gpu->cublas, gpu->streams[STREAM_COMPUTE])));
    TRY(CUBLAS_CALL(cublasSetWorkspace(gpu->cublas, gpu->cublas_workspace, (size_t)bytes)));
    return CUBLAS_CALL(cublasSetMathMode(
        gpu->cublas, CUBLAS_DEFAULT_MATH | CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION));
}

static rondo_status set_up(struct cuda_device *gpu, rondo_precision precision)
{
    TRY(describe(gpu));
    TRY(choose_precision(gpu, precision));
    TRY(create_streams(gpu));
    return create_cublas(gpu);
}

rondo_status cuda_device_create(int local_rank, rondo_precision precision,
                                const struct kernel_entry *kernels, struct device **device)
{
    int count = 0;
    TRY(count_gpus(&count));
    struct cuda_device *gpu = NULL;
    TRY(ALLOCATE(&gpu, 1));
    gpu->base.ops = &cuda_device_ops;
    gpu->base.kernels = kernels;
    gpu->base.kind = RONDO_DEVICE_CUDA;
    gpu->base.ordinal = local_rank % count;
    const rondo_status status = set_up(gpu, precision);
    if (status == RONDO_OK)
        *device = &gpu->base;
    else
        gpu->base.ops->close(&gpu->base);
    return status;
}
