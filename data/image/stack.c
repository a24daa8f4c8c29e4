#include "data/image/stack.h"

#include "util/numeric.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

static bool is_imagej(const char *description)
{
    return strncmp(description, "ImageJ=", strlen("ImageJ=")) == 0;
}

int64_t stack_planes(const char *description, int64_t values)
{
    const char *images = is_imagej(description) ? strstr(description, "\nimages=") : NULL;
    double planes = images ? strtod(images + strlen("\nimages="), NULL) : 1;
    json_auto_t *said = json_loads(description, 0, NULL);
    if (json_is_true(json_object_get(said, "truncated"))) {
        const json_t *shape = json_object_get(said, "shape");
        for (size_t axis = 0; axis < json_array_size(shape); axis++)
            planes *= json_number_value(json_array_get(shape, axis));
        planes /= (double)values;
    }
    return planes > 1 ? (int64_t)(planes < IMAGE_MAX_VALUES ? planes : IMAGE_MAX_VALUES) : 1;
}

rondo_status stack_pages_are_rows(const char *description, struct image_shape paged, bool *rows)
{
    const int64_t first = paged.channels, middle = paged.height, last = paged.width;
    json_auto_t *said = json_loads(description, 0, NULL);
    const char *axes = json_string_value(json_object_get(said, "axes"));
    const char *plane = axes ? strstr(axes, "YX") : NULL;
    *rows = first > 1 && plane && plane[2];
    if (plane || first == 1 || is_imagej(description) || strstr(description, "<OME"))
        return RONDO_OK;
    const bool square_one_way = (first == middle) != (middle == last);
    *rows = square_one_way ? first == middle : 2 * last < min64(first, middle);
    if (first <= 4 && first <= last) /* so few are channels, even beside as few rows */
        *rows = false;
    else if (!*rows && !square_one_way && 2 * first >= min64(middle, last))
        return REFUSE("the TIFF holds an array of [%" PRId64 ",%" PRId64 ",%" PRId64
                      "], whose channels could be first or last; save it with tifffile's "
                      "metadata={'axes': 'CYX'}, or for [H,W,C] with planarconfig='contig'",
                      first, middle, last);
    return RONDO_OK;
}
