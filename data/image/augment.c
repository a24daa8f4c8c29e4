#include "data/image/augment.h"

#include "util/numeric.h"

#include <stdlib.h>
#include <string.h>

enum { ATTEMPTS = 10 };

static void centre_span(int64_t length, double scale, int64_t input, double *start, double *span)
{
    const double resized = floor((double)length * scale + 1e-6);
    const double step = (double)length / resized;
    *start = nearbyint((resized - (double)input) / 2) * step;
    *span = (double)input * step;
}

struct box centre_box(struct image_shape image, struct image_shape input)
{
    const double scale = fmax(floor((double)input.height / 0.875) / (double)image.height,
                              floor((double)input.width / 0.875) / (double)image.width);
    struct box box = {0};
    centre_span(image.height, scale, input.height, &box.top, &box.height);
    centre_span(image.width, scale, input.width, &box.left, &box.width);
    return box;
}

static double uniform_between(struct random *random, double low, double high)
{
    return low + (high - low) * random_uniform(random);
}

struct box_limits {
    double least_area, most_area;   /* as fractions of the image */
    double least_ratio, most_ratio; /* of width to height */
    double slack;                   /* the pixels that must be left over along each side */
};

/* Draws whole-pixel boxes until one fits in the image, or gives up. */
static bool draw_box(struct image_shape image, struct box_limits limits, struct random *random,
                     struct box *box)
{
    const double height = (double)image.height, width = (double)image.width;
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        const double area =
            height * width * uniform_between(random, limits.least_area, limits.most_area);
        const double ratio =
            exp(uniform_between(random, log(limits.least_ratio), log(limits.most_ratio)));
        box->height = nearbyint(sqrt(area / ratio));
        box->width = nearbyint(sqrt(area * ratio));
        if (box->height < 1 || box->width < 1 || box->height + limits.slack > height ||
            box->width + limits.slack > width)
            continue;
        box->top = (double)random_below(random, image.height - (int64_t)box->height + 1);
        box->left = (double)random_below(random, image.width - (int64_t)box->width + 1);
        return true;
    }
    return false;
}

static const struct box_limits zooming = {0.08, 1, 3.0 / 4, 4.0 / 3, 0};

struct box random_box(struct image_shape image, struct random *random)
{
    struct box box = {0};
    if (draw_box(image, zooming, random, &box))
        return box;
    const double height = (double)image.height, width = (double)image.width;
    box.height = fmin(height, nearbyint(width / zooming.least_ratio));
    box.width = fmin(width, nearbyint(height * zooming.most_ratio));
    box.top = floor((height - box.height) / 2);
    box.left = floor((width - box.width) / 2);
    return box;
}

static struct box draw_span(struct image_shape signal, struct box_limits limits,
                            struct random *random)
{
    const double share = uniform_between(random, limits.least_area, limits.most_area);
    const int64_t length = max64(1, llrint(share * (double)signal.width));
    return (struct box){0, (double)random_below(random, signal.width - length + 1), 1,
                        (double)length, false};
}

struct box random_span(struct image_shape signal, struct random *random)
{
    return draw_span(signal, zooming, random);
}

/* Pixel (y, x) becomes the old (y + down, x + right), or black where that is outside. */
static void shift(struct image image, int64_t down, int64_t right)
{
    const int64_t height = image.shape.height, pixel = image_pixel_bytes(image.shape);
    const int64_t row_bytes = image.shape.width * pixel;
    const int64_t gap = min64(llabs(right) * pixel, row_bytes);
    for (int64_t i = 0; i < height; i++) {
        const int64_t y = down > 0 ? i : height - 1 - i; /* read each row before it is written */
        uint8_t *row = (uint8_t *)image.pixels + y * row_bytes;
        if (y + down < 0 || y + down >= height) {
            memset(row, 0, (size_t)row_bytes);
            continue;
        }
        const uint8_t *source = row + down * row_bytes;
        memmove(right > 0 ? row : row + gap, right > 0 ? source + gap : source,
                (size_t)(row_bytes - gap));
        memset(right > 0 ? row + row_bytes - gap : row, 0, (size_t)gap);
    }
}

static inline __attribute__((always_inline)) void flip_pixels(struct image image, int64_t pixel)
{
    const int64_t row_bytes = image.shape.width * pixel;
    for (int64_t y = 0; y < image.shape.height; y++) {
        uint8_t *left = (uint8_t *)image.pixels + y * row_bytes, *right = left + row_bytes - pixel;
        for (; left < right; left += pixel, right -= pixel) {
            for (int64_t i = 0; i < pixel; i++) {
                const uint8_t kept = left[i];
                left[i] = right[i];
                right[i] = kept;
            }
        }
    }
}

/* Grey and RGB get loops of their own. */
static void flip(struct image image)
{
    const int64_t pixel = image_pixel_bytes(image.shape);
    if (pixel == 1)
        flip_pixels(image, 1);
    else if (pixel == 3)
        flip_pixels(image, 3);
    else
        flip_pixels(image, pixel);
}

static void swap_bytes(uint8_t *restrict a, uint8_t *restrict b, int64_t count)
{
    for (int64_t i = 0; i < count; i++) {
        const uint8_t kept = a[i];
        a[i] = b[i];
        b[i] = kept;
    }
}

/* Of `count` rows or planes. */
static void reverse(uint8_t *first, int64_t count, int64_t bytes)
{
    for (int64_t i = 0; i < count / 2; i++)
        swap_bytes(first + i * bytes, first + (count - 1 - i) * bytes, bytes);
}

