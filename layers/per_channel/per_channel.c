/* The definitions and references of the learned scale, the learned shift and PReLU. */
#include "layers/per_channel/per_channel.h"

#include "layers/post_ops.h"

static rondo_status describe(struct layer *layer, enum per_channel kind, double first)
{
    struct per_channel_config *config = layer->config;
    config->kind = kind;
    layer->output = layer->inputs[0];
    layer->backward_reads_input[0] = kind != PER_CHANNEL_shift;
    layer->gradient_in_place[0] = true;
    layer_declare(layer,
                  vector_parameter(kind == PER_CHANNEL_shift ? "bias" : "weight", PARAMETER_TRAINED,
                                   config->shared ? 1 : layer->output.c, first));
    return RONDO_OK;
}

#define REAL(constant) (constant)
#define WHERE(condition, yes, no) ((condition) ? (yes) : (no))

struct terms {
    double y, dx, dw;
};

static struct terms evaluate(enum per_channel kind, double x, double w, double dy)
{
#define TERMS(name, first, y, dx, dw) {y, dx, dw},
    const struct terms all[] = {FOR_EACH_PER_CHANNEL(TERMS)};
    return all[kind];
}

static rondo_status reference_forward(const struct layer *layer, const struct layer_call *call)
{
    const double *x = call->inputs[0], *w = call->parameters[0];
    double *y = call->output;
    for (int64_t i = 0; i < call->batch * shape_sample_elements(layer->output); i++)
        y[i] = evaluate(per_channel_of(layer).kind, x[i], w[i % layer->parameters[0].dims[0]], 0).y;
    return RONDO_OK;
}

static rondo_status reference_backward(const struct layer *layer, const struct layer_call *call)
{
    const double *x = call->inputs[0], *w = call->parameters[0], *dy = call->output_gradient;
    double *dw = call->gradients[0];
    for (int64_t i = 0; i < call->batch * shape_sample_elements(layer->output); i++) {
        const int64_t c = i % layer->parameters[0].dims[0];
        const struct terms terms = evaluate(per_channel_of(layer).kind, x ? x[i] : 0, w[c], dy[i]);
        dw[c] += terms.dw;
        reference_store_gradient(call, 0, i, terms.dx);
    }
    return RONDO_OK;
}

#define DEFINE_TYPE(id, first, ...)                        \
    static rondo_status describe_##id(struct layer *layer) \
    {                                                      \
        return describe(layer, PER_CHANNEL_##id, first);   \
    }                                                      \
    const struct layer_type id##_layer = {                 \
        .name = #id,                                       \
        .kernels = "per_channel",                          \
        .config_bytes = sizeof(struct per_channel_config), \
        .describe = describe_##id,                         \
        .reference_forward = reference_forward,            \
        .reference_backward = reference_backward,          \
    };
FOR_EACH_PER_CHANNEL(DEFINE_TYPE)
