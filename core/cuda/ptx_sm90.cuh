/* Hopper's instructions, for files that are built for sm_90a alone. As with ptx.cuh, the simulator
 * has an emulation of each wrapper, and benchmarks/gpu-check holds both to one specification.
 *
 * Shared memory is named by its 32-bit address. Below, g = lane / 4 and t = lane % 4. */
#ifndef CORE_CUDA_PTX_SM90_CUH
#define CORE_CUDA_PTX_SM90_CUH

#include "core/cuda/launch.cuh"
#include "core/cuda/ptx.cuh"
#include "core/cuda/wgmma.h"

#include <cuda.h>

#define WRAPPER static __device__ __forceinline__
#define PTX(...) asm volatile(__VA_ARGS__)

/* With __cvta_shared_to_generic, nvcc 13.0 never finishes compiling the kernels. */
template <typename T> WRAPPER T *shared_at(uint32_t address)
{
    return (T *)(dynamic_shared_bytes + (address - shared_address(dynamic_shared_bytes)));
}

/* True in one lane of a converged warp, and the same lane each time. */
WRAPPER bool elect_one()
{
    uint32_t elected;
    PTX("{.reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p;}" : "=r"(elected));
    return elected;
}

/* A __syncthreads for so many threads, in whole warps. Its own id is 0. */
WRAPPER void named_barrier(int id, int threads)
{
    PTX("bar.sync %0, %1;" : : "r"(id), "r"(threads) : "memory");
}

/* A whole warpgroup sets its registers a thread. Growing waits, without limit, until others of the
 * block have given up enough. */
template <int REGISTERS> WRAPPER void setmaxnreg_dec()
{
    PTX("setmaxnreg.dec.sync.aligned.u32 %0;" : : "n"(REGISTERS));
}

template <int REGISTERS> WRAPPER void setmaxnreg_inc()
{
    PTX("setmaxnreg.inc.sync.aligned.u32 %0;" : : "n"(REGISTERS));
}

/* An mbarrier is 8 bytes of shared memory. A phase ends when its arrivals have come, and also the
 * bytes of TMA loads that they announced. */
WRAPPER void mbarrier_init(uint32_t barrier, int arrivals)
{
    PTX("mbarrier.init.shared::cta.b64 [%0], %1;" : : "r"(barrier), "r"(arrivals) : "memory");
}

WRAPPER void mbarrier_arrive(uint32_t barrier)
{
    PTX("mbarrier.arrive.shared::cta.b64 _, [%0];" : : "r"(barrier) : "memory");
}

WRAPPER void mbarrier_arrive_expect(uint32_t barrier, int bytes)
{
    PTX("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;"
        :
        : "r"(barrier), "r"(bytes)
        : "memory");
}

WRAPPER bool mbarrier_try_wait(uint32_t barrier, uint32_t parity)
{
    uint32_t done;
    PTX("{.reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2;"
        "selp.u32 %0, 1, 0, p;}"
        : "=r"(done)
        : "r"(barrier), "r"(parity)
        : "memory");
    return done;
}

/* In units of 2^32 ns, or 4.3 s. Unlike clock64, it is the same on every SM. */
WRAPPER int32_t coarse_time()
{
    int32_t time;
    PTX("mov.u32 %0, %%globaltimer_hi;" : "=r"(time));
    return time;
}

/* Waits until the phase in progress has the other parity, so a new barrier passes a wait for 1.
 *
 * It traps after about 15 seconds, which is far longer than another process holds a shared GPU.
 * With __trap(), or without the break, ptxas 13.0 ignores setmaxnreg's registers, and spills. */
WRAPPER void mbarrier_wait(uint32_t barrier, uint32_t parity)
{
    if (mbarrier_try_wait(barrier, parity))
        return;
    const int32_t start = coarse_time();
    while (!mbarrier_try_wait(barrier, parity)) {
        if (coarse_time() - start > 3) {
            PTX("trap;");
            break;
        }
    }
}

