#include "core/cuda/launch.cuh"

static __global__ void probe()
{
}

cudaError_t cuda_code_capability(int *capability)
{
    cudaFuncAttributes attributes = {};
    const cudaError_t error = cudaFuncGetAttributes(&attributes, (const void *)probe);
    *capability = attributes.ptxVersion;
    return error;
}
