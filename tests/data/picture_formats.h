/* Given pixels as TIFF, WebP and BMP files, and EXIF for JPEG and PNG files. */
#ifndef TESTS_DATA_PICTURE_FORMATS_H
#define TESTS_DATA_PICTURE_FORMATS_H

#include "data/image/image.h"
#include "tests/data/fixtures.h"

struct tiff_plan {
    int bits, format, photometric, samples, pages;
    bool planar, tiled, big_endian, alpha, thumbnail;
    int orientation;
    const char *software, *description, *xmp, *nodata;
};

enum { TIFF_HEIGHT = 19, TIFF_WIDTH = 21 };

/* What is stored in a channel of a pixel, with the channels of all pages counted together. */
double tiff_value(struct tiff_plan plan, int64_t pixel, int channel);

struct bytes tiff_file(struct tiff_plan plan);

/* Both take RGB, and keep it exactly. */
struct bytes webp_file(struct image image);
struct bytes bmp_file(struct image image, bool top_down);

/* Takes over a JPEG, PNG or WebP file, and returns it with this orientation. */
struct bytes add_exif(struct bytes file, struct image_shape shape, int orientation);

/* The same for a PNG's chunk, which begins with its type, or a JPEG's segment APP1. */
struct bytes add_chunk(struct bytes file, const void *chunk, int64_t bytes);

#endif
