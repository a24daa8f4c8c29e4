/* Sums across a warp, in a fixed order. */
#ifndef LAYERS_CUDA_WARP_CUH
#define LAYERS_CUDA_WARP_CUH

#include "layers/cuda/vector.cuh"

constexpr unsigned WHOLE_WARP = 0xffffffffU;

/* Every lane calls it, and gets the sum. */
static DEVICE float warp_sum(float value)
{
    for (int distance = WARP_THREADS / 2; distance > 0; distance /= 2)
        value += __shfl_xor_sync(WHOLE_WARP, value, distance);
    return value;
}

#endif
