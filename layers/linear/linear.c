/* The linear layer's definition and reference. */
#include "layers/linear/linear.h"

#include <math.h>

static rondo_status describe(struct layer *layer)
{
    struct conv_config *config = layer->config;
    config->window = window_over_all(&layer->inputs[0]);
    TRY(conv_layer.describe(layer));

    struct parameter_spec *weight = &layer->parameters[CONV_WEIGHT];
    weight->rank = 2;
    weight->dims[1] = shape_sample_elements(layer->inputs[0]);
    weight->init = INIT_UNIFORM;
    weight->init_scale = 1 / sqrt((double)weight->dims[1]);
    return RONDO_OK;
}

static rondo_status reference_forward(const struct layer *layer, const struct layer_call *call)
{
    const struct conv_config *config = layer->config;
    const int64_t inputs = shape_sample_elements(layer->inputs[0]), outputs = config->channels;
    const double *x = call->inputs[0], *w = call->parameters[CONV_WEIGHT];
    double *y = call->output;
    for (int64_t n = 0; n < call->batch; n++) {
        for (int64_t k = 0; k < outputs; k++) {
            double sum = config->bias ? ((const double *)call->parameters[CONV_BIAS])[k] : 0;
            for (int64_t i = 0; i < inputs; i++)
                sum += x[n * inputs + i] * w[k * inputs + i];
            y[n * outputs + k] = sum;
        }
    }
    return RONDO_OK;
}

static rondo_status reference_backward(const struct layer *layer, const struct layer_call *call)
{
    const struct conv_config *config = layer->config;
    const int64_t inputs = shape_sample_elements(layer->inputs[0]), outputs = config->channels;
    const double *x = call->inputs[0], *w = call->parameters[CONV_WEIGHT];
    double *dw = call->gradients[CONV_WEIGHT];
    for (int64_t n = 0; n < call->batch; n++) {
        const double *dy = (const double *)call->output_gradient + n * outputs;
        for (int64_t k = 0; config->bias && k < outputs; k++)
            ((double *)call->gradients[CONV_BIAS])[k] += dy[k];
        for (int64_t i = 0; i < inputs; i++) {
            double dx = 0;
            for (int64_t k = 0; k < outputs; k++) {
                dx += dy[k] * w[k * inputs + i];
                dw[k * inputs + i] += dy[k] * x[n * inputs + i];
            }
            reference_store_gradient(call, 0, n * inputs + i, dx);
        }
    }
    return RONDO_OK;
}

const struct layer_type linear_layer = {
    .name = "linear",
    .kernels = "conv",
    .config_bytes = sizeof(struct conv_config),
    .describe = describe,
    .reference_forward = reference_forward,
    .reference_backward = reference_backward,
};
