/* Short labels in a built-in font of capitals and digits. */
#ifndef DATA_IMAGE_CAPTION_H
#define DATA_IMAGE_CAPTION_H

#include "data/image/image.h"

enum { CAPTION_HEIGHT = 10 };

/* Writes in black on a uint8 RGB image as much of the text as fits in `width` pixels. */
void caption_draw(struct image sheet, int64_t top, int64_t left, int64_t width, const char *text);

#endif
