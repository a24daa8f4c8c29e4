/* rondo's inline PTX, apart from Hopper's. The simulator has an emulation of each wrapper, and
 * benchmarks/gpu-check holds the two to one specification. All need sm_80; code built for an older
 * chip traps.
 *
 * Below, g = lane / 4 and t = lane % 4. A register holds two bf16 values, the first in its low
 * half. Every lane of a warp must reach an mma or an ldmatrix together. */
#ifndef CORE_CUDA_PTX_CUH
#define CORE_CUDA_PTX_CUH

#include <stdint.h>

#if __CUDA_ARCH__ >= 800
#define PTX(...) asm volatile(__VA_ARGS__)
#else
#define PTX(...) __trap()
#endif

static __device__ __forceinline__ uint32_t shared_address(const void *pointer)
{
    return (uint32_t)__cvta_generic_to_shared(pointer);
}

/* sums[16][8] += a[16][16] x b[16][8], where
 *   a[0..3] hold (g, 2t..2t+1), (g+8, 2t..2t+1), (g, 2t+8..2t+9) and (g+8, 2t+8..2t+9),
 *   b0 and b1 hold (2t..2t+1, g) and (2t+8..2t+9, g), and
 *   sums[0..3] are (g, 2t), (g, 2t+1), (g+8, 2t) and (g+8, 2t+1). */
static __device__ __forceinline__ void mma_m16n8k16(float (&sums)[4], const uint32_t (&a)[4],
                                                    uint32_t b0, uint32_t b1)
{
    PTX("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

/* Loads 8x8 matrices of 16-bit values from shared memory. Lane l points at row l % 8 of matrix
 * l / 8, aligned to 16 bytes. out[i] receives (g, 2t..2t+1) of matrix i or, transposed,
 * (2t..2t+1, g). The x2 forms ignore the pointers of lanes 16 to 31. */
static __device__ __forceinline__ void ldmatrix_x4(uint32_t (&out)[4], const void *row)
{
    PTX("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
        : "=r"(out[0]), "=r"(out[1]), "=r"(out[2]), "=r"(out[3])
        : "r"(shared_address(row))
        : "memory");
}

static __device__ __forceinline__ void ldmatrix_x4_trans(uint32_t (&out)[4], const void *row)
{
    PTX("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
        : "=r"(out[0]), "=r"(out[1]), "=r"(out[2]), "=r"(out[3])
        : "r"(shared_address(row))
        : "memory");
}

/* Starts to copy 16 bytes from global to shared memory, both aligned to 16, past L1. Unless
 * `valid`, it writes zeros and reads nothing. */
static __device__ __forceinline__ void cp_async(void *shared, const void *global, bool valid)
{
    PTX("cp.async.cg.shared.global [%0], [%1], 16, %2;"
        :
        : "r"(shared_address(shared)), "l"(global), "r"(valid ? 16 : 0)
        : "memory");
}

/* Makes a group of the copies, perhaps none, that this thread has started since its last commit. */
static __device__ __forceinline__ void cp_async_commit()
{
    PTX("cp.async.commit_group;" : : : "memory");
}

/* Waits for all but this thread's newest PENDING groups. Other threads may read what they brought
 * after a __syncthreads. */
template <int PENDING> static __device__ __forceinline__ void cp_async_wait()
{
    PTX("cp.async.wait_group %0;" : : "n"(PENDING) : "memory");
}

#undef PTX

#endif
