/* Boxes of whole pixels in signals, images and volumes. A volume in memory is an image whose planes
 * lie one below another. */
#ifndef DATA_IMAGE_REGION_H
#define DATA_IMAGE_REGION_H

#include "data/image/image.h"
#include "util/spatial_axes.h"
#include "util/text.h"

struct region {
    int64_t start[AXES], size[AXES];
};

static inline struct region region_sized(int64_t depth, int64_t height, int64_t width)
{
    return (struct region){.size = {depth, height, width}};
}

/* All of the network's input. */
static inline struct region input_region(const rondo_dataset_info *data)
{
    return region_sized(data->depth, data->height, data->width);
}

static inline int64_t region_pixels(struct region region)
{
    return region.size[AXIS_DEPTH] * region.size[AXIS_HEIGHT] * region.size[AXIS_WIDTH];
}

static inline bool region_same_size(struct region a, struct region b)
{
    return a.size[0] == b.size[0] && a.size[1] == b.size[1] && a.size[2] == b.size[2];
}

/* Of an image that holds the region, with the channels and type of `pixels`. */
static inline struct image_shape region_shape(struct region region, struct image_shape pixels)
{
    pixels.height = region.size[AXIS_DEPTH] * region.size[AXIS_HEIGHT];
    pixels.width = region.size[AXIS_WIDTH];
    return pixels;
}

/* "64x64x64", "64x64" or "64". */
struct short_text region_text(struct region region, int64_t spatial_dims);

/* image_check_shape for a volume. */
rondo_status region_check(struct region region, int64_t channels, const char *name);

/* Copies `from` to `part` of `to`, which holds `whole`. */
void region_paste(struct image from, struct region part, struct region whole, struct image to);

/* Gives each pixel outside `part` the bytes of `pixel`. */
void region_fill_around(struct image image, struct region whole, struct region part,
                        const void *pixel);

#endif
