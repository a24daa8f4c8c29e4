#include "comm/cuda_nccl.h"
#include "core/cuda/launch.cuh"
#include "util/numeric.h"

constexpr int THREADS = 256, VALUES_PER_THREAD = 4;

template <typename To, typename From>
static __global__ void __launch_bounds__(THREADS)
    convert(To *__restrict__ to, const From *__restrict__ from, int64_t count)
{
    const int64_t first = (int64_t)blockIdx.x * THREADS * VALUES_PER_THREAD + threadIdx.x;
#pragma unroll
    for (int64_t i = 0; i < VALUES_PER_THREAD; i++) {
        const int64_t index = first + i * THREADS;
        if (index < count)
            to[index] = To(from[index]);
    }
}

template <typename To, typename From>
static rondo_status launch_convert(cudaStream_t stream, To *to, const From *from, int64_t count)
{
    const unsigned blocks = (unsigned)ceil_div(count, (int64_t)THREADS * VALUES_PER_THREAD);
    return LAUNCH((convert<To, From>), blocks, THREADS, 0, stream, to, from, count);
}

rondo_status wire_narrow(cudaStream_t stream, uint16_t *to, const float *from, int64_t count)
{
    return launch_convert(stream, (__nv_bfloat16 *)to, from, count);
}

rondo_status wire_widen(cudaStream_t stream, float *to, const uint16_t *from, int64_t count)
{
    return launch_convert(stream, to, (const __nv_bfloat16 *)from, count);
}
