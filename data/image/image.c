#include "data/image/image.h"

#include <inttypes.h>
#include <stdio.h>

struct shape_text image_shape_text(struct image_shape shape)
{
    struct shape_text result;
    snprintf(result.text, sizeof result.text, "%" PRId64 "x%" PRId64 "x%" PRId64 " %s",
             shape.height, shape.width, shape.channels,
             shape.type == RONDO_PIXEL_UINT8 ? "uint8" : "float");
    return result;
}

rondo_status image_check_shape(struct image_shape shape, const char *name)
{
    if (shape.height < 1 || shape.width < 1 || shape.channels < 1)
        return FAIL(RONDO_ERROR_INPUT, "%s: an image of %s has no pixels", name,
                    image_shape_text(shape).text);
    if (shape.height > IMAGE_MAX_PIXELS / shape.width ||
        shape.channels > IMAGE_MAX_VALUES / (shape.height * shape.width))
        return FAIL(RONDO_ERROR_INPUT,
                    "%s: an image of %s is past the limit of %" PRId64 " pixels and %" PRId64
                    " values; shrink it or cut it into tiles",
                    name, image_shape_text(shape).text, IMAGE_MAX_PIXELS, IMAGE_MAX_VALUES);
    return RONDO_OK;
}
