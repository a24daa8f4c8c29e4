/* Batch norm's definition and reference. */
#include "layers/batch_norm/batch_norm.h"

#include "layers/pool_config.h"

#include <math.h>

/* One block of a GPU averages a sample, so large ones are left to the pool. */
enum { MOST_AVERAGED_PIXELS = 256 };

void batch_norm_declare(struct layer *layer, int64_t channels, double momentum)
{
    layer_declare(layer, vector_parameter("weight", PARAMETER_TRAINED, channels, 1));
    layer_declare(layer, vector_parameter("bias", PARAMETER_TRAINED, channels, 0));
    layer_declare(layer, vector_parameter("running_mean", PARAMETER_STATISTIC, channels, 0));
    layer_declare(layer, vector_parameter("running_var", PARAMETER_STATISTIC, channels, 1));
    layer_declare(
        layer, (struct parameter_spec){.name = "num_batches_tracked", .role = PARAMETER_COUNTER});
    struct parameter_spec *declared = layer->parameters + layer->parameter_count - (NORM_STEPS + 1);
    declared[NORM_MEAN].momentum = declared[NORM_VARIANCE].momentum = momentum;
}

static rondo_status describe(struct layer *layer)
{
    struct batch_norm_config *config = layer->config;
    const struct post_ops post_ops = config->post_ops;
    config->epsilon = config->epsilon == 0 ? NORM_EPSILON : config->epsilon;
    if (!(config->epsilon > 0 && isfinite(config->epsilon)))
        return REFUSE("epsilon must be above 0, not %g", config->epsilon);
    if (!(config->momentum >= 0 && config->momentum <= 1))
        return REFUSE("momentum must be from 0 to 1, not %g", config->momentum);
    layer->output = layer->inputs[0];
    if (config->averages)
        layer->output.d = layer->output.h = layer->output.w = 1;
    batch_norm_declare(layer, layer->output.c, config->momentum);
    layer->uses_batch_stats = layer->training;
    layer->backward_reads_input[0] = true;
    /* Without a residual, ReLU's mask is recomputed from x, which backward reads anyway. */
    layer->backward_reads_output = post_ops.relu && post_ops.residual && !config->averages;
    layer->backward_reads_input[1] = post_ops.relu && post_ops.residual && config->averages;
    layer->gradient_in_place[0] = !post_ops.residual && !config->averages;
    layer->takes_pitch = !post_ops.residual && !config->averages;
    layer->gradient_in_place[1] = post_ops.residual && !config->averages;
    return RONDO_OK;
}

/* NOLINTNEXTLINE(bugprone-macro-parentheses): it is a part of an expression */
#define IS_TYPE(name) next->type == &name##_layer ||

/* Only a GPU has bf16, and only its kernels average. */
static bool fuse(struct layer *layer, const struct layer *next)
{
    struct batch_norm_config *config = layer->config;
    if (config->averages || config->activates)
        return false;
    if ((FOR_EACH_FUSED_ACTIVATION(IS_TYPE) false) && !config->post_ops.residual &&
        !config->post_ops.relu) {
        config->activation = *activation_of(next);
        return config->activates = true;
    }
    config->averages = layer->training && layer->activations == DTYPE_BF16 &&
                       next->type->as_post_op == POST_OP_AVERAGE && pool_is_global(next) &&
                       shape_pixels(layer->output, 1) <= MOST_AVERAGED_PIXELS;
    return config->averages || post_ops_fuse(&config->post_ops, next);
}

struct norm_offer batch_norm_offer(const struct layer *layer)
{
    const struct batch_norm_config *config = layer->config;
    if (layer->type != &batch_norm_layer || !layer->training || config->averages ||
        config->activates)
        return (struct norm_offer){0};
    const struct post_ops post_ops = config->post_ops;
    return (struct norm_offer){
        {.prologue = !post_ops.residual, .epilogue = true}, post_ops.residual, post_ops.relu};
}

struct channel {
    int64_t stride, count; /* channel c is x[c + i * stride] for i < count */
    double mean, variance, inverse_std, weight, bias;
};

