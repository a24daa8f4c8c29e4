#include "tests/gpu/faulty_kernels.h"

#include "core/cuda/launch.cuh"
#include "core/cuda/ptx.cuh"

/* Passes values through shared memory twice: between warps, then between lanes. */
static __global__ void exchange(kernel_fault fault, float *data)
{
    __shared__ float values[FAULT_THREADS];
    const unsigned me = threadIdx.x;
    values[me + (fault == STATIC_SHARED_OVERRUN)] = data[me];
    if (fault != READ_BEFORE_BARRIER)
        __syncthreads();
    const float other = values[me ^ warpSize];
    if (fault == DIVERGENT_BARRIER && me == 0)
        __syncthreads();
    else if (fault != WRITE_BEFORE_BARRIER)
        __syncthreads();
    values[me] = other;
    if (fault != READ_BEFORE_WARP_BARRIER)
        __syncwarp();
    float value = values[me ^ 1];
    if (fault != DIVERGENT_SHUFFLE || me > 0)
        value = __shfl_xor_sync(~0U, value, 2);
    __syncthreads();
    data[me] = value;
}

static __global__ void stage(kernel_fault fault, float *data)
{
    float4 *tile = dynamic_shared<float4>();
    const unsigned me = threadIdx.x, next = (me + 1) % FAULT_THREADS;
    cp_async(&tile[me], &data[4 * me + (fault == MISALIGNED_COPY)], true);
    if (fault != COPY_NOT_COMMITTED)
        cp_async_commit();
    if (fault == COPY_NOT_AWAITED)
        cp_async_wait<1>();
    else
        cp_async_wait<0>();
    if (fault != COPY_AWAITED_BY_OTHERS)
        __syncthreads();
    uint32_t matrices[4];
    ldmatrix_x4(matrices, &tile[next].x + (fault == MISALIGNED_LDMATRIX));

    const float4 value = tile[fault == DYNAMIC_SHARED_OVERRUN ? me + 1 : next];
    float *to = &data[4 * (me + (fault == GLOBAL_OVERRUN))];
    *(float4 *)(to + (fault == MISALIGNED_VECTOR && me == 0)) = value;
}

rondo_status launch_faulty(struct device *device, kernel_fault fault, bool broken, float *data)
{
    cudaStream_t stream = cuda_compute_stream(device);
    const kernel_fault made = broken ? fault : KERNEL_FAULT_COUNT;
    TRY(LAUNCH(exchange, 1, FAULT_THREADS, 0, stream, made, data));
    return LAUNCH(stage, 1, FAULT_THREADS, FAULT_FLOATS * sizeof(float), stream, made, data);
}

static __global__ void read_fresh_shared(float *data)
{
    data[0] = dynamic_shared<float>()[0];
}

rondo_status launch_fresh_shared_read(struct device *device, float *data)
{
    return LAUNCH(read_fresh_shared, 1, 1, sizeof(float), cuda_compute_stream(device), data);
}
