/* Functions of one number, with PyTorch's gradients at their corners. */
#ifndef LAYERS_ACTIVATION_ACTIVATION_H
#define LAYERS_ACTIVATION_ACTIVATION_H

#include "layers/layer.h"

/* ROW(name, y, dx) defines NAME_layer, its reference and its kernels. The expressions are compiled
 * for doubles, CPU vectors and a GPU's floats, over x, dy and the config's a and b. Each of the
 * three defines REAL(constant), WHERE(condition, yes, no), logistic, logistic_slope, tanh_of,
 * normal_cdf and normal_pdf. A NaN fails every condition, and must then reach y. */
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
    ROW(clip, WHERE(x < a, a, WHERE(x > b, b, x)), WHERE((x >= a) & (x <= b), dy, REAL(0)))
// clang-format on

/* GELU's (1 + tanh(u)) / 2 is logistic(2 u), which keeps the lower tail's digits. 2 u is x times
 * GELU_FACTOR(1), and its derivative is GELU_FACTOR(3). */
#define GELU_LINEAR 0.7978845608028654 /* sqrt(2 / pi) */
#define GELU_CUBIC (0.044715 * GELU_LINEAR)
#define GELU_FACTOR(k) (REAL(2 * GELU_LINEAR) + REAL(2 * GELU_CUBIC * (k)) * x * x)

#define NORMAL_PDF_AT_0 0.3989422804014327

#define ACTIVATION_KIND(name, y, dx) ACTIVATION_##name,
enum activation { FOR_EACH_ACTIVATION(ACTIVATION_KIND) };

struct activation_config {
    double a, b;          /* LeakyReLU's negative slope; clip's bounds */
    enum activation kind; /* set by describe */
};

#define ACTIVATION_DECLARATION(name, y, dx) extern const struct layer_type name##_layer;
FOR_EACH_ACTIVATION(ACTIVATION_DECLARATION)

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
