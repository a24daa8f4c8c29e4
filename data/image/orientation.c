#include "data/image/orientation.h"

#include <string.h>

/* The stored image's rows and columns are reversed first, and then it is transposed. */
static const struct turn {
    bool reverses_rows, reverses_columns, transposes;
} turns[ORIENTATION_LAST + 1] = {
    [2] = {false, true, false}, [3] = {true, true, false}, [4] = {true, false, false},
    [5] = {false, false, true}, [6] = {true, false, true}, [7] = {true, true, true},
    [8] = {false, true, true},
};

struct image_shape orient_shape(struct image_shape shape, int orientation)
{
    if (!turns[orientation].transposes)
        return shape;
    return (struct image_shape){shape.width, shape.height, shape.channels, shape.type};
}

static struct box transpose(struct box box, struct turn turn)
{
    return turn.transposes ? (struct box){box.left, box.top, box.width, box.height, box.mirrored}
                           : box;
}

static struct box reverse(struct box box, struct image_shape stored, struct turn turn)
{
    if (turn.reverses_rows)
        box.top = (double)stored.height - box.top - box.height;
    if (turn.reverses_columns)
        box.left = (double)stored.width - box.left - box.width;
    return box;
}

struct box box_to_stored(struct box box, struct image_shape stored, int orientation)
{
    return reverse(transpose(box, turns[orientation]), stored, turns[orientation]);
}

struct box box_to_upright(struct box box, struct image_shape stored, int orientation)
{
    return transpose(reverse(box, stored, turns[orientation]), turns[orientation]);
}

void orient_image(struct image stored, int orientation, struct image upright)
{
    const struct turn turn = turns[orientation];
    const int64_t pixel = image_pixel_bytes(stored.shape), row = stored.shape.width * pixel;
    const uint8_t *corner = (const uint8_t *)stored.pixels +
                            (turn.reverses_rows ? (stored.shape.height - 1) * row : 0) +
                            (turn.reverses_columns ? row - pixel : 0);
    const int64_t row_step = turn.reverses_rows ? -row : row;
    const int64_t column_step = turn.reverses_columns ? -pixel : pixel;
    const int64_t down = turn.transposes ? column_step : row_step;
    const int64_t across = turn.transposes ? row_step : column_step;
    uint8_t *out = upright.pixels;
    for (int64_t y = 0; y < upright.shape.height; y++) {
        for (int64_t x = 0; x < upright.shape.width; x++, out += pixel)
            memcpy(out, corner + (y * down + x * across), (size_t)pixel);
    }
}