static void transpose(uint8_t *plane, int64_t side, int64_t pixel)
{
    for (int64_t y = 0; y < side; y++) {
        for (int64_t x = 0; x < y; x++)
            swap_bytes(plane + (y * side + x) * pixel, plane + (x * side + y) * pixel, pixel);
    }
}

struct flips flips_draw(unsigned bits, struct random *random)
{
    struct flips flips = {0};
    flips.reversed[AXIS_WIDTH] = bits & RONDO_AUGMENT_FLIP && random_below(random, 2);
    flips.reversed[AXIS_HEIGHT] = bits & RONDO_AUGMENT_VFLIP && random_below(random, 2);
    flips.reversed[AXIS_DEPTH] = bits & RONDO_AUGMENT_ZFLIP && random_below(random, 2);
    const int64_t turns = bits & RONDO_AUGMENT_ROT90 ? random_below(random, 4) : 0;
    flips.transposed = turns % 2;
    flips.reversed[AXIS_HEIGHT] ^= turns == 1 || turns == 2;
    flips.reversed[AXIS_WIDTH] ^= turns >= 2;
    return flips;
}

void flips_apply(struct flips flips, struct image image, int64_t depth)
{
    const int64_t pixel = image_pixel_bytes(image.shape), height = image.shape.height / depth;
    const int64_t row_bytes = image.shape.width * pixel;
    for (int64_t z = 0; z < depth; z++) {
        uint8_t *plane = (uint8_t *)image.pixels + z * height * row_bytes;
        if (flips.transposed)
            transpose(plane, height, pixel);
        if (flips.reversed[AXIS_HEIGHT])
            reverse(plane, height, row_bytes);
    }
    if (flips.reversed[AXIS_DEPTH])
        reverse(image.pixels, depth, height * row_bytes);
    if (flips.reversed[AXIS_WIDTH])
        flip(image);
}

void pixel_from_colour(struct image_shape shape, const float *colour, float otherwise, void *pixel)
{
    for (int64_t c = 0; c < shape.channels; c++) {
        const float value = colour ? colour[c] : otherwise;
        if (shape.type == RONDO_PIXEL_UINT8)
            ((uint8_t *)pixel)[c] = (uint8_t)lrintf(255 * fminf(fmaxf(value, 0), 1));
        else
            ((float *)pixel)[c] = value;
    }
}

static void paint(struct image image, struct box box, const float *fill)
{
    const int64_t pixel = image_pixel_bytes(image.shape), row_bytes = image.shape.width * pixel;
    uint8_t *corner =
        (uint8_t *)image.pixels + (int64_t)box.top * row_bytes + (int64_t)box.left * pixel;
    pixel_from_colour(image.shape, fill, 0, corner);
    for (int64_t x = 1; x < (int64_t)box.width; x++)
        memcpy(corner + x * pixel, corner, (size_t)pixel);
    for (int64_t y = 1; y < (int64_t)box.height; y++)
        memcpy(corner + y * row_bytes, corner, (size_t)((int64_t)box.width * pixel));
}

/* The rows and columns that `shift` left black. */
static void paint_border(struct image image, int64_t down, int64_t right, const float *padding)
{
    const double height = (double)image.shape.height, width = (double)image.shape.width;
    const double rows = fmin(height, (double)llabs(down)),
                 columns = fmin(width, (double)llabs(right));
    if (down)
        paint(image, (struct box){down > 0 ? height - rows : 0, 0, rows, width, false}, padding);
    if (right)
        paint(image, (struct box){0, right > 0 ? width - columns : 0, height, columns, false},
              padding);
}

struct box erasure_draw(struct image_shape plane, bool is_signal, unsigned bits, double probability,
                        struct random *random)
{
    const struct box_limits erasing = {0.02, 0.33, 1 / 3.3, 1 / 0.3, 1};
    struct box box = {0};
    /* A half is a toss of a coin, as it is in runs that had no choice. */
    if (!(bits & RONDO_AUGMENT_ERASE) ||
        (probability == 0.5 ? !random_below(random, 2) : random_uniform(random) >= probability))
        return (struct box){0};
    if (is_signal)
        return draw_span(plane, erasing, random);
    return draw_box(plane, erasing, random, &box) ? box : (struct box){0};
}

void erasure_apply(struct box box, struct image image, int64_t depth, const float *fill)
{
    const int64_t height = image.shape.height / depth;
    for (int64_t z = 0; z < depth && box.width > 0; z++) {
        paint(image, box, fill);
        box.top += (double)height;
    }
}

void augmentation_draw(struct image_shape shape, unsigned bits, struct augment_strengths strengths,
                       struct random *random, struct augmentation *drawn)
{
    const bool crops = bits & RONDO_AUGMENT_CROP;
    drawn->down = crops ? random_below(random, 2 * CROP_PADDING + 1) - CROP_PADDING : 0;
    drawn->right = crops ? random_below(random, 2 * CROP_PADDING + 1) - CROP_PADDING : 0;
    drawn->flips = flips_draw(bits, random);
    effects_draw(shape, bits, strengths, random, &drawn->effects);
    drawn->erased = erasure_draw(shape, false, bits, strengths.erase_probability, random);
}

rondo_status augmentation_apply(const struct augmentation *drawn, struct image image,
                                const float *fill, const float *padding, struct buffer *scratch)
{
    if (drawn->down || drawn->right)
        shift(image, drawn->down, drawn->right);
    if (padding)
        paint_border(image, drawn->down, drawn->right, padding);
    flips_apply(drawn->flips, image, 1);
    TRY(effects_apply(&drawn->effects, image, scratch));
    erasure_apply(drawn->erased, image, 1, fill);
    return RONDO_OK;
}
