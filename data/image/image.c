#include "data/image/image.h"

#include <inttypes.h>

rondo_status image_check_shape(struct image_shape shape, const char *name)
{
    if (shape.height < 1 || shape.width < 1 || shape.channels < 1)
        return REFUSE("%s: the height, width and channels must be at least 1", name);
    if (shape.height > IMAGE_MAX_PIXELS / shape.width ||
        shape.channels > IMAGE_MAX_VALUES / (shape.height * shape.width))
        return REFUSE(
            "%s: an image of %" PRId64 "x%" PRId64 "x%" PRId64 " is past the limit of %" PRId64
            " pixels and %" PRId64 " values; shrink it or cut it into tiles",
            name, shape.height, shape.width, shape.channels, IMAGE_MAX_PIXELS, IMAGE_MAX_VALUES);
    return RONDO_OK;
}

rondo_status image_in_buffer(struct buffer *buffer, struct image_shape shape, struct image *image)
{
    TRY(buffer_reserve(buffer, image_bytes(shape)));
    *image = (struct image){shape, buffer->data};
    return RONDO_OK;
}
