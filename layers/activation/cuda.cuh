/* The activations' arithmetic on the GPU, for their own kernels and for batch norm's. */
#ifndef LAYERS_ACTIVATION_CUDA_CUH
#define LAYERS_ACTIVATION_CUDA_CUH

#include "layers/cuda/vector.cuh"

extern "C" {
#include "layers/activation/activation.h"
}

#define REAL(constant) ((float)(constant))
#define WHERE(condition, yes, no) ((condition) ? (yes) : (no))
#define LIBM(function, x) function##f(x)
#define tanh_of tanhf
#define power_of powf

/* From exp(-|x|), which cannot overflow. */
static DEVICE float logistic(float x)
{
    const float small = expf(-fabsf(x)), upper = 1 / (1 + small);
    return x < 0 ? small * upper : upper;
}

static DEVICE float logistic_slope(float x)
{
    const float small = expf(-fabsf(x)), upper = 1 / (1 + small);
    return small * upper * upper;
}

static DEVICE float normal_cdf(float x)
{
    return 0.5F * erfcf(-x * REAL(M_SQRT1_2));
}

static DEVICE float normal_pdf(float x)
{
    return REAL(NORMAL_PDF_AT_0) * expf(-0.5F * x * x);
}

#define DEFINE_FUNCTION(name, y, dx)                                      \
    struct name##_function {                                              \
        static DEVICE float value(float x, float a, float b)              \
        {                                                                 \
            return y;                                                     \
        }                                                                 \
        static DEVICE float gradient(float x, float dy, float a, float b) \
        {                                                                 \
            return dx;                                                    \
        }                                                                 \
    };
FOR_EACH_ACTIVATION(DEFINE_FUNCTION)

/* One of FOR_EACH_FUSED_ACTIVATION, chosen as the kernel runs. */
struct fused_activation {
    enum activation kind;
    float a, b;

    template <bool BACKWARD, typename Function, int N>
    DEVICE floats<N> each(floats<N> x, const floats<N> &dy) const
    {
#pragma unroll
        for (int i = 0; i < N; i++)
            x[i] = BACKWARD ? Function::gradient(x[i], dy[i], a, b) : Function::value(x[i], a, b);
        return x;
    }

    /* y, or x's gradient. */
    template <bool BACKWARD, int N>
    DEVICE floats<N> apply(const floats<N> &x, const floats<N> &dy = {}) const
    {
#define APPLY_IF(name) kind == ACTIVATION_##name ? each<BACKWARD, name##_function>(x, dy):
        return FOR_EACH_FUSED_ACTIVATION(APPLY_IF) x;
#undef APPLY_IF
    }
};

#endif
