/* Launching kernels. The simulator compiles .cu files with the host compiler, so they use LAUNCH in
 * place of <<<...>>>, and dynamic_shared in place of `extern __shared__`. The rest is CUDA. */
#ifndef CORE_CUDA_LAUNCH_CUH
#define CORE_CUDA_LAUNCH_CUH

#include <cuda_bf16.h>
#include <cuda_runtime.h>

#include "core/cuda/device.h"

/* As kernel<<<grid, block, shared_bytes, stream>>>(...), giving a rondo_status. A template with a
 * comma goes in parentheses: TRY(LAUNCH((scale<float, 4>), blocks, 256, 0, stream, x, count)). */
#define LAUNCH(kernel, grid, block, shared_bytes, stream, ...) \
    cuda_launch(#kernel, kernel, grid, block, shared_bytes, stream, __VA_ARGS__)

template <typename... Parameters, typename... Arguments>
static rondo_status cuda_launch(const char *name, void (*kernel)(Parameters...), dim3 grid,
                                dim3 block, size_t shared_bytes, cudaStream_t stream,
                                Arguments... arguments)
{
    if (shared_bytes > 0)
        TRY(cuda_allow_shared_bytes((const void *)kernel, shared_bytes));
    const cudaLaunchConfig_t config = {grid, block, shared_bytes, stream, nullptr, 0};
    return cuda_status(cudaLaunchKernelEx(&config, kernel, arguments...), name);
}

/* Aligned as a tile with the 128-byte swizzle must be. */
extern __shared__ __align__(1024) unsigned char dynamic_shared_bytes[];

/* The block's `shared_bytes` of shared memory. */
template <typename T> static __device__ __forceinline__ T *dynamic_shared()
{
    return reinterpret_cast<T *>(dynamic_shared_bytes);
}

#endif
