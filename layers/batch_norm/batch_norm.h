/* Batch norm, with an optional fused add and ReLU, or else another activation:
 * y = epilogue((x - mean) / std * weight + bias).
 *
 * Training takes each channel's batch statistics from the call's batch, and adds batch x mean and
 * batch x unbiased variance to the running statistics' sums; a channel with a single value adds
 * variance 0. Inference uses the running statistics. */
#ifndef LAYERS_BATCH_NORM_BATCH_NORM_H
#define LAYERS_BATCH_NORM_BATCH_NORM_H

#include "core/random.h"
#include "layers/activation/activation.h"
#include "layers/post_ops.h"

#define NORM_EPSILON 1e-5

struct batch_norm_config {
    struct post_ops post_ops;
    bool averages;  /* the output is the mean of y over each sample's pixels; on a GPU only */
    double epsilon; /* describe turns 0 into NORM_EPSILON */
    double momentum;
    bool activates; /* by `activation`, and then with none of the above fused */
    struct activation_config activation;
};

/* NULL if it has fused none. */
static inline const struct activation_config *batch_norm_activation(const struct layer *layer)
{
    const struct batch_norm_config *config = (const struct batch_norm_config *)layer->config;
    return config->activates ? &config->activation : NULL;
}

static inline double batch_norm_epsilon(const struct layer *layer)
{
    return ((const struct batch_norm_config *)layer->config)->epsilon;
}

enum { NORM_WEIGHT, NORM_BIAS, NORM_MEAN, NORM_VARIANCE, NORM_STEPS };

/* Declares the parameters above, for batch norm itself or a layer that fused one. */
void batch_norm_declare(struct layer *layer, int64_t channels, double momentum);

/* The most that a layer can offer its consumers: nothing, unless it is a batch norm in training. */
struct norm_offer batch_norm_offer(const struct layer *layer);

/* The values in a channel over which a call's batch statistics are taken. */
static inline int64_t batch_norm_values(const struct layer *layer, const struct layer_call *call)
{
    const struct shape x = layer->inputs[0];
    return shape_pixels(x, call->shares ? call->shares->samples : call->batch);
}

static inline float *batch_norm_own_row(const struct layer *layer, const struct layer_call *call)
{
    return call->shares->table + call->shares->index * 2 * layer->output.c;
}

/* Sets channel c of joined[2][channels] to the mean of the table's rows, weighted by their samples.
 * If they are `stats`, the spread of their means adds to the variance. */
static inline HOST_AND_DEVICE void batch_norm_join(struct synced_stats shares, int64_t channels,
                                                   int64_t c, bool stats, float *joined)
{
    const double pivot = shares.table[c];
    double first = 0, second = 0;
    for (int64_t i = 0; i < shares.count; i++) {
        const float *row = shares.table + i * 2 * channels;
        const int64_t samples = shares.sizes           ? shares.sizes[i]
                                : i + 1 < shares.count ? shares.each
                                                       : shares.samples - i * shares.each;
        const double weight = (double)samples / (double)shares.samples, offset = row[c] - pivot;
        first += weight * offset;
        second += weight * (row[channels + c] + (stats ? offset * offset : 0));
    }
    joined[c] = (float)(pivot + first);
    joined[channels + c] = (float)(stats ? second - first * first : second);
}

extern const struct layer_type batch_norm_layer;

#endif
