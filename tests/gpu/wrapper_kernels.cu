#include "tests/gpu/wrapper_kernels.h"

#include "core/cuda/launch.cuh"
#include "core/cuda/ptx.cuh"

static __global__ void multiply(warp_operands *io)
{
    const unsigned lane = threadIdx.x;
    mma_m16n8k16(io->sums[lane], io->a[lane], io->b[lane][0], io->b[lane][1]);
}

static __global__ void load_matrices(warp_operands *io)
{
    __shared__ uint4 rows[LANES];
    const unsigned lane = threadIdx.x;
    rows[lane] = *(const uint4 *)io->rows[lane];
    __syncthreads();
    const uint4 *row = &rows[io->row_of[lane]];
    ldmatrix_x4(io->x4[lane], row);
    ldmatrix_x4_trans(io->x4_trans[lane], row);
}

static __global__ void copy_rows(warp_operands *io)
{
    __shared__ uint4 rows[2][LANES];
    const unsigned lane = threadIdx.x;
    for (int group = 0; group < 2; group++) {
        rows[group][lane] = make_uint4(~0U, ~0U, ~0U, ~0U);
        cp_async(&rows[group][lane], io->rows[lane], lane % 2 == 0);
        cp_async_commit();
    }
    cp_async_wait<1>();
    *(uint4 *)io->copied[0][lane] = rows[0][lane];
    cp_async_wait<0>();
    *(uint4 *)io->copied[1][lane] = rows[1][lane];
}

static __global__ void shuffle(warp_operands *io)
{
    const unsigned lane = threadIdx.x;
    io->indexed[lane] = __shfl_sync(~0U, lane, SHUFFLE_DISTANCE, SHUFFLE_WIDTH);
    io->flipped[lane] = __shfl_xor_sync(~0U, lane, SHUFFLE_DISTANCE, SHUFFLE_WIDTH);
    io->down[lane] = __shfl_down_sync(~0U, lane, SHUFFLE_DISTANCE, SHUFFLE_WIDTH);
    io->up[lane] = __shfl_up_sync(~0U, lane, SHUFFLE_DISTANCE, SHUFFLE_WIDTH);
}

rondo_status launch_wrappers(struct device *device, warp_operands *operands)
{
    cudaStream_t stream = cuda_compute_stream(device);
    TRY(LAUNCH(multiply, 1, LANES, 0, stream, operands));
    TRY(LAUNCH(load_matrices, 1, LANES, 0, stream, operands));
    TRY(LAUNCH(copy_rows, 1, LANES, 0, stream, operands));
    return LAUNCH(shuffle, 1, LANES, 0, stream, operands);
}
