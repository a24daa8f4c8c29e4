#include "tests/gpu/hopper_kernels.h"

#include "core/cuda/ptx_sm90.cuh"

constexpr int VALUES_BYTES = sizeof(hopper_operands::shared), SHARED_BYTES = VALUES_BYTES + 128;

static __device__ uint32_t shared_start()
{
    return shared_address(dynamic_shared<char>());
}

/* Gives an mbarrier for one arrival. */
static __device__ uint32_t copy_in(const hopper_operands *io)
{
    if (threadIdx.x == 0)
        mbarrier_init(shared_start() + VALUES_BYTES, 1);
    __syncthreads();
    for (unsigned i = threadIdx.x; i < VALUES_BYTES / sizeof(uint4); i += blockDim.x)
        dynamic_shared<uint4>()[i] = ((const uint4 *)io->shared)[i];
    fence_proxy_async();
    __syncthreads();
    return shared_start() + VALUES_BYTES;
}

static __device__ void copy_out(hopper_operands *io)
{
    __syncthreads();
    for (unsigned i = threadIdx.x; i < VALUES_BYTES / sizeof(uint4); i += blockDim.x)
        ((uint4 *)io->shared)[i] = dynamic_shared<uint4>()[i];
}

static __global__ void move_box(const __grid_constant__ tma_probe box, hopper_operands *io)
{
    const uint32_t barrier = copy_in(io), start = shared_start();
    if (elect_one()) {
        tma_prefetch_map(&box.map);
        mbarrier_arrive_expect(barrier, box.stores ? 0 : box.bytes);
        if (box.stores && box.im2col)
            tma_store_im2col(&box.map, start, box.c, box.w, box.h, box.n);
        else if (box.stores)
            tma_store(&box.map, start, box.c, box.w, box.h, box.n);
        else if (box.im2col)
            tma_load_im2col(start, &box.map, barrier, box.c, box.w, box.h, box.n, (uint16_t)box.dw,
                            (uint16_t)box.dh);
        else
            tma_load(start, &box.map, barrier, box.c, box.w, box.h, box.n);
        tma_commit();
        tma_wait_read<0>();
    }
    mbarrier_wait(barrier, 0);
    copy_out(io);
}

rondo_status launch_tma(struct device *device, const tma_probe *probe, hopper_operands *operands)
{
    return LAUNCH(move_box, 1, 32, SHARED_BYTES, cuda_compute_stream(device), *probe, operands);
}

template <int N, int A_FORM, enum major B>
static __global__ void __launch_bounds__(GROUP)
    multiply(uint64_t a, uint64_t b, hopper_operands *io)
{
    copy_in(io);
    float sums[N / 2];
    const uint32_t *mine = io->a[threadIdx.x], registers[4] = {mine[0], mine[1], mine[2], mine[3]};
#pragma unroll
    for (int i = 0; i < N / 2; i++)
        sums[i] = io->sums[threadIdx.x][i];
    pin_registers(sums);
    wgmma_fence();
    if constexpr (A_FORM == wgmma_probe::A_IN_REGISTERS)
        wgmma<B>(sums, registers, b + shared_start() / 16, true);
    else
        wgmma<A_FORM == wgmma_probe::A_K_MAJOR ? K_MAJOR : MN_MAJOR, B>(
            sums, a + shared_start() / 16, b + shared_start() / 16, true);
    wgmma_commit();
    wgmma_wait<0>();
    pin_registers(sums);
#pragma unroll
    for (int i = 0; i < N / 2; i++)
        io->sums[threadIdx.x][i] = sums[i];
}

template <int N, enum major B> static auto kernel_for(wgmma_probe probe)
{
    return probe.a_form == wgmma_probe::A_K_MAJOR    ? multiply<N, wgmma_probe::A_K_MAJOR, B>
           : probe.a_form == wgmma_probe::A_MN_MAJOR ? multiply<N, wgmma_probe::A_MN_MAJOR, B>
                                                     : multiply<N, wgmma_probe::A_IN_REGISTERS, B>;
}

template <enum major B> static auto kernel_for(wgmma_probe probe)
{
    return probe.n == 64    ? kernel_for<64, B>(probe)
           : probe.n == 128 ? kernel_for<128, B>(probe)
           : probe.n == 192 ? kernel_for<192, B>(probe)
                            : kernel_for<256, B>(probe);
}

rondo_status launch_wgmma(struct device *device, wgmma_probe probe, hopper_operands *operands)
{
    const auto wgmma_kernel =
        probe.b_major == K_MAJOR ? kernel_for<K_MAJOR>(probe) : kernel_for<MN_MAJOR>(probe);
    return LAUNCH(wgmma_kernel, 1, GROUP, SHARED_BYTES, cuda_compute_stream(device), probe.a,
                  probe.b, operands);
}

static __global__ void store_matrices(hopper_operands *io)
{
    copy_in(io);
    stmatrix_x4(shared_start() + 16 * (31 - threadIdx.x), io->a[threadIdx.x]);
    copy_out(io);
}

rondo_status launch_stmatrix(struct device *device, hopper_operands *operands)
{
    return LAUNCH(store_matrices, 1, 32, SHARED_BYTES, cuda_compute_stream(device), operands);
}

static __global__ void __launch_bounds__(3 * GROUP, 1) hand_over(int count, hopper_operands *io)
{
    const uint32_t full = shared_start(), empty = full + 8;
    int *word = shared_at<int>(full + 128);
    if (threadIdx.x == 0) {
        mbarrier_init(full, 1);
        mbarrier_init(empty, 1);
    }
    __syncthreads();
    if (__shfl_sync(~0U, threadIdx.x / GROUP, 0) == 0) {
        setmaxnreg_dec<40>();
        for (int i = 0; threadIdx.x < 32 && i < count; i++) {
            mbarrier_wait(empty, ~i & 1);
            if (threadIdx.x == 0)
                *word = i + 1;
            __syncwarp();
            if (threadIdx.x == 0)
                mbarrier_arrive(full);
        }
        return;
    }
    setmaxnreg_inc<232>();
    int in_order = 0;
    for (int i = 0; i < count; i++) {
        mbarrier_wait(full, i & 1);
        in_order += threadIdx.x >= GROUP + 32 || *word == i + 1;
        named_barrier(1, 2 * GROUP);
        if (threadIdx.x == 2 * GROUP)
            mbarrier_arrive(empty);
    }
    io->shared[threadIdx.x - GROUP] = (uint16_t)in_order;
}

rondo_status launch_handover(struct device *device, int count, hopper_operands *operands)
{
    return LAUNCH(hand_over, 1, 3 * GROUP, 256, cuda_compute_stream(device), count, operands);
}
