/* The versions of the loaded libraries, which need not be those that rondo was built with. */
#include "comm/cuda_nccl.h"
#include "diagnostics/doctor/inventory.h"
#include "layers/conv/cuda/cudnn/library.h"

#include <stdio.h>

static void describe_driver(int supported, char text[VERSION_BYTES])
{
    const struct driver_release release = cuda_driver_release();
    snprintf(text, VERSION_BYTES, "%s%sfor CUDA %d.%d", release.text, *release.text ? " " : "",
             supported / 1000, supported % 1000 / 10);
}

static rondo_status take(const struct device *device, struct gpu_inventory *inventory)
{
    int driver = 0, runtime = 0, major = 0, minor = 0, patch = 0;
    TRY(CUDA_CALL(cudaGetDeviceCount(&inventory->visible)));
    TRY(CUDA_CALL(cudaDriverGetVersion(&driver)));
    TRY(CUDA_CALL(cudaRuntimeGetVersion(&runtime)));
    TRY(CUBLAS_CALL(cublasGetProperty(MAJOR_VERSION, &major)));
    TRY(CUBLAS_CALL(cublasGetProperty(MINOR_VERSION, &minor)));
    TRY(CUBLAS_CALL(cublasGetProperty(PATCH_LEVEL, &patch)));
    describe_driver(driver, inventory->driver);
    snprintf(inventory->cuda, VERSION_BYTES, "%d.%d", runtime / 1000, runtime % 1000 / 10);
    snprintf(inventory->cublas, VERSION_BYTES, "%d.%d.%d", major, minor, patch);
    const int nccl = nccl_version();
    snprintf(inventory->nccl, VERSION_BYTES, "%d.%d.%d", nccl / 10000, nccl / 100 % 100,
             nccl % 100);
    const int cudnn = device->without_cudnn ? 0 : (int)cudnn_version();
    if (cudnn > 0)
        snprintf(inventory->cudnn, VERSION_BYTES, "%d.%d.%d", cudnn / 10000, cudnn / 100 % 100,
                 cudnn % 100);
    return RONDO_OK;
}

const struct inventory_ops inventory_cuda = {take};