/* Orders this thread's ordinary writes to shared memory before later accesses by TMA or wgmma. */
WRAPPER void fence_proxy_async()
{
    PTX("fence.proxy.async.shared::cta;" : : : "memory");
}

/* One thread has TMA move a box of a 4-D tensor, whose corner is (c, w, h, n). Out of bounds, a
 * load gives zeros, which count among its bytes, and a store does nothing. */
WRAPPER void tma_prefetch_map(const CUtensorMap *map)
{
    PTX("prefetch.tensormap [%0];" : : "l"(map) : "memory");
}

WRAPPER void tma_load(uint32_t to, const CUtensorMap *map, uint32_t barrier, int c, int w, int h,
                      int n)
{
    PTX("cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes "
        "[%0], [%1, {%3, %4, %5, %6}], [%2];"
        :
        : "r"(to), "l"(map), "r"(barrier), "r"(c), "r"(w), "r"(h), "r"(n)
        : "memory");
}

WRAPPER void tma_store(const CUtensorMap *map, uint32_t from, int c, int w, int h, int n)
{
    PTX("cp.async.bulk.tensor.4d.global.shared::cta.bulk_group [%0, {%2, %3, %4, %5}], [%1];"
        :
        : "l"(map), "r"(from), "r"(c), "r"(w), "r"(h), "r"(n)
        : "memory");
}

/* These walk an im2col map's bounding box from (w, h, n). A load reads at (w + dw, h + dh). */
WRAPPER void tma_load_im2col(uint32_t to, const CUtensorMap *map, uint32_t barrier, int c, int w,
                             int h, int n, uint16_t dw, uint16_t dh)
{
    PTX("cp.async.bulk.tensor.4d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes "
        "[%0], [%1, {%3, %4, %5, %6}], [%2], {%7, %8};"
        :
        : "r"(to), "l"(map), "r"(barrier), "r"(c), "r"(w), "r"(h), "r"(n), "h"(dw), "h"(dh)
        : "memory");
}

WRAPPER void tma_store_im2col(const CUtensorMap *map, uint32_t from, int c, int w, int h, int n)
{
    PTX("cp.async.bulk.tensor.4d.global.shared::cta.im2col_no_offs.bulk_group "
        "[%0, {%2, %3, %4, %5}], [%1];"
        :
        : "l"(map), "r"(from), "r"(c), "r"(w), "r"(h), "r"(n)
        : "memory");
}

/* Makes a group of the stores that this thread has started since its last commit. */
WRAPPER void tma_commit()
{
    PTX("cp.async.bulk.commit_group;" : : : "memory");
}

/* Waits until all but this thread's newest PENDING groups have read their shared memory. */
template <int PENDING> WRAPPER void tma_wait_read()
{
    PTX("cp.async.bulk.wait_group.read %0;" : : "n"(PENDING) : "memory");
}

/* The reverse of ldmatrix_x4. */
WRAPPER void stmatrix_x4(uint32_t row, const uint32_t (&in)[4])
{
    PTX("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};"
        :
        : "r"(row), "r"(in[0]), "r"(in[1]), "r"(in[2]), "r"(in[3])
        : "memory");
}

/* Goes before the first wgmma, and between any other use of a register and a wgmma's. */
WRAPPER void wgmma_fence()
{
    PTX("wgmma.fence.sync.aligned;" : : : "memory");
}

WRAPPER void wgmma_commit()
{
    PTX("wgmma.commit_group.sync.aligned;" : : : "memory");
}

/* Until a group is waited for, its registers and its shared memory belong to the tensor cores. */
template <int PENDING> WRAPPER void wgmma_wait()
{
    PTX("wgmma.wait_group.sync.aligned %0;" : : "n"(PENDING) : "memory");
}

/* No instruction: after a wait, it stops the compiler from moving uses of the sums ahead of it. */
template <int COUNT> WRAPPER void pin_registers(float (&sums)[COUNT])
{
#pragma unroll
    for (int i = 0; i < COUNT; i++)
        PTX("" : "+f"(sums[i]) : : "memory");
}

