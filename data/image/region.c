#include "data/image/region.h"

#include <inttypes.h>
#include <string.h>

struct short_text region_text(struct region region, int64_t spatial_dims)
{
    struct short_text text = {""};
    for (int64_t axis = AXES - spatial_dims; axis < AXES; axis++)
        text_append(&text, "%s%" PRId64, text.text[0] ? "x" : "", region.size[axis]);
    return text;
}

rondo_status region_check(struct region region, int64_t channels, const char *name)
{
    const int64_t *size = region.size;
    TRY(image_check_shape((struct image_shape){size[AXIS_HEIGHT], size[AXIS_WIDTH], channels, 0},
                          name));
    const int64_t plane = size[AXIS_HEIGHT] * size[AXIS_WIDTH];
    if (size[AXIS_DEPTH] < 1)
        return REFUSE("%s: the depth must be at least 1", name);
    if (size[AXIS_DEPTH] > IMAGE_MAX_PIXELS / plane ||
        size[AXIS_DEPTH] > IMAGE_MAX_VALUES / (plane * channels))
        return REFUSE("%s: a volume of %sx%" PRId64 " is past the limit of %" PRId64
                      " voxels and %" PRId64 " values; take smaller parts of it with --crop",
                      name, region_text(region, 3).text, channels, IMAGE_MAX_PIXELS,
                      IMAGE_MAX_VALUES);
    return RONDO_OK;
}

static uint8_t *row_of(struct image image, struct region whole, int64_t z, int64_t y)
{
    return (uint8_t *)image.pixels + (z * whole.size[AXIS_HEIGHT] + y) * whole.size[AXIS_WIDTH] *
                                         image_pixel_bytes(image.shape);
}

void region_paste(struct image from, struct region part, struct region whole, struct image to)
{
    const int64_t pixel = image_pixel_bytes(to.shape), *start = part.start;
    for (int64_t z = 0; z < part.size[AXIS_DEPTH]; z++) {
        for (int64_t y = 0; y < part.size[AXIS_HEIGHT]; y++)
            memcpy(row_of(to, whole, start[AXIS_DEPTH] + z, start[AXIS_HEIGHT] + y) +
                       start[AXIS_WIDTH] * pixel,
                   row_of(from, part, z, y), (size_t)(part.size[AXIS_WIDTH] * pixel));
    }
}

static bool spans(struct region region, int axis, int64_t at)
{
    return at >= region.start[axis] && at < region.start[axis] + region.size[axis];
}

void region_fill_around(struct image image, struct region whole, struct region part,
                        const void *pixel)
{
    const int64_t bytes = image_pixel_bytes(image.shape), width = whole.size[AXIS_WIDTH];
    for (int64_t z = 0; z < whole.size[AXIS_DEPTH]; z++) {
        for (int64_t y = 0; y < whole.size[AXIS_HEIGHT]; y++) {
            uint8_t *row = row_of(image, whole, z, y);
            const bool crosses = spans(part, AXIS_DEPTH, z) && spans(part, AXIS_HEIGHT, y);
            const int64_t left = crosses ? part.start[AXIS_WIDTH] : width;
            for (int64_t x = 0; x < left; x++)
                memcpy(row + x * bytes, pixel, (size_t)bytes);
            for (int64_t x = left + part.size[AXIS_WIDTH]; x < width; x++)
                memcpy(row + x * bytes, pixel, (size_t)bytes);
        }
    }
}
