/* y = epilogue(scale[k] * sum + shift[k]) on one vector, shared by the fused and the separate
 * epilogue. */
#ifndef LAYERS_CONV_CUDA_EPILOGUE_CUH
#define LAYERS_CONV_CUDA_EPILOGUE_CUH

#include "layers/cuda/vector.cuh"

extern "C" {
#include "layers/conv/cuda/algorithm.h"
}

/* Each step is left out if its pointer is NULL. */
template <typename Vec> struct epilogue {
    const float *affine;
    const Vec *addend;
    bool with_relu;
};

template <typename Vec>
static inline epilogue<Vec> epilogue_of(const struct conv_problem *problem,
                                        const struct conv_operands *operands)
{
    return {problem->affine ? operands->affine : nullptr, (const Vec *)operands->addend,
            problem->post_ops.relu};
}

template <int N> struct channel_affine {
    floats<N> scale, shift;
};

template <int N>
static DEVICE channel_affine<N> load_affine(const float *affine, int columns, int column)
{
    if (!affine)
        return {};
    return {load_channels<N>(affine, column), load_channels<N>(affine, columns + column)};
}

template <typename Vec>
static DEVICE Vec apply_epilogue(const epilogue<Vec> &steps, const channel_affine<Vec::N> &affine,
                                 floats<Vec::N> sums, Vec addend)
{
    if (steps.affine) {
#pragma unroll
        for (int i = 0; i < Vec::N; i++)
            sums[i] = affine.scale[i] * sums[i] + affine.shift[i];
    }
    if (steps.addend)
        sums = sums + widen(addend);
    return narrow<Vec>(steps.with_relu ? relu(sums) : sums);
}

#endif