#define SUMS_4(i) "+f"(sums[i]), "+f"(sums[i + 1]), "+f"(sums[i + 2]), "+f"(sums[i + 3])
#define SUMS_16(i) SUMS_4(i), SUMS_4(i + 4), SUMS_4(i + 8), SUMS_4(i + 12)
#define SUMS_32(i) SUMS_16(i), SUMS_16(i + 16)
#define SUMS_64(i) SUMS_32(i), SUMS_32(i + 32)
#define SUMS_96(i) SUMS_64(i), SUMS_32(i + 64)
#define SUMS_128(i) SUMS_64(i), SUMS_64(i + 64)
#define TEN(d) \
    "%" #d "0,%" #d "1,%" #d "2,%" #d "3,%" #d "4,%" #d "5,%" #d "6,%" #d "7,%" #d "8,%" #d "9,"
#define FIRST_60 TEN() TEN(1) TEN(2) TEN(3) TEN(4) TEN(5)
#define LIST_32 TEN() TEN(1) TEN(2) "%30,%31"
#define LIST_64 FIRST_60 "%60,%61,%62,%63"
#define LIST_96 FIRST_60 TEN(6) TEN(7) TEN(8) "%90,%91,%92,%93,%94,%95"
#define LIST_128 \
    FIRST_60 TEN(6) TEN(7) TEN(8) TEN(9) TEN(10) TEN(11) "%120,%121,%122,%123,%124,%125,%126,%127"

/* A warpgroup's sums[64][N] = a[64][16] x b[16][N], plus the sums so far if `accumulate`, where
 * N = 2 COUNT. In its warp w, sums[4j..4j+3] are (16w+g, 8j+2t), (16w+g, 8j+2t+1), (16w+g+8, 8j+2t)
 * and (16w+g+8, 8j+2t+1). `a` is a descriptor, or the warp's 16 rows as mma_m16n8k16 takes them. */
#define DEFINE_WGMMA(N, COUNT, i0, i1, i2, i3, i4, i5, i6)                                      \
    template <enum major A, enum major B>                                                       \
    WRAPPER void wgmma(float(&sums)[COUNT], uint64_t a, uint64_t b, bool accumulate)            \
    {                                                                                           \
        PTX("{.reg .pred p; setp.ne.b32 p, %" #i2 ", 0;"                                        \
            "wgmma.mma_async.sync.aligned.m64n" #N "k16.f32.bf16.bf16 {" LIST_##COUNT           \
            "}, %" #i0 ", %" #i1 ", p, 1, 1, %" #i3 ", %" #i4 ";}"                              \
            : SUMS_##COUNT(0)                                                                   \
            : "l"(a), "l"(b), "r"((int)accumulate), "n"((int)A), "n"((int)B));                  \
    }                                                                                           \
    template <enum major B>                                                                     \
    WRAPPER void wgmma(float(&sums)[COUNT], const uint32_t(&a)[4], uint64_t b, bool accumulate) \
    {                                                                                           \
        PTX("{.reg .pred p; setp.ne.b32 p, %" #i5 ", 0;"                                        \
            "wgmma.mma_async.sync.aligned.m64n" #N "k16.f32.bf16.bf16 {" LIST_##COUNT           \
            "}, {%" #i0 ", %" #i1 ", %" #i2 ", %" #i3 "}, %" #i4 ", p, 1, 1, %" #i6 ";}"        \
            : SUMS_##COUNT(0)                                                                   \
            : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "r"((int)accumulate),         \
              "n"((int)B));                                                                     \
    }

DEFINE_WGMMA(64, 32, 32, 33, 34, 35, 36, 37, 38)
DEFINE_WGMMA(128, 64, 64, 65, 66, 67, 68, 69, 70)
DEFINE_WGMMA(192, 96, 96, 97, 98, 99, 100, 101, 102)
DEFINE_WGMMA(256, 128, 128, 129, 130, 131, 132, 133, 134)

#undef PTX
#undef WRAPPER

#endif
