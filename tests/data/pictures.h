/* One smooth picture, as JPEG and PNG files of every kind. */
#ifndef TESTS_DATA_PICTURES_H
#define TESTS_DATA_PICTURES_H

#include "tests/data/fixtures.h"

enum picture_kind {
    JPEG_RGB,
    JPEG_FULL_COLOUR, /* 4:4:4 */
    JPEG_PROGRESSIVE,
    JPEG_RESTARTS,
    JPEG_CMYK,
    JPEG_YCCK,
    JPEG_GREY,
    PNG_RGB,
    PNG_ALPHA,
    PNG_16_BITS,
    PNG_INTERLACED,
    PNG_PALETTE,
    PNG_GREY,
    PNG_GREY_ALPHA_16_BITS,
    PICTURE_KINDS
};

bool picture_is_grey(enum picture_kind kind);

/* Red rises to the right, green downwards, and blue is 90. Grey pictures have the red alone. */
uint8_t picture_value(enum picture_kind kind, int64_t height, int64_t width, int64_t index_in_rgb);

struct bytes picture_file(enum picture_kind kind, int64_t height, int64_t width);
void write_picture(const char *path, enum picture_kind kind, int64_t height, int64_t width);

/* A class folder with a photo of each kind, and JPEGs of noise in many sizes. Returns how many. */
int64_t write_photo_folder(const char *folder);

#endif
