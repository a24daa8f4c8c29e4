/* An element-wise loss for a trainer. Outputs [N,1,1,K] and fp32 targets [N,1,1,2K], each with its
 * weight, give each sample's weighted sum as fp32 [N,1,1,1]. The targets stay in fp32 whatever the
 * activations are. Its config is an enum elementwise_loss, and its parameter an accumulator. */
#ifndef LAYERS_MASKED_LOSS_MASKED_LOSS_H
#define LAYERS_MASKED_LOSS_MASKED_LOSS_H

#include "layers/elementwise_loss/elementwise_loss.h"

/* A target that is left out has both 0. */
struct weighted_target {
    float value, weight;
};

static inline HOST_AND_DEVICE float weighted_term(int loss, int term, float x,
                                                  struct weighted_target target)
{
    return target.weight * loss_in_float(loss, term, x, target.value, x - target.value);
}

extern const struct layer_type masked_loss_layer;

#endif
