/* What colour jitter and TrivialAugment do to grey or RGB bytes, by torchvision's definitions. It
 * is all integer arithmetic, and inline, so that the host and a GPU give the same bytes. */
#ifndef DATA_IMAGE_EFFECTS_H
#define DATA_IMAGE_EFFECTS_H

#include "core/random.h"

#include <stdbool.h>

enum {
    EFFECT_BITS = 16,
    EFFECT_ONE = 1 << EFFECT_BITS, /* in fixed point */
    MOST_EFFECTS = 5,              /* jitter's four, and TrivialAugment's one */
    GREY_LEVELS = 256,
    EFFECT_MOST_CHANNELS = 3,
};

enum effect_kind {
    /* These map each value through a table, the first three by the image's histogram. */
    EFFECT_CONTRAST,
    EFFECT_AUTOCONTRAST,
    EFFECT_EQUALIZE,
    EFFECT_BRIGHTNESS,
    EFFECT_POSTERIZE,
    EFFECT_SOLARIZE,
    /* These make each pixel of a new image. */
    EFFECT_SATURATION,
    EFFECT_HUE,
    EFFECT_SHARPNESS,
    EFFECT_AFFINE,
};

struct effect {
    enum effect_kind kind;
    /* A factor or hue's share of a turn, in fixed point; the bits to keep; or the least value to
     * invert. */
    int32_t amount;
    int64_t matrix[2][3]; /* times 2^32: the (x, y) that pixel (x, y, 1) is taken from */
};

struct effects {
    int count;
    struct effect items[MOST_EFFECTS];
};

struct byte_image {
    const uint8_t *pixels;
    int height, width, channels;
};

#define EFFECT_FUNCTION static inline HOST_AND_DEVICE

EFFECT_FUNCTION bool effect_has_table(const struct effect *effect)
{
    return effect->kind <= EFFECT_SOLARIZE;
}

EFFECT_FUNCTION bool effect_needs_histogram(const struct effect *effect)
{
    return effect->kind <= EFFECT_EQUALIZE;
}

EFFECT_FUNCTION uint8_t clamp_to_byte(int64_t value)
{
    return (uint8_t)(value < 0 ? 0 : value > UINT8_MAX ? UINT8_MAX : value);
}

/* `other` is in fixed point, and a factor of 0 gives it. */
EFFECT_FUNCTION uint8_t effect_blend(int value, int64_t other, int64_t factor)
{
    return clamp_to_byte((value * factor + (other * (EFFECT_ONE - factor) >> EFFECT_BITS)) >>
                         EFFECT_BITS);
}

EFFECT_FUNCTION int grey_of(const uint8_t *pixel, int channels)
{
    return channels == 1 ? pixel[0] : (2989 * pixel[0] + 5870 * pixel[1] + 1140 * pixel[2]) / 10000;
}

/* The bin of channel c's histogram that a pixel counts in. */
EFFECT_FUNCTION int effect_bin(const struct effect *effect, const uint8_t *pixel, int channels,
                               int c)
{
    return effect->kind == EFFECT_CONTRAST ? grey_of(pixel, channels) : pixel[c];
}

struct histogram_summary {
    int64_t count, sum;
    int least, most;
};

EFFECT_FUNCTION struct histogram_summary summarise_histogram(const int32_t *histogram)
{
    struct histogram_summary all = {0, 0, UINT8_MAX, 0};
    for (int value = 0; value < GREY_LEVELS; value++) {
        all.count += histogram[value];
        all.sum += (int64_t)value * histogram[value];
        all.least = histogram[value] && value < all.least ? value : all.least;
        all.most = histogram[value] ? value : all.most;
    }
    return all;
}

/* One channel's table. Its histogram is all zeros for an effect that needs none. */
EFFECT_FUNCTION void effect_fill_table(const struct effect *effect, const int32_t *histogram,
                                       uint8_t *table)
{
    const struct histogram_summary all = summarise_histogram(histogram);
    const int64_t mean = all.count ? all.sum * EFFECT_ONE / all.count : 0;
    const int64_t step = (all.count - histogram[all.most]) / UINT8_MAX;
    int64_t below = 0;
    for (int value = 0; value < GREY_LEVELS; below += histogram[value++]) {
        int64_t mapped = value;
        if (effect->kind == EFFECT_CONTRAST || effect->kind == EFFECT_BRIGHTNESS)
            mapped = effect_blend(value, mean, effect->amount);
        else if (effect->kind == EFFECT_AUTOCONTRAST && all.most > all.least)
            mapped = (value - all.least) * UINT8_MAX / (all.most - all.least);
        else if (effect->kind == EFFECT_EQUALIZE && step > 0)
            mapped = (below + step / 2) / step;
        else if (effect->kind == EFFECT_POSTERIZE)
            mapped = value & (0xff00 >> effect->amount);
        else if (effect->kind == EFFECT_SOLARIZE && value >= effect->amount)
            mapped = UINT8_MAX - value;
        table[value] = clamp_to_byte(mapped);
    }
}

