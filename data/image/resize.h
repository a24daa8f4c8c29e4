/* Antialiased bilinear resizing: a triangle filter that widens as the image shrinks, as in Pillow
 * and torchvision. */
#ifndef DATA_IMAGE_RESIZE_H
#define DATA_IMAGE_RESIZE_H

#include "data/image/image.h"
#include "data/io.h"

/* The whole pixels that resizing `box` of an image of shape `from` to `to` reads. */
struct box resize_footprint(struct image_shape from, struct box box, struct image_shape to);

/* Fills `to` with `box` of `from`. Both have the same channels and type. */
rondo_status resize_image(struct image from, struct box box, struct image to,
                          struct buffer *scratch);

#endif
