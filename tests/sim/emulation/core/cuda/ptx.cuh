/* Stands in for core/cuda/ptx.cuh, which says what each of these does. */
#ifndef CORE_CUDA_PTX_CUH
#define CORE_CUDA_PTX_CUH

#include "tests/sim/kernel.h"

static __forceinline__ void mma_m16n8k16(float (&sums)[4], const uint32_t (&a)[4], uint32_t b0,
                                         uint32_t b1)
{
    const sim_sums out =
        sim_mma({{sums[0], sums[1], sums[2], sums[3]}}, {{a[0], a[1], a[2], a[3]}}, b0, b1);
    sums[0] = out.r[0];
    sums[1] = out.r[1];
    sums[2] = out.r[2];
    sums[3] = out.r[3];
}

static __forceinline__ void ldmatrix(uint32_t (&out)[4], const void *row, bool trans)
{
    const sim_registers loaded = sim_ldmatrix(row, 4, trans);
    for (int i = 0; i < 4; i++)
        out[i] = loaded.r[i];
}

static __forceinline__ void ldmatrix_x4(uint32_t (&out)[4], const void *row)
{
    ldmatrix(out, row, false);
}

static __forceinline__ void ldmatrix_x4_trans(uint32_t (&out)[4], const void *row)
{
    ldmatrix(out, row, true);
}

static __forceinline__ void cp_async(void *shared, const void *global, bool valid)
{
    sim_cp_async(shared, global, 16, valid);
}

static __forceinline__ void cp_async_commit()
{
    sim_cp_async_commit();
}

template <int PENDING> static __forceinline__ void cp_async_wait()
{
    sim_cp_async_wait(PENDING);
}

#endif
