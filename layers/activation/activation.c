/* The activations' definitions and references. */
#include "layers/activation/activation.h"

#include "layers/post_ops.h"

#include <math.h>

static rondo_status describe(struct layer *layer, enum activation kind)
{
    struct activation_config *config = layer->config;
    if (kind == ACTIVATION_leaky_relu && !isfinite(config->a))
        return REFUSE("its negative slope must be finite, not %g", config->a);
    if (kind == ACTIVATION_clip && !(config->a <= config->b))
        return REFUSE("its bounds must be in order, not %g and %g", config->a, config->b);
    if (kind != ACTIVATION_clip && !(isfinite(config->a) && isfinite(config->b)))
        return REFUSE("its constants must be finite, not %g and %g", config->a, config->b);
    config->kind = kind;
    const bool relu = kind == ACTIVATION_relu;
    layer->output = layer->inputs[0];
    layer->backward_reads_output = relu;
    layer->backward_reads_input[0] = !relu; /* a saturated output has lost the slope */
    layer->gradient_in_place[0] = true;
    return RONDO_OK;
}

#define REAL(constant) (constant)
#define WHERE(condition, yes, no) ((condition) ? (yes) : (no))
#define LIBM(function, x) function(x)
#define tanh_of tanh
#define power_of pow

static double logistic(double x)
{
    return 1 / (1 + exp(-x));
}

static double logistic_slope(double x)
{
    return logistic(x) * logistic(-x);
}

static double normal_cdf(double x)
{
    return erfc(-x * M_SQRT1_2) / 2;
}

static double normal_pdf(double x)
{
    return NORMAL_PDF_AT_0 * exp(-x * x / 2);
}

static double evaluate(const struct activation_config *config, bool backward, double x, double dy)
{
    const double a = config->a, b = config->b;
#define CASE(name, y, dx)   \
    case ACTIVATION_##name: \
        return backward ? (dx) : (y);
    switch (config->kind) {
        FOR_EACH_ACTIVATION(CASE)
    }
    return NAN;
}

double activation_at(const struct activation_config *config, double x)
{
    return evaluate(config, false, x, 0);
}

double activation_gradient_at(const struct activation_config *config, double x, double dy)
{
    return evaluate(config, true, x, dy);
}

static rondo_status reference_forward(const struct layer *layer, const struct layer_call *call)
{
    const double *x = call->inputs[0];
    double *y = call->output;
    for (int64_t i = 0; i < call->batch * shape_sample_elements(layer->output); i++)
        y[i] = activation_at(layer->config, x[i]);
    return RONDO_OK;
}

static rondo_status reference_backward(const struct layer *layer, const struct layer_call *call)
{
    const double *x = activation_operand(layer, call), *dy = call->output_gradient;
    for (int64_t i = 0; i < call->batch * shape_sample_elements(layer->output); i++)
        reference_store_gradient(call, 0, i, activation_gradient_at(layer->config, x[i], dy[i]));
    return RONDO_OK;
}

#define DEFINE_TYPE(id, y, dx)                                                          \
    static rondo_status describe_##id(struct layer *layer)                              \
    {                                                                                   \
        return describe(layer, ACTIVATION_##id);                                        \
    }                                                                                   \
    const struct layer_type id##_layer = {                                              \
        .name = #id,                                                                    \
        .kernels = "activation",                                                        \
        .config_bytes = sizeof(struct activation_config),                               \
        .as_post_op = ACTIVATION_##id == ACTIVATION_relu ? POST_OP_RELU : POST_OP_NONE, \
        .describe = describe_##id,                                                      \
        .reference_forward = reference_forward,                                         \
        .reference_backward = reference_backward,                                       \
    };
FOR_EACH_ACTIVATION(DEFINE_TYPE) /* NOLINT(misc-redundant-expression): in ReLU's own row */
