/* From numbers as files store them to images in memory. */
#ifndef DATA_IMAGE_CONVERT_H
#define DATA_IMAGE_CONVERT_H

#include "data/image/image.h"

enum number_kind { NUMBER_UNSIGNED, NUMBER_SIGNED, NUMBER_FLOAT };

struct number_type {
    enum number_kind kind;
    int bytes;    /* 1, 2, 4 or 8; a float has at least 2 */
    bool swapped; /* its byte order is not this machine's */
};

#define HOST_IS_BIG_ENDIAN (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__)
#define UINT8_NUMBERS ((struct number_type){NUMBER_UNSIGNED, 1, false})

static inline rondo_pixel_type number_pixel_type(struct number_type type)
{
    return type.kind == NUMBER_UNSIGNED && type.bytes == 1 ? RONDO_PIXEL_UINT8 : RONDO_PIXEL_FLOAT;
}

/* `stored` need not be aligned. */
double stored_number(const void *stored, struct number_type type, int64_t index);

/* Whether stored images are already as they should be in memory. */
bool convert_is_copy(struct number_type type, rondo_layout layout, struct image_shape shape);

void convert_image(const void *stored, struct number_type type, rondo_layout layout,
                   struct image image);

bool image_is_finite(struct image image);

#endif
