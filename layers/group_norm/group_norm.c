/* The definitions and references of group, instance and layer norm. */
#include "layers/group_norm/group_norm.h"

#include "layers/post_ops.h"

#include <inttypes.h>
#include <math.h>

static rondo_status describe(struct layer *layer)
{
    struct group_norm_config *config = layer->config;
    const int64_t channels = layer->inputs[0].c;
    config->per_pixel = layer->type == &layer_norm_layer;
    if (layer->type != &group_norm_layer)
        config->groups = layer->type == &instance_norm_layer ? channels : 1;
    if (config->groups < 1 || channels % config->groups != 0)
        return REFUSE("its %" PRId64 " channels do not divide into %" PRId64 " groups", channels,
                      config->groups);
    if (!(config->epsilon > 0 && isfinite(config->epsilon)))
        return REFUSE("its epsilon must be above 0, not %g", config->epsilon);
    layer->output = layer->inputs[0];
    layer->backward_reads_input[0] = true;
    layer->gradient_in_place[0] = true;
    if (config->affine) {
        layer_declare(layer, vector_parameter("weight", PARAMETER_TRAINED, channels, 1));
        layer_declare(layer, vector_parameter("bias", PARAMETER_TRAINED, channels, 0));
    }
    return RONDO_OK;
}

/* `count` values in runs of `width`, one run a pixel. */
struct set {
    int64_t first, count, width, channels;
    double mean, deviation;
};

static int64_t member(const struct set *set, int64_t i)
{
    return set->first + i / set->width * set->channels + i % set->width;
}

static int64_t set_count(const struct layer *layer, int64_t batch)
{
    const struct group_norm_config *config = layer->config;
    return layer->type == &layer_norm_layer ? shape_pixels(layer->output, batch)
                                            : batch * config->groups;
}

static struct set measure_set(const struct layer *layer, const double *x, int64_t index)
{
    const struct group_norm_config *config = layer->config;
    const int64_t channels = layer->output.c, width = channels / config->groups;
    const int64_t pixels = layer->type == &layer_norm_layer ? 1 : shape_pixels(layer->output, 1);
    const int64_t first =
        index / config->groups * pixels * channels + index % config->groups * width;
    struct set set = {first, pixels * width, width, channels, 0, 0};
    double variance = 0;
    for (int64_t i = 0; i < set.count; i++)
        set.mean += x[member(&set, i)] / (double)set.count;
    for (int64_t i = 0; i < set.count; i++)
        variance += pow(x[member(&set, i)] - set.mean, 2) / (double)set.count;
    set.deviation = sqrt(variance + config->epsilon);
    return set;
}

static rondo_status reference_forward(const struct layer *layer, const struct layer_call *call)
{
    const double *x = call->inputs[0], *weight = call->parameters[GROUP_NORM_WEIGHT],
                 *bias = call->parameters[GROUP_NORM_BIAS];
    double *y = call->output;
    for (int64_t index = 0; index < set_count(layer, call->batch); index++) {
        const struct set set = measure_set(layer, x, index);
        for (int64_t i = 0; i < set.count; i++) {
            const int64_t at = member(&set, i), c = at % set.channels;
            const double z = (x[at] - set.mean) / set.deviation;
            y[at] = layer->parameter_count ? z * weight[c] + bias[c] : z;
        }
    }
    return RONDO_OK;
}

static void set_backward(const struct layer *layer, const struct layer_call *call, struct set set)
{
    const double *x = call->inputs[0], *dy = call->output_gradient,
                 *weight = call->parameters[GROUP_NORM_WEIGHT];
    const bool affine = layer->parameter_count > 0;
    double mean_g = 0, mean_gz = 0;
    for (int64_t i = 0; i < set.count; i++) {
        const int64_t at = member(&set, i), c = at % set.channels;
        const double z = (x[at] - set.mean) / set.deviation, g = dy[at] * (affine ? weight[c] : 1);
        mean_g += g / (double)set.count;
        mean_gz += g * z / (double)set.count;
        if (affine) {
            ((double *)call->gradients[GROUP_NORM_WEIGHT])[c] += dy[at] * z;
            ((double *)call->gradients[GROUP_NORM_BIAS])[c] += dy[at];
        }
    }
    for (int64_t i = 0; i < set.count; i++) {
        const int64_t at = member(&set, i), c = at % set.channels;
        const double z = (x[at] - set.mean) / set.deviation, g = dy[at] * (affine ? weight[c] : 1);
        reference_store_gradient(call, 0, at, (g - mean_g - z * mean_gz) / set.deviation);
    }
}

static rondo_status reference_backward(const struct layer *layer, const struct layer_call *call)
{
    for (int64_t index = 0; index < set_count(layer, call->batch); index++)
        set_backward(layer, call, measure_set(layer, call->inputs[0], index));
    return RONDO_OK;
}

#define NORM_FIELDS                                                            \
    .kernels = "group_norm", .config_bytes = sizeof(struct group_norm_config), \
    .describe = describe, .reference_forward = reference_forward,              \
    .reference_backward = reference_backward
const struct layer_type group_norm_layer = {"group_norm", NORM_FIELDS};
const struct layer_type instance_norm_layer = {"instance_norm", NORM_FIELDS};
const struct layer_type layer_norm_layer = {"layer_norm", NORM_FIELDS};
