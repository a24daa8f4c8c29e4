/* The orientations 1 to 8 of EXIF and TIFF, which say how a stored image is turned upright. */
#ifndef DATA_IMAGE_ORIENTATION_H
#define DATA_IMAGE_ORIENTATION_H

#include "data/image/image.h"

enum { ORIENTATION_UNSAID = 0, ORIENTATION_UPRIGHT = 1, ORIENTATION_LAST = 8 };

/* Of an EXIF block, with or without the "Exif" that leads it in a JPEG. One that is damaged, or has
 * no valid orientation, gives ORIENTATION_UNSAID. */
rondo_status exif_orientation(const uint8_t *block, int64_t bytes, int *orientation);

/* The same of an XMP packet. */
int xmp_orientation(const void *packet, int64_t bytes);

/* From stored to upright, or back. */
struct image_shape orient_shape(struct image_shape shape, int orientation);

/* Both take the shape of the stored image. */
struct box box_to_stored(struct box box, struct image_shape stored, int orientation);
struct box box_to_upright(struct box box, struct image_shape stored, int orientation);

void orient_image(struct image stored, int orientation, struct image upright);

#endif
