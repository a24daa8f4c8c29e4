/* An element-wise loss for a trainer, over outputs and targets that are both [N,D,H,W,K]. Targets
 * are fp32 whatever the activations are, in the user's units, and NaN where they are unknown. */
#ifndef LAYERS_MASKED_LOSS_MASKED_LOSS_H
#define LAYERS_MASKED_LOSS_MASKED_LOSS_H

#include "layers/elementwise_loss/elementwise_loss.h"
#include "layers/weighted_loss.h"

struct masked_loss_config {
    enum elementwise_loss loss;
    float smoothing; /* for bce: the share of a target that becomes 1/2 */
};

/* The constants [K] that standardise the targets. The class weights are bce's pos_weight. */
enum { MASKED_MEAN = WEIGHTED_PARAMETERS, MASKED_STD };

/* masked_term_float and masked_term_double give a loss_term of x and a standardised target.
 * Binary cross-entropy is linear in its target, so pos_weight makes another target and a weight. */
#define DEFINE_MASKED_TERM(real)                                                          \
    static inline HOST_AND_DEVICE real masked_term_##real(                                \
        struct masked_loss_config config, int term, real x, real target, real pos_weight) \
    {                                                                                     \
        real weight = isnan(target) ? 0 : 1, t = isnan(target) ? 0 : target;              \
        if (config.loss == LOSS_bce) {                                                    \
            t += config.smoothing * (0.5F - t);                                           \
            const real both = pos_weight * t + (1 - t);                                   \
            t = both == 0 ? t : pos_weight * t / both;                                    \
            weight *= both;                                                               \
        }                                                                                 \
        return weight * loss_in_##real(config.loss, term, x, t, x - t);                   \
    }
DEFINE_MASKED_TERM(float)
DEFINE_MASKED_TERM(double)

extern const struct layer_type masked_loss_layer;

#endif