/* The hue goes round six sides, each as long as the spread of the pixel's values. */
EFFECT_FUNCTION void turn_hue(const uint8_t *rgb, int32_t turn, uint8_t *out)
{
    const int r = rgb[0], g = rgb[1], b = rgb[2];
    const int most = r > g ? (r > b ? r : b) : g > b ? g : b;
    const int spread = most - (r < g ? (r < b ? r : b) : g < b ? g : b);
    const int side = spread * EFFECT_ONE, round = 6 * side;
    const int before = most == r ? g - b : most == g ? 2 * spread + b - r : 4 * spread + r - g;
    const int hue = before * EFFECT_ONE + 6 * spread * turn + round;
    for (int c = 0; c < 3; c++) {
        const int at = spread ? (hue + (5 - 2 * c) * side) % round : 0;
        const int nearer = at < 4 * side - at ? at : 4 * side - at;
        const int fall = nearer < 0 ? 0 : nearer > side ? side : nearer;
        out[c] = (uint8_t)((most * EFFECT_ONE - fall + EFFECT_ONE / 2) >> EFFECT_BITS);
    }
}

/* The edges stay as they are. */
EFFECT_FUNCTION uint8_t sharpened(struct byte_image from, int y, int x, const uint8_t *value,
                                  int32_t factor)
{
    if (y == 0 || x == 0 || y == from.height - 1 || x == from.width - 1)
        return *value;
    int sum = 4 * *value;
    for (int64_t row = -1; row <= 1; row++) {
        const uint8_t *middle = value + row * from.width * from.channels;
        sum += middle[-from.channels] + *middle + middle[from.channels];
    }
    const int64_t blurred = (sum + 6) / 13;
    return effect_blend(*value, blurred * EFFECT_ONE, factor);
}

/* Bilinear, with black outside. */
EFFECT_FUNCTION void warp_pixel(const struct effect *effect, struct byte_image from, int y, int x,
                                uint8_t *out)
{
    enum { BITS = 11, ONE = 1 << BITS };
    int64_t at[2];
    for (int axis = 0; axis < 2; axis++) {
        const int64_t *row = effect->matrix[axis];
        at[axis] = (row[0] * x + row[1] * y + row[2]) >> (2 * EFFECT_BITS - BITS);
    }
    const int right = (int)(at[0] & (ONE - 1)), lower = (int)(at[1] & (ONE - 1));
    int sums[EFFECT_MOST_CHANNELS] = {0};
    for (int tap = 0; tap < 4; tap++) {
        const int64_t column = (at[0] >> BITS) + tap % 2, row = (at[1] >> BITS) + tap / 2;
        if (column < 0 || column >= from.width || row < 0 || row >= from.height)
            continue;
        const int weight = (tap % 2 ? right : ONE - right) * (tap / 2 ? lower : ONE - lower);
        const uint8_t *pixel = from.pixels + (row * from.width + column) * from.channels;
        for (int c = 0; c < EFFECT_MOST_CHANNELS; c++)
            sums[c] += c < from.channels ? weight * pixel[c] : 0;
    }
    for (int c = 0; c < EFFECT_MOST_CHANNELS; c++) {
        if (c < from.channels)
            out[c] = (uint8_t)((sums[c] + ONE * ONE / 2) >> 2 * BITS);
    }
}

/* For an effect that has no table. Saturation and hue take RGB. */
EFFECT_FUNCTION void effect_pixel(const struct effect *effect, struct byte_image from, int y, int x,
                                  uint8_t *out)
{
    const uint8_t *pixel = from.pixels + ((int64_t)y * from.width + x) * from.channels;
    if (effect->kind == EFFECT_AFFINE) {
        warp_pixel(effect, from, y, x, out);
    } else if (effect->kind == EFFECT_HUE) {
        turn_hue(pixel, effect->amount, out);
    } else if (effect->kind == EFFECT_SHARPNESS) {
        for (int c = 0; c < from.channels; c++)
            out[c] = sharpened(from, y, x, pixel + c, effect->amount);
    } else {
        const int64_t grey = grey_of(pixel, 3);
        for (int c = 0; c < 3; c++)
            out[c] = effect_blend(pixel[c], grey * EFFECT_ONE, effect->amount);
    }
}

#endif
