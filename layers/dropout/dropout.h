/* Dropout: training zeroes each number with a probability, and scales the others so that the mean
 * stays. The mask is never stored: both passes draw it from the seed, the step and the sample. */
#ifndef LAYERS_DROPOUT_DROPOUT_H
#define LAYERS_DROPOUT_DROPOUT_H

#include "core/random.h"
#include "layers/layer.h"

/* What is kept or dropped as a whole. Dropping samples is stochastic depth. */
enum dropout_unit { DROP_ELEMENTS, DROP_CHANNELS, DROP_SAMPLES };

struct dropout_config {
    double probability;
    uint64_t salt; /* keeps the masks of different layers apart */
    enum dropout_unit unit;
};

/* One call's mask. Unit i is kept if random_at(stream, first + i) is at least `threshold`. */
struct dropout_mask {
    struct random stream;
    uint64_t first, threshold;
    float scale;
    int64_t sample_elements, sample_units; /* an element is in unit (its index mod the second) */
};

static inline struct dropout_mask dropout_mask_of(const struct layer *layer,
                                                  const struct layer_call *call)
{
    const struct dropout_config *config = (const struct dropout_config *)layer->config;
    const double probability = layer->training ? config->probability : 0;
    const int64_t elements = shape_sample_elements(layer->output);
    const int64_t units = config->unit == DROP_ELEMENTS   ? elements
                          : config->unit == DROP_CHANNELS ? layer->output.c
                                                          : 1;
    const struct dropout_mask mask = {
        random_stream(call->rng_key.seed, RANDOM_DROPOUT, (uint64_t)call->rng_key.step,
                      config->salt),
        (uint64_t)call->rng_key.first * (uint64_t)units,
        (uint64_t)(probability * 0x1p64),
        (float)(1 / (1 - probability)),
        elements,
        units,
    };
    return mask;
}

/* What element i is multiplied by. A dropped NaN stays a NaN. */
static inline HOST_AND_DEVICE float dropout_factor(struct dropout_mask mask, int64_t i)
{
    if (mask.sample_units < mask.sample_elements)
        i = i / mask.sample_elements * mask.sample_units + i % mask.sample_units;
    return random_at(mask.stream, mask.first + (uint64_t)i) >= mask.threshold ? mask.scale : 0;
}

extern const struct layer_type dropout_layer;

#endif
