#include "data/image/orientation.h"

rondo_status exif_orientation(const uint8_t *block, int64_t bytes, int *orientation)
{
    return FAIL(RONDO_ERROR_UNAVAILABLE,
                "this rondo was built without libexif, so it cannot tell whether a photo is stored "
                "sideways; install libexif-dev and build it again, or give --exif-rotation ignore");
}
