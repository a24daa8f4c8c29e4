/* The simulated host's GPUs, and launching kernels on them. */
#include "tests/sim/block.h"
#include "tests/sim/queue.h"
#include "tests/sim/sim.h"

#include <stdio.h>
#include <string.h>

enum { DEFAULT_SHARED_BYTES = 48 << 10, MAX_KERNELS = 1024 };

static int current_gpu, capability = 90;

/* Kernels whose limit on dynamic shared memory was set. */
static struct shared_limit {
    const void *kernel;
    int bytes;
} shared_limits[MAX_KERNELS];

int sim_capability(void)
{
    return capability;
}

int sim_max_shared_bytes(void)
{
    if (capability >= 90)
        return MAX_SHARED_BYTES;
    return (capability == 80 ? 163 : capability > 80 ? 99 : capability == 75 ? 64 : 96) << 10;
}

static int identity_of(int gpu)
{
    return (int)sim_setting("FIRST_GPU", 0) + gpu;
}

int sim_gpu_identity(void)
{
    return identity_of(current_gpu);
}

cudaError_t cudaDriverGetVersion(int *driverVersion)
{
    *driverVersion = (int)sim_setting("DRIVER", CUDART_VERSION);
    return cudaSuccess;
}

cudaError_t cudaRuntimeGetVersion(int *runtimeVersion)
{
    *runtimeVersion = CUDART_VERSION;
    return cudaSuccess;
}

/* Like the real one, it leaves the count unwritten when there is no driver. */
cudaError_t cudaGetDeviceCount(int *count)
{
    if (sim_setting("DRIVER", CUDART_VERSION) / 1000 < CUDART_VERSION / 1000)
        return cudaErrorInsufficientDriver;
    capability = (int)sim_setting("CAPABILITY", 90);
    *count = (int)sim_setting("GPUS", 8);
    return *count > 0 ? cudaSuccess : cudaErrorNoDevice;
}

static cudaError_t check_ordinal(int gpu)
{
    int count = 0;
    CUDA_TRY(cudaGetDeviceCount(&count));
    return gpu >= 0 && gpu < count ? cudaSuccess : cudaErrorInvalidDevice;
}

cudaError_t cudaGetDevice(int *device)
{
    *device = current_gpu;
    return cudaSuccess;
}

cudaError_t cudaSetDevice(int device)
{
    CUDA_TRY(check_ordinal(device));
    current_gpu = device;
    return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *prop, int device)
{
    CUDA_TRY(check_ordinal(device));
    *prop = (struct cudaDeviceProp){
        .major = capability / 10,
        .minor = capability % 10,
        .multiProcessorCount = (int)sim_setting("MULTIPROCESSORS", 4),
        .l2CacheSize = 4096, /* the autotuner writes over it before each timing */
        .sharedMemPerBlockOptin = (size_t)sim_max_shared_bytes(),
    };
    snprintf(prop->name, sizeof prop->name, "Simulated sm_%d%s", capability,
             sim_setting("MIG", 0) ? " MIG 1g.10gb" : "");
    snprintf(prop->uuid.bytes, sizeof prop->uuid.bytes, "GPU%d", identity_of(device));
    return cudaSuccess;
}

cudaError_t cudaGetLastError(void)
{
    return cudaSuccess;
}

const char *cudaGetErrorName(cudaError_t error)
{
    static char name[32];
    snprintf(name, sizeof name, "cudaError %d", (int)error);
    return name;
}

const char *cudaGetErrorString(cudaError_t error)
{
    switch (error) {
    case cudaErrorInvalidValue:
        return "invalid argument";
    case cudaErrorInvalidConfiguration:
        return "invalid configuration argument";
    case cudaErrorStreamCaptureUnsupported:
    case cudaErrorStreamCaptureIsolation:
        return "operation not permitted when stream is capturing";
    case cudaErrorStreamCaptureInvalidated:
        return "operation failed due to a previous error during capture";
    default:
        return "the simulator refused the call";
    }
}

static int *shared_limit_of(const void *kernel)
{
    for (struct shared_limit *limit = shared_limits; limit < shared_limits + MAX_KERNELS; limit++) {
        if (!limit->kernel)
            *limit = (struct shared_limit){kernel, DEFAULT_SHARED_BYTES};
        if (limit->kernel == kernel)
            return &limit->bytes;
    }
    sim_fault("there are more than %d kernels", MAX_KERNELS);
}

cudaError_t cudaFuncGetAttributes(struct cudaFuncAttributes *attr, const void *func)
{
    const int built_for = (int)sim_setting("BUILT_FOR", capability);
    if (built_for > capability)
        return cudaErrorNoKernelImageForDevice;
    *attr = (struct cudaFuncAttributes){.maxDynamicSharedSizeBytes = *shared_limit_of(func),
                                        .numRegs = SIM_KERNEL_REGISTERS,
                                        .ptxVersion = built_for,
                                        .binaryVersion = capability};
    return cudaSuccess;
}

cudaError_t cudaFuncSetAttribute(const void *func, enum cudaFuncAttribute attr, int value)
{
    if (attr != cudaFuncAttributeMaxDynamicSharedMemorySize || value > sim_max_shared_bytes())
        return cudaErrorInvalidValue;
    *shared_limit_of(func) = value;
    return cudaSuccess;
}

static bool extent_fits(dim3 extent, unsigned x, unsigned y, unsigned z)
{
    return extent.x - 1 < x && extent.y - 1 < y && extent.z - 1 < z;
}

static bool run_kernel(void *arguments)
{
    launch_run(arguments);
    return true;
}

cudaError_t sim_launch(const char *name, const cudaLaunchConfig_t *config, const void *kernel,
                       void (*enter)(const void *closure), const void *closure, size_t bytes)
{
    const dim3 grid = config->gridDim, block = config->blockDim;
    if (!extent_fits(grid, INT32_MAX, UINT16_MAX, UINT16_MAX) ||
        !extent_fits(block, MAX_BLOCK_THREADS, MAX_BLOCK_THREADS, 64) ||
        block.x * block.y * block.z > MAX_BLOCK_THREADS)
        return cudaErrorInvalidConfiguration;
    if (config->dynamicSmemBytes > (size_t)*shared_limit_of(kernel) || bytes > MAX_ARGUMENT_BYTES)
        return cudaErrorInvalidValue;

    struct work *work = work_new(name, run_kernel, sizeof(struct launch) + bytes);
    struct launch *launch = (struct launch *)work->arguments;
    *launch = (struct launch){.grid = {grid.x, grid.y, grid.z},
                              .block = {block.x, block.y, block.z},
                              .shared_bytes = config->dynamicSmemBytes,
                              .enter = enter,
                              .closure_bytes = bytes};
    memcpy(launch->closure, closure, bytes);
    queue_submit(config->stream, work);
    return cudaSuccess;
}
