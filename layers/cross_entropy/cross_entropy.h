/* Softmax cross-entropy: logits [N,1,1,K] and int32 labels [N,1,1,1] give fp32 losses [N,1,1,1].
 * A label out of range gives a loss and a gradient of NaN. Its parameter is an accumulator. */
#ifndef LAYERS_CROSS_ENTROPY_CROSS_ENTROPY_H
#define LAYERS_CROSS_ENTROPY_CROSS_ENTROPY_H

#include "core/random.h"
#include "layers/layer.h"

struct cross_entropy_config {
    float smoothing; /* the share of the target that is spread over all classes */
    bool mixed;      /* each label is a struct mixed_label */
    bool weighted;   /* each label is a struct weighted_label */
};

struct weighted_label {
    int32_t label;
    float weight; /* of the sample's loss */
};

/* The probabilities that a sample is trained toward: `each` for every class, and more for two. */
struct target {
    int32_t first, second;
    float first_weight, second_weight, each;
    float scale; /* of the loss */
};

static inline HOST_AND_DEVICE struct target
target_of(struct cross_entropy_config config, const void *labels, int64_t n, int64_t classes)
{
    struct mixed_label label = {0, 0, 1};
    float scale = 1;
    if (config.weighted) {
        const struct weighted_label own = ((const struct weighted_label *)labels)[n];
        label.first = label.second = own.label;
        scale = own.weight;
    } else if (config.mixed)
        label = ((const struct mixed_label *)labels)[n];
    else
        label.first = label.second = ((const int32_t *)labels)[n];
    const float kept = 1 - config.smoothing;
    const struct target invalid = {0, 0, NAN, NAN, NAN, NAN},
                        valid = {label.first,
                                 label.second,
                                 kept * label.weight,
                                 kept * (1 - label.weight),
                                 config.smoothing / (float)classes,
                                 scale};
    return label.first < 0 || label.first >= classes || label.second < 0 || label.second >= classes
               ? invalid
               : valid;
}

static inline HOST_AND_DEVICE float target_at(struct target target, int64_t k)
{
    return target.each + (k == target.first ? target.first_weight : 0) +
           (k == target.second ? target.second_weight : 0);
}

extern const struct layer_type cross_entropy_layer;

#endif
