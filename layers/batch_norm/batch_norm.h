/* Batch norm, with an optional fused add and ReLU: y = tail((x - mean) / std * weight + bias).
 *
 * Training takes each channel's moments from the call's batch, and adds batch x mean and batch x
 * unbiased variance to the running statistics' sums; a channel with a single value adds variance 0.
 * Inference uses the running statistics. */
#ifndef LAYERS_BATCH_NORM_BATCH_NORM_H
#define LAYERS_BATCH_NORM_BATCH_NORM_H

#include "layers/tail.h"

#define NORM_EPSILON 1e-5

struct batch_norm_config {
    struct tail tail;
};

enum { NORM_WEIGHT, NORM_BIAS, NORM_MEAN, NORM_VARIANCE, NORM_STEPS };

/* Declares the parameters above, for batch norm itself or a layer that absorbed one. */
void batch_norm_declare(struct layer *layer, int64_t channels);

extern const struct layer_type batch_norm_layer;

#endif
