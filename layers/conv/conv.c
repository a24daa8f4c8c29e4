/* Convolution's definition and reference. */
#include "layers/conv/conv.h"

#include "layers/batch_norm/batch_norm.h"

#include <inttypes.h>
#include <math.h>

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
    for (int axis = 0; axis < AXES; axis++) {
        const struct window *window = &config->window;
        const int64_t limit =
            config->transposed ? max64(window->stride[axis], window->dilation[axis]) : 1;
        if (config->output_padding[axis] < 0 || config->output_padding[axis] >= limit)
            return REFUSE("an output_padding of %d needs a transposed convolution with a greater "
                          "stride or dilation",
                          config->output_padding[axis]);
    }
    return RONDO_OK;
}

static rondo_status transposed_output(const struct conv_config *config, struct shape input,
                                      struct shape *output)
{
    const struct window *window = &config->window;
    int64_t extents[AXES];
    for (int axis = 0; axis < AXES; axis++)
        extents[axis] = window_origin(window, axis, shape_extent(input, axis) - 1) +
                        window_span(window, axis) - window->after[axis] +
                        config->output_padding[axis];
    *output =
        (struct shape){input.type, input.n, extents[0], extents[1], extents[2], config->channels};
    if (!shape_is_possible(*output))
        return REFUSE("its stride and padding would give an output of %s",
                      format_sample(*output).text);
    return RONDO_OK;
}

static void declare_parameters(struct layer *layer)
{
    const struct conv_config *config = layer->config;
    const struct window *window = &config->window;
    struct parameter_spec weight = {
        .name = "weight",
        .rank = 2 + window->dimensions,
        .dims = {conv_y(layer).c, conv_x(layer).c / config->groups},
        .taps = window_taps(window),
        .init = config->init == CONV_INIT_FAN_OUT ? INIT_NORMAL : INIT_UNIFORM,
    };
    for (int i = 0; i < window->dimensions; i++)
        weight.dims[2 + i] = window->kernel[AXES - window->dimensions + i];
    const double fan_out = (double)weight.dims[0] * (double)weight.taps;
    const double fan_in = (double)weight.dims[1] * (double)weight.taps;
    weight.init_scale = config->init == CONV_INIT_FAN_OUT  ? sqrt(2 / fan_out)
                        : config->init == CONV_INIT_FAN_IN ? sqrt(6 / fan_in)
                        : config->init == CONV_INIT_XAVIER ? sqrt(6 / (fan_in + fan_out))
                                                           : 1 / sqrt(fan_in);
    layer_declare(layer, weight);
    layer->multiply_adds = (double)shape_sample_elements(conv_y(layer)) * fan_in;
    if (config->bias) {
        struct parameter_spec bias =
            vector_parameter("bias", PARAMETER_TRAINED, config->channels, 0);
        if (config->init != CONV_INIT_XAVIER) {
            bias.init = INIT_UNIFORM;
            bias.init_scale = 1 / sqrt(fan_in);
        }
        layer_declare(layer, bias);
    }
    if (config->norm)
        batch_norm_declare(layer, config->channels, 0);
}

static rondo_status describe(struct layer *layer)
{
    struct conv_config *config = layer->config;
    TRY(window_check(&config->window, layer->inputs[0]));
    TRY(check_config(config, layer->inputs[0].c));
    TRY(config->transposed
            ? transposed_output(config, layer->inputs[0], &layer->output)
            : window_output(&config->window, false, layer->inputs[0], &layer->output));
    layer->output.c = config->channels;
    TRY(layer_check_size(layer->output));
    layer->backward_reads_input[0] = true;
    layer->sparse_gradient = !config->transposed && window_skips_pixels(&config->window);
    if (config->norm && config->norm_epsilon == 0)
        config->norm_epsilon = NORM_EPSILON;
    declare_parameters(layer);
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
    config->norm_epsilon = batch_norm_epsilon(next);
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
        sum = (sum - mean[k]) / sqrt(variance[k] + config->norm_epsilon) * gamma[k] + beta[k];
    }
    return post_ops_reference(&config->post_ops, call, index, sum);
}

/* The three tensors that a convolution's products join. x and y are conv_x and conv_y. */
enum operand { OPERAND_X, OPERAND_W, OPERAND_Y };

/* Adds to one of them, wherever a tap joins the three, the product of the two others. */
static void add_products(const struct layer *layer, int64_t batch, enum operand target,
                         const double *x, const double *w, const double *y)
{
    const struct conv_config *config = layer->config;
    const struct shape in = conv_x(layer), out = conv_y(layer);
    const int64_t taps = window_taps(&config->window), depth = in.c / config->groups;
    for (int64_t i = 0; i < shape_pixels(out, batch) * taps; i++) {
        const int64_t source = window_source(&config->window, in, out, i / taps, i % taps);
        const int64_t tap = conv_stored_tap(i % taps, taps, config->window.kernel[AXIS_DEPTH]);
        for (int64_t k = 0; source >= 0 && k < out.c; k++) {
            double *xs = (double *)x + source * in.c + k / (out.c / config->groups) * depth;
            double *ws = (double *)w + (k * taps + tap) * depth;
            double *ys = (double *)y + i / taps * out.c + k;
            for (int64_t c = 0; c < depth; c++) {
                if (target == OPERAND_Y)
                    *ys += xs[c] * ws[c];
                else if (target == OPERAND_X)
                    xs[c] += *ys * ws[c];
                else
                    ws[c] += *ys * xs[c];
            }
        }
    }
}

static rondo_status reference_forward(const struct layer *layer, const struct layer_call *call)
{
    const struct conv_config *config = layer->config;
    const double *input = call->inputs[0], *w = call->parameters[CONV_WEIGHT];
    const int64_t count = call->batch * shape_sample_elements(layer->output);
    double *output = call->output;
    memset(output, 0, (size_t)count * sizeof *output);
    if (config->transposed)
        add_products(layer, call->batch, OPERAND_X, output, w, input);
    else
        add_products(layer, call->batch, OPERAND_Y, input, w, output);
    for (int64_t i = 0; i < count; i++)
        output[i] = reference_epilogue(config, call, i, output[i]);
    return RONDO_OK;
}

static rondo_status reference_backward(const struct layer *layer, const struct layer_call *call)
{
    const struct conv_config *config = layer->config;
    const double *input = call->inputs[0], *w = call->parameters[CONV_WEIGHT];
    const double *gradient = call->output_gradient;
    double *result = reference_gradient_to_add_to(layer, call, 0);
    for (int64_t i = 0; config->bias && i < call->batch * shape_sample_elements(layer->output); i++)
        ((double *)call->gradients[CONV_BIAS])[i % config->channels] += gradient[i];
    add_products(layer, call->batch, OPERAND_W, config->transposed ? gradient : input,
                 call->gradients[CONV_WEIGHT], config->transposed ? input : gradient);
    if (result && config->transposed)
        add_products(layer, call->batch, OPERAND_Y, gradient, w, result);
    else if (result)
        add_products(layer, call->batch, OPERAND_X, result, w, gradient);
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
