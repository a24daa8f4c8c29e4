/* Which part of an image the network sees, and what is done to it. Defaults are torchvision's. */
#ifndef DATA_IMAGE_AUGMENT_H
#define DATA_IMAGE_AUGMENT_H

#include "core/random.h"
#include "data/image/image.h"

enum {
    AUGMENT_KNOWN =
        RONDO_AUGMENT_CROP | RONDO_AUGMENT_FLIP | RONDO_AUGMENT_RESIZED_CROP | RONDO_AUGMENT_ERASE,
    CROP_PADDING = 4,
};

/* Evaluation's transform: the centre, once the image is resized until `input` is 87.5% of it. */
struct box centre_box(struct image_shape image, struct image_shape input);

/* RandomResizedCrop's choice. */
struct box random_box(struct image_shape image, struct random *random);

/* Applies crop, flip and erase, where their bits are set, in that order and in place. `fill` is the
 * colour of erased pixels and `padding` that of a crop's border: after scaling, one value a
 * channel, or NULL for black. */
void augment_image(struct image image, unsigned bits, const float *fill, const float *padding,
                   struct random *random);

#endif
