/* Which part of an image the network sees, and what is done to it. Defaults are torchvision's. */
#ifndef DATA_IMAGE_AUGMENT_H
#define DATA_IMAGE_AUGMENT_H

#include "core/random.h"
#include "data/image/jitter.h"
#include "data/image/region.h"

enum {
    AUGMENT_KNOWN = RONDO_AUGMENT_CROP | RONDO_AUGMENT_FLIP | RONDO_AUGMENT_RESIZED_CROP |
                    RONDO_AUGMENT_ERASE | RONDO_AUGMENT_VFLIP | RONDO_AUGMENT_ROT90 |
                    RONDO_AUGMENT_ZFLIP | AUGMENT_EFFECTS,
    CROP_PADDING = 4,
};

/* Evaluation's transform: the centre, once the image is resized until `input` is 87.5% of it. */
struct box centre_box(struct image_shape image, struct image_shape input);

/* RandomResizedCrop's choice. */
struct box random_box(struct image_shape image, struct random *random);

/* The same along a signal. */
struct box random_span(struct image_shape signal, struct random *random);

/* Flips and quarter turns together: height and width are exchanged, and then axes reversed. */
struct flips {
    bool transposed; /* of square planes only */
    bool reversed[AXES];
};
struct flips flips_draw(unsigned bits, struct random *random);
void flips_apply(struct flips flips, struct image image, int64_t depth);

/* RandomErasing's box, which is empty but with that probability, and is painted in every plane. */
struct box erasure_draw(struct image_shape plane, bool is_signal, unsigned bits, double probability,
                        struct random *random);
void erasure_apply(struct box box, struct image image, int64_t depth, const float *fill);

/* One pixel of that shape, from a value for each channel after scaling, or with NULL, `otherwise`.
 */
void pixel_from_colour(struct image_shape shape, const float *colour, float otherwise, void *pixel);

/* All that is random about an image once it has the input's size, in the order of its steps. */
struct augmentation {
    int64_t down, right; /* the crop: pixel (y, x) becomes the old (y + down, x + right) */
    struct flips flips;
    struct effects effects;
    struct box erased;
};

void augmentation_draw(struct image_shape shape, unsigned bits, struct augment_strengths strengths,
                       struct random *random, struct augmentation *drawn);

/* In place. `fill` is the colour of erased pixels and `padding` that of a crop's border: after
 * scaling, one value a channel, or NULL for black. */
rondo_status augmentation_apply(const struct augmentation *drawn, struct image image,
                                const float *fill, const float *padding, struct buffer *scratch);

#endif
