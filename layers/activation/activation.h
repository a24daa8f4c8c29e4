/* Functions of one number, with PyTorch's gradients at their corners. */
#ifndef LAYERS_ACTIVATION_ACTIVATION_H
#define LAYERS_ACTIVATION_ACTIVATION_H

#include "layers/layer.h"

/* ROW(name, y, dx) defines NAME_layer, its reference and its kernels. The expressions are compiled
 * for doubles, CPU vectors and a GPU's floats, over x, dy and the config's a and b. Each of the
 * three defines REAL(constant), WHERE(condition, yes, no), logistic, logistic_slope, tanh_of,
 * normal_cdf, normal_pdf, and LIBM(function, x) and power_of for the C library's. A NaN fails every
 * condition, and must then reach y. */
// clang-format off
#define FOR_EACH_ACTIVATION(ROW) \
    ROW(relu, WHERE(x < 0, REAL(0), x), WHERE(x <= 0, REAL(0), dy)) \
    ROW(sigmoid, logistic(x), logistic_slope(x) * dy) \
    ROW(silu, x * logistic(x), (logistic(x) + x * logistic_slope(x)) * dy) \
    ROW(leaky_relu, WHERE(x > 0, x, a * x), WHERE(x > 0, dy, a * dy)) \
    ROW(gelu, x * normal_cdf(x), (normal_cdf(x) + x * normal_pdf(x)) * dy) \
    ROW(gelu_tanh, x * logistic(x * GELU_FACTOR(1)), \
        (logistic(x * GELU_FACTOR(1)) + x * logistic_slope(x * GELU_FACTOR(1)) * GELU_FACTOR(3)) * dy) \
    ROW(tanh, tanh_of(x), 4 * logistic_slope(2 * x) * dy) \
    ROW(hard_swish, WHERE(x <= -3, REAL(0), WHERE(x >= 3, x, x * (x + 3) * REAL(1.0 / 6))), \
        WHERE(x <= -3, REAL(0), WHERE(x >= 3, dy, (x * REAL(1.0 / 3) + REAL(0.5)) * dy))) \
    ROW(clip, WHERE(x < a, a, WHERE(x > b, b, x)), WHERE((x >= a) & (x <= b), dy, REAL(0))) \
    ROW(affine, a * x + b, a * dy) \
    ROW(hard_sigmoid, WHERE(a * x + b <= 0, REAL(0), WHERE(a * x + b >= 1, REAL(1), a * x + b)), \
        WHERE((a * x + b > 0) & (a * x + b < 1), a * dy, REAL(0))) \
    ROW(mish, x * TANH_OF_SOFTPLUS, (TANH_OF_SOFTPLUS + x * TANH_OF_SOFTPLUS_SLOPE) * dy) \
    ROW(softplus, WHERE(x > 20, x, LIBM(log1p, LIBM(exp, x))), logistic(x) * dy) \
    ROW(elu, b * WHERE(x > 0, x, a * LIBM(expm1, x)), b * WHERE(x > 0, dy, a * LIBM(exp, x) * dy)) \
    ROW(abs, WHERE(x < 0, -x, x), WHERE(x < 0, -dy, WHERE(x > 0, dy, REAL(0)))) \
    ROW(erf, LIBM(erf, x), REAL(M_2_SQRTPI) * LIBM(exp, -x * x) * dy) \
    ROW(exp, LIBM(exp, x), LIBM(exp, x) * dy) \
    ROW(log, LIBM(log, x), dy / x) \
    ROW(reciprocal, 1 / x, -dy / x / x) \
    ROW(sqrt, LIBM(sqrt, x), WHERE(x == 0, REAL(0), dy / (2 * LIBM(sqrt, x)))) /* as a norm's */ \
    ROW(power, power_of(x, a), a * power_of(x, a - 1) * dy)
// clang-format on

/* Those that networks put after a batch norm, which fuses them. ReLU is one of its post-ops. */
#define FOR_EACH_FUSED_ACTIVATION(ROW) ROW(silu) ROW(hard_swish) ROW(clip) ROW(leaky_relu) ROW(gelu)

/* GELU's (1 + tanh(u)) / 2 is logistic(2 u), which keeps the lower tail's digits. 2 u is x times
 * GELU_FACTOR(1), and its derivative is GELU_FACTOR(3). */
#define GELU_LINEAR 0.7978845608028654 /* sqrt(2 / pi) */
#define GELU_CUBIC (0.044715 * GELU_LINEAR)
#define GELU_FACTOR(k) (REAL(2 * GELU_LINEAR) + REAL(2 * GELU_CUBIC * (k)) * x * x)

/* With s = logistic(-x), it is (1 - s^2) / (1 + s^2). */
#define MISH_DIVISOR (1 + logistic(-x) * logistic(-x))
#define TANH_OF_SOFTPLUS (logistic(x) * (1 + logistic(-x)) / MISH_DIVISOR)
#define TANH_OF_SOFTPLUS_SLOPE \
    (4 * logistic(-x) * logistic_slope(x) / (MISH_DIVISOR * MISH_DIVISOR))

#define NORMAL_PDF_AT_0 0.3989422804014327

#define ACTIVATION_KIND(name, y, dx) ACTIVATION_##name,
enum activation { FOR_EACH_ACTIVATION(ACTIVATION_KIND) };

struct activation_config {
    double a, b;          /* as the rows use them, such as clip's bounds */
    enum activation kind; /* set by describe */
};

#define ACTIVATION_DECLARATION(name, y, dx) extern const struct layer_type name##_layer;
FOR_EACH_ACTIVATION(ACTIVATION_DECLARATION)

/* The reference's y, and its gradient of x. */
double activation_at(const struct activation_config *config, double x);
double activation_gradient_at(const struct activation_config *config, double x, double dy);

static inline const struct activation_config *activation_of(const struct layer *layer)
{
    return (const struct activation_config *)layer->config;
}

/* What backward takes the slope from. */
static inline const void *activation_operand(const struct layer *layer,
                                             const struct layer_call *call)
{
    return layer->backward_reads_output ? call->output : call->inputs[0];
}

#endif
