/* Convolution's definition and reference. */
#include "layers/conv/conv.h"

#include "layers/batch_norm/batch_norm.h"

#include <inttypes.h>
#include <math.h>

/* The window that the dilated taps span. */
static rondo_window spanned_window(const struct conv_config *config)
{
    rondo_window window = config->window;
    for (int axis = 0; axis < 2; axis++)
        window.kernel[axis] = (window.kernel[axis] - 1) * config->dilation[axis] + 1;
    return window;
}

static rondo_status check_config(struct conv_config *config, int64_t channels)
{
    if (config->channels < 1)
        return REFUSE("it needs at least 1 output channel, not %" PRId64, config->channels);
    config->groups += config->groups == 0;
    if (config->groups < 1 || channels % config->groups != 0 ||
        config->channels % config->groups != 0)
        return REFUSE("%d groups do not divide its %" PRId64 " input and %" PRId64
                      " output channels",
                      config->groups, channels, config->channels);
    for (int axis = 0; axis < 2; axis++) {
        const int kernel = config->window.kernel[axis];
        config->dilation[axis] += config->dilation[axis] == 0;
        if (config->dilation[axis] < 1 || kernel < 1 ||
            (int64_t)kernel * config->dilation[axis] > INT32_MAX)
            return REFUSE("there is no window of kernel %d and dilation %d", kernel,
                          config->dilation[axis]);
    }
    return RONDO_OK;
}

static rondo_status describe(struct layer *layer)
{
    struct conv_config *config = layer->config;
    TRY(check_config(config, layer->inputs[0].c));
    const int64_t k = config->channels, c = layer->inputs[0].c / config->groups;
    const rondo_window spanned = spanned_window(config);
    TRY(window_output(&spanned, layer->inputs[0], &layer->output));
    layer->output.c = k;
    layer->backward_reads_input[0] = true;
    layer->sparse_gradient = window_skips_pixels(&config->window);

    const int64_t taps = window_taps(&config->window);
    layer->multiply_adds = (double)shape_sample_elements(layer->output) * (double)taps * (double)c;
    const struct parameter_spec weight = {
        .name = "weight",
        .rank = 4,
        .dims = {k, c, config->window.kernel[0], config->window.kernel[1]},
        .taps = taps,
        .init = INIT_NORMAL,
        .init_scale = sqrt(2 / ((double)k * (double)taps)),
    };
    layer_declare(layer, weight);
    if (config->bias) {
        struct parameter_spec bias =
            vector_parameter("bias", PARAMETER_TRAINED, k, 1 / sqrt((double)c * (double)taps));
        bias.init = INIT_UNIFORM;
        layer_declare(layer, bias);
    }
    if (config->norm)
        batch_norm_declare(layer, k);
    return RONDO_OK;
}

static bool fuse(struct layer *layer, const struct layer *next)
{
    struct conv_config *config = layer->config;
    if (layer->training)
        return false;
    if (next->type != &batch_norm_layer)
        return post_ops_fuse(&config->post_ops, next);
    if (config->norm || config->post_ops.residual || config->post_ops.relu)
        return false;
    return config->norm = true;
}

static double reference_epilogue(const struct conv_config *config, const struct layer_call *call,
                                 int64_t index, double sum)
{
    const int64_t k = index % config->channels;
    if (config->bias)
        sum += ((const double *)call->parameters[CONV_BIAS])[k];
    if (config->norm) {
        const void *const *norm = call->parameters + conv_first_norm_parameter(config);
        const double *gamma = norm[NORM_WEIGHT], *beta = norm[NORM_BIAS];
        const double *mean = norm[NORM_MEAN], *variance = norm[NORM_VARIANCE];
        sum = (sum - mean[k]) / sqrt(variance[k] + NORM_EPSILON) * gamma[k] + beta[k];
    }
    return post_ops_reference(&config->post_ops, call, index, sum);
}

/* The index in x of the first channel that a tap of output element `index` reads; -1 in the
 * padding. */
static int64_t reference_source(const struct layer *layer, int64_t index, int64_t tap)
{
    const struct conv_config *config = layer->config;
    const struct shape in = layer->inputs[0], out = layer->output;
    const rondo_window spanned = spanned_window(config);
    const int64_t r = tap / config->window.kernel[1] * config->dilation[0],
                  s = tap % config->window.kernel[1] * config->dilation[1];
    const int64_t pixel =
        window_source(&spanned, in, out, index / out.c, r * spanned.kernel[1] + s);
    const int64_t group = index % out.c / (out.c / config->groups);
    return pixel < 0 ? -1 : pixel * in.c + group * (in.c / config->groups);
}

static rondo_status reference_forward(const struct layer *layer, const struct layer_call *call)
{
    const struct conv_config *config = layer->config;
    const int64_t taps = window_taps(&config->window), depth = layer->inputs[0].c / config->groups;
    const double *x = call->inputs[0], *w = call->parameters[CONV_WEIGHT];
    double *y = call->output;
    for (int64_t i = 0; i < call->batch * shape_sample_elements(layer->output); i++) {
        const int64_t k = i % config->channels;
        double sum = 0;
        for (int64_t tap = 0; tap < taps; tap++) {
            const int64_t source = reference_source(layer, i, tap);
            for (int64_t c = 0; source >= 0 && c < depth; c++)
                sum += x[source + c] * w[(k * taps + tap) * depth + c];
        }
        y[i] = reference_epilogue(config, call, i, sum);
    }
    return RONDO_OK;
}

static rondo_status reference_backward(const struct layer *layer, const struct layer_call *call)
{
    const struct conv_config *config = layer->config;
    const int64_t taps = window_taps(&config->window), depth = layer->inputs[0].c / config->groups;
    const double *x = call->inputs[0], *w = call->parameters[CONV_WEIGHT];
    const double *dy = call->output_gradient;
    double *dx = call->input_gradients[0], *dw = call->gradients[CONV_WEIGHT];
    for (int64_t i = 0; i < call->batch * shape_sample_elements(layer->inputs[0]); i++)
        reference_store_gradient(call, 0, i, 0);
    for (int64_t i = 0; i < call->batch * shape_sample_elements(layer->output); i++) {
        const int64_t k = i % config->channels;
        if (config->bias)
            ((double *)call->gradients[CONV_BIAS])[k] += dy[i];
        for (int64_t tap = 0; tap < taps; tap++) {
            const int64_t source = reference_source(layer, i, tap);
            for (int64_t c = 0; source >= 0 && c < depth; c++) {
                dw[(k * taps + tap) * depth + c] += dy[i] * x[source + c];
                if (dx)
                    dx[source + c] += dy[i] * w[(k * taps + tap) * depth + c];
            }
        }
    }
    return RONDO_OK;
}

const struct layer_type conv_layer = {
    .name = "conv",
    .kernels = "conv",
    .config_bytes = sizeof(struct conv_config),
    .describe = describe,
    .fuse = fuse,
    .reference_forward = reference_forward,
    .reference_backward = reference_backward,
};