static struct channel reference_channel(const struct layer *layer, const struct layer_call *call,
                                        int64_t c)
{
    const double *x = call->inputs[0];
    const struct shape shape = layer->inputs[0];
    struct channel channel = {
        .stride = shape.c,
        .count = shape_pixels(shape, call->batch),
        .weight = ((const double *)call->parameters[NORM_WEIGHT])[c],
        .bias = ((const double *)call->parameters[NORM_BIAS])[c],
    };
    if (layer->training) {
        for (int64_t i = 0; i < channel.count; i++)
            channel.mean += x[c + i * shape.c] / (double)channel.count;
        for (int64_t i = 0; i < channel.count; i++)
            channel.variance += pow(x[c + i * shape.c] - channel.mean, 2) / (double)channel.count;
    } else {
        channel.mean = ((const double *)call->parameters[NORM_MEAN])[c];
        channel.variance = ((const double *)call->parameters[NORM_VARIANCE])[c];
    }
    channel.inverse_std = 1 / sqrt(channel.variance + batch_norm_epsilon(layer));
    return channel;
}

static double standardized(const struct channel *channel, const struct layer_call *call, int64_t at)
{
    return (((const double *)call->inputs[0])[at] - channel->mean) * channel->inverse_std;
}

/* How many pixels of y each of the output's is the mean of. */
static int64_t averaged_pixels(const struct layer *layer)
{
    return shape_sample_elements(layer->inputs[0]) / shape_sample_elements(layer->output);
}

/* Where element `at` of y goes in the output. */
static int64_t output_index(const struct layer *layer, int64_t at)
{
    const int64_t channels = layer->output.c;
    return at / channels / averaged_pixels(layer) * channels + at % channels;
}

static rondo_status reference_forward(const struct layer *layer, const struct layer_call *call)
{
    const struct batch_norm_config *config = layer->config;
    double *output = call->output;
    for (int64_t i = 0; i < call->batch * shape_sample_elements(layer->output); i++)
        output[i] = 0;
    for (int64_t c = 0; c < layer->output.c; c++) {
        const struct channel channel = reference_channel(layer, call, c);
        for (int64_t at = c; at < channel.count * channel.stride; at += channel.stride) {
            const double value = standardized(&channel, call, at) * channel.weight + channel.bias;
            const double y = config->activates
                                 ? activation_at(&config->activation, value)
                                 : post_ops_reference(&config->post_ops, call, at, value);
            output[output_index(layer, at)] += y / (double)averaged_pixels(layer);
        }
        if (layer->training) {
            const double count = (double)channel.count, batch = (double)call->batch;
            ((double *)call->gradients[NORM_MEAN])[c] += batch * channel.mean;
            ((double *)call->gradients[NORM_VARIANCE])[c] +=
                batch * channel.variance * count / fmax(count - 1, 1);
        }
    }
    return RONDO_OK;
}

/* The output's gradient, passed back through the activation. */
static double masked_gradient(const struct layer *layer, const struct layer_call *call,
                              const struct channel *channel, int64_t at)
{
    const struct batch_norm_config *config = layer->config;
    const double gradient = ((const double *)call->output_gradient)[output_index(layer, at)] /
                            (double)averaged_pixels(layer);
    const double value = standardized(channel, call, at) * channel->weight + channel->bias;
    if (config->activates)
        return activation_gradient_at(&config->activation, value, gradient);
    if (!config->post_ops.relu)
        return gradient;
    const double y = config->post_ops.residual && !config->averages
                         ? ((const double *)call->output)[at]
                         : post_ops_reference(&config->post_ops, call, at, value);
    return y <= 0 ? 0 : gradient;
}

static rondo_status reference_backward(const struct layer *layer, const struct layer_call *call)
{
    for (int64_t c = 0; c < layer->output.c; c++) {
        const struct channel channel = reference_channel(layer, call, c);
        const int64_t end = channel.count * channel.stride;
        double bias_gradient = 0, weight_gradient = 0;
        for (int64_t at = c; at < end; at += channel.stride) {
            const double gradient = masked_gradient(layer, call, &channel, at);
            bias_gradient += gradient;
            weight_gradient += gradient * standardized(&channel, call, at);
        }
        ((double *)call->gradients[NORM_BIAS])[c] += bias_gradient;
        ((double *)call->gradients[NORM_WEIGHT])[c] += weight_gradient;
        for (int64_t at = c; at < end; at += channel.stride) {
            const double gradient = masked_gradient(layer, call, &channel, at);
            const double through_stats =
                (bias_gradient + standardized(&channel, call, at) * weight_gradient) /
                (double)channel.count;
            reference_store_gradient(
                call, 0, at, channel.weight * channel.inverse_std * (gradient - through_stats));
            reference_store_gradient(call, 1, at, gradient);
        }
    }
    return RONDO_OK;
}

const struct layer_type batch_norm_layer = {
    .name = "batch_norm",
    .kernels = "batch_norm",
    .config_bytes = sizeof(struct batch_norm_config),
    .describe = describe,
    .fuse = fuse,
    .reference_forward = reference_forward,
    .reference_backward = reference_backward,
};
