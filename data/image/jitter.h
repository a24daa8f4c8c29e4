/* Drawing the effects of ColorJitter and TrivialAugmentWide, and applying them on the host. */
#ifndef DATA_IMAGE_JITTER_H
#define DATA_IMAGE_JITTER_H

#include "data/image/effects.h"
#include "data/image/image.h"

enum {
    AUGMENT_EFFECTS = RONDO_AUGMENT_COLOR_JITTER | RONDO_AUGMENT_TRIVIAL,
    TRIVIAL_LEVELS = 31,
};

struct augment_strengths {
    double erase_probability;
    double jitter, hue_jitter; /* of brightness, contrast and saturation; of the hue, in turns */
};

#define AUGMENT_STRENGTHS_OF(options)                                            \
    ((struct augment_strengths){(options)->erase_probability, (options)->jitter, \
                                (options)->hue_jitter})

enum trivial_operation {
    TRIVIAL_IDENTITY,
    TRIVIAL_SHEAR_X,
    TRIVIAL_SHEAR_Y,
    TRIVIAL_TRANSLATE_X,
    TRIVIAL_TRANSLATE_Y,
    TRIVIAL_ROTATE,
    TRIVIAL_BRIGHTNESS,
    TRIVIAL_COLOR,
    TRIVIAL_CONTRAST,
    TRIVIAL_SHARPNESS,
    TRIVIAL_POSTERIZE,
    TRIVIAL_SOLARIZE,
    TRIVIAL_AUTOCONTRAST,
    TRIVIAL_EQUALIZE,
    TRIVIAL_OPERATIONS
};

/* `level` is from -30 to 30. Operations without a direction take its magnitude. */
void effects_add_trivial(struct effects *effects, struct image_shape shape,
                         enum trivial_operation operation, int level);

/* Draws nothing for bits that are not set. */
void effects_draw(struct image_shape shape, unsigned bits, struct augment_strengths strengths,
                  struct random *random, struct effects *effects);

/* In place, on grey or RGB bytes. */
rondo_status effects_apply(const struct effects *effects, struct image image,
                           struct buffer *scratch);

#endif
