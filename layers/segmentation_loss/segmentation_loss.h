/* Cross-entropy, soft Dice or their sum, over the softmax of each pixel. The logits are
 * [N,D,H,W,K], and the int32 labels [N,D,H,W,1]. A negative label leaves its pixel out, and one
 * past the classes gives NaN.
 *
 * Cross-entropy is summed over the pixels and multiplied by the scale. Dice is each sample's own:
 * the mean over the classes of weight x (1 - (2 overlap + s) / (predicted + labelled + s)). */
#ifndef LAYERS_SEGMENTATION_LOSS_SEGMENTATION_LOSS_H
#define LAYERS_SEGMENTATION_LOSS_SEGMENTATION_LOSS_H

#include "core/random.h"
#include "layers/weighted_loss.h"

struct segmentation_loss_config {
    bool cross_entropy, dice;
    float smoothing; /* the share of cross-entropy's target that is spread over all classes */
};

/* A class's sums over a sample's pixels: of p where it is the label, of p, and of the labels. */
enum { DICE_OVERLAP, DICE_PREDICTED, DICE_LABELLED, DICE_SUMS };

/* The slope of a sample's Dice loss by a class's probability is `all`, plus `own` where that class
 * is the label. Forward saves these as [N][K]. */
struct dice_slopes {
    float all, own;
};

/* One class's part of a sample's Dice loss. `share` is its weight / K, and s is MONAI's. */
static inline HOST_AND_DEVICE double dice_term(double overlap, double predicted, double labelled,
                                               double share, struct dice_slopes *slopes)
{
    const double s = 1e-5, both = predicted + labelled + s, dice = (2 * overlap + s) / both;
    slopes->all = (float)(share * dice / both);
    slopes->own = (float)(share * -2 / both);
    return share * (1 - dice);
}

/* The weight of a pixel's own class. */
static inline HOST_AND_DEVICE float label_weight(const float *weights, int64_t classes,
                                                 int32_t label)
{
    return label < 0 ? 0 : label < classes ? weights[label] : NAN;
}

extern const struct layer_type segmentation_loss_layer;

#endif
