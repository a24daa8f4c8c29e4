/* What tifffile and ImageJ say of a stack of planes, in a TIFF's description. */
#ifndef DATA_IMAGE_STACK_H
#define DATA_IMAGE_STACK_H

#include "data/image/image.h"

/* How many planes of `values` numbers the description speaks of; 1 if it does not say. */
int64_t stack_planes(const char *description, int64_t values);

/* tifffile writes both [C,H,W] and [H,W,C] as pages of the last two axes. Tells whether the pages,
 * which are the channels of `paged`, are really rows, and fails if both are plausible. */
rondo_status stack_pages_are_rows(const char *description, struct image_shape paged, bool *rows);

#endif
