/* Images in memory: rows of pixels with their channels together, of uint8 or float. */
#ifndef DATA_IMAGE_IMAGE_H
#define DATA_IMAGE_IMAGE_H

#include "data/io.h"

#include <rondo/data.h>

/* Limits on one image, whether stored or asked for. */
#define IMAGE_MAX_PIXELS ((int64_t)1 << 27)
#define IMAGE_MAX_VALUES ((int64_t)1 << 29)

struct image_shape {
    int64_t height, width, channels;
    rondo_pixel_type type;
};

struct image {
    struct image_shape shape;
    void *pixels;
};

/* A volume's planes lie one below another. */
static inline struct image_shape image_shape_of(const rondo_dataset_info *data)
{
    const int64_t planes = data->depth > 1 ? data->depth : 1;
    return (struct image_shape){planes * data->height, data->width, data->channels,
                                data->pixel_type};
}

static inline int64_t image_values(struct image_shape shape)
{
    return shape.height * shape.width * shape.channels;
}

static inline int64_t image_pixel_bytes(struct image_shape shape)
{
    return shape.channels * (shape.type == RONDO_PIXEL_UINT8 ? 1 : (int64_t)sizeof(float));
}

static inline int64_t image_bytes(struct image_shape shape)
{
    return shape.height * shape.width * image_pixel_bytes(shape);
}

static inline float image_value(struct image image, int64_t index)
{
    if (image.shape.type == RONDO_PIXEL_UINT8)
        return ((const uint8_t *)image.pixels)[index];
    return ((const float *)image.pixels)[index];
}

static inline bool image_same_pixels(struct image_shape a, struct image_shape b)
{
    return a.channels == b.channels && a.type == b.type;
}

/* Grey and RGB turn into each other. */
static inline bool image_channels_convert(int64_t from, int64_t to)
{
    return from == to || (from == 1 && to == 3) || (from == 3 && to == 1);
}

static inline bool image_same_size(struct image_shape a, struct image_shape b)
{
    return a.height == b.height && a.width == b.width;
}

/* Fails, naming `name`, if the shape is empty or past a limit. */
rondo_status image_check_shape(struct image_shape shape, const char *name);

/* Makes room for an image in `buffer`. */
rondo_status image_in_buffer(struct buffer *buffer, struct image_shape shape, struct image *image);

/* A rectangle of an image, in pixels. Pixel (y, x) covers y to y + 1 and x to x + 1. */
struct box {
    double top, left, height, width;
    bool mirrored; /* seen from right to left */
};

static inline struct box whole_box(struct image_shape shape)
{
    return (struct box){0, 0, (double)shape.height, (double)shape.width, false};
}

#endif
