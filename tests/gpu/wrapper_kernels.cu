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
    ldmatrix_x2(io->x2[lane], row);
    ldmatrix_x2_trans(io->x2_trans[lane], row);
}

static __global__ void copy_rows(warp_operands *io)
{
    __shared__ uint4 rows[3][LANES];
    const unsigned lane = threadIdx.x;
    for (int size = 0; size < 3; size++)
        rows[size][lane] = make_uint4(~0U, ~0U, ~0U, ~0U);
    __syncthreads();
    cp_async<4>(&rows[0][lane], io->rows[lane], lane % 2 == 0);
    cp_async<8>(&rows[1][lane], io->rows[lane], lane % 2 == 0);
    cp_async_commit();
    cp_async<16>(&rows[2][lane], io->rows[lane], lane % 2 == 0);
    cp_async_commit();
    cp_async_wait<1>();
    *(uint4 *)io->copied[0][lane] = rows[0][lane];
    *(uint4 *)io->copied[1][lane] = rows[1][lane];
    cp_async_wait<0>();
    *(uint4 *)io->copied[2][lane] = rows[2][lane];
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
