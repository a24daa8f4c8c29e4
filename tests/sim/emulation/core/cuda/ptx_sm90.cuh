/* Stands in for core/cuda/ptx_sm90.cuh, which says what each of these does. */
#ifndef CORE_CUDA_PTX_SM90_CUH
#define CORE_CUDA_PTX_SM90_CUH

#include "core/cuda/launch.cuh"
#include "core/cuda/ptx.cuh"
#include "tests/sim/hopper/kernel.h"

static inline uint32_t shared_address(const void *pointer)
{
    return (uint32_t)((const unsigned char *)pointer - dynamic_shared_bytes);
}

template <typename T> static inline T *shared_at(uint32_t address)
{
    return (T *)(dynamic_shared_bytes + address);
}

/* The lanes meet, but that orders no memory. */
static inline bool elect_one()
{
    return sim_ballot(~0U, true) && sim_lane() == SIM_ELECTED_LANE;
}

#define named_barrier sim_named_barrier
#define mbarrier_init sim_mbarrier_init
#define mbarrier_arrive(barrier) sim_mbarrier_arrive(barrier, 0)
#define mbarrier_arrive_expect sim_mbarrier_arrive
#define mbarrier_wait sim_mbarrier_wait
#define fence_proxy_async sim_fence_proxy_async
#define tma_prefetch_map(map) ((void)(map))
#define tma_load(to, map, barrier, ...) sim_tma_load(to, map, barrier, {false, __VA_ARGS__, 0, 0})
#define tma_load_im2col(to, map, barrier, ...) sim_tma_load(to, map, barrier, {true, __VA_ARGS__})
#define tma_store(map, from, ...) sim_tma_store(map, from, {false, __VA_ARGS__, 0, 0})
#define tma_store_im2col(map, from, ...) sim_tma_store(map, from, {true, __VA_ARGS__, 0, 0})
#define tma_commit sim_tma_commit
#define wgmma_fence sim_wgmma_fence
#define wgmma_commit sim_wgmma_commit
#define pin_registers(sums) ((void)(sums))

template <int REGISTERS> static inline void setmaxnreg_dec()
{
    sim_setmaxnreg(REGISTERS, false);
}

template <int REGISTERS> static inline void setmaxnreg_inc()
{
    sim_setmaxnreg(REGISTERS, true);
}

template <int PENDING> static inline void tma_wait_read()
{
    sim_tma_wait_read(PENDING);
}

template <int PENDING> static inline void wgmma_wait()
{
    sim_wgmma_wait(PENDING);
}

static __forceinline__ void stmatrix_x4(uint32_t row, const uint32_t (&in)[4])
{
    sim_stmatrix(shared_at<void>(row), {{in[0], in[1], in[2], in[3]}});
}

/* Their registers go by address, so the simulator sees every other use of them. */
template <enum major A, enum major B, int COUNT>
static inline void wgmma(float (&sums)[COUNT], uint64_t a, uint64_t b, bool accumulate)
{
    sim_wgmma(sums, 2 * COUNT, nullptr, {a, A}, {b, B}, accumulate);
}

template <enum major B, int COUNT>
static inline void wgmma(float (&sums)[COUNT], const uint32_t (&a)[4], uint64_t b, bool accumulate)
{
    sim_wgmma(sums, 2 * COUNT, a, {0, K_MAJOR}, {b, B}, accumulate);
}

#endif
