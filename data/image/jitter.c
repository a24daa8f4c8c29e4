#include "data/image/jitter.h"

#include <stdlib.h>
#include <string.h>

/* ---- Drawing. */

static void add(struct effects *effects, enum effect_kind kind, int amount)
{
    effects->items[effects->count++] = (struct effect){.kind = kind, .amount = amount};
}

/* Grey has no saturation and no hue. */
static void add_scaled(struct effects *effects, struct image_shape shape, enum effect_kind kind,
                       double amount)
{
    if (shape.channels == 3 || (kind != EFFECT_SATURATION && kind != EFFECT_HUE))
        add(effects, kind, (int)lrint(amount * EFFECT_ONE));
}

/* A pixel at p is taken from linear x (p - centre) + centre - shift. All are (x, y). */
struct warp {
    double linear[2][2], centre[2], shift[2];
};

static void add_warp(struct effects *effects, struct warp warp)
{
    add(effects, EFFECT_AFFINE, 0);
    for (int axis = 0; axis < 2; axis++) {
        const double *row = warp.linear[axis], *centre = warp.centre;
        const double terms[] = {row[0], row[1],
                                centre[axis] - warp.shift[axis] - row[0] * centre[0] -
                                    row[1] * centre[1]};
        for (int i = 0; i < 3; i++)
            effects->items[effects->count - 1].matrix[axis][i] =
                llrint(ldexp(terms[i], 2 * EFFECT_BITS));
    }
}

/* Shears hold the image's top left corner, and a rotation its centre. */
static struct warp warp_of(struct image_shape shape, enum trivial_operation operation, double share)
{
    struct warp warp = {.linear = {{1, 0}, {0, 1}}, .centre = {-0.5, -0.5}};
    const double angle = share * 0.75 * M_PI;
    if (operation == TRIVIAL_SHEAR_X)
        warp.linear[0][1] = 0.99 * share;
    else if (operation == TRIVIAL_SHEAR_Y)
        warp.linear[1][0] = 0.99 * share;
    else if (operation != TRIVIAL_ROTATE)
        warp.shift[operation == TRIVIAL_TRANSLATE_Y] = trunc(32 * share);
    else
        warp = (struct warp){
            .linear = {{cos(angle), -sin(angle)}, {sin(angle), cos(angle)}},
            .centre = {(double)(shape.width - 1) / 2, (double)(shape.height - 1) / 2}};
    return warp;
}

void effects_add_trivial(struct effects *effects, struct image_shape shape,
                         enum trivial_operation operation, int level)
{
    static const enum effect_kind scaled[] = {EFFECT_BRIGHTNESS, EFFECT_SATURATION, EFFECT_CONTRAST,
                                              EFFECT_SHARPNESS};
    const double share = level / (TRIVIAL_LEVELS - 1.0);
    if (operation == TRIVIAL_IDENTITY)
        return;
    if (operation <= TRIVIAL_ROTATE)
        add_warp(effects, warp_of(shape, operation, share));
    else if (operation <= TRIVIAL_SHARPNESS)
        add_scaled(effects, shape, scaled[operation - TRIVIAL_BRIGHTNESS], 1 + 0.99 * share);
    else if (operation == TRIVIAL_POSTERIZE)
        add(effects, EFFECT_POSTERIZE, 8 - (int)lrint(6 * fabs(share)));
    else if (operation == TRIVIAL_SOLARIZE)
        add(effects, EFFECT_SOLARIZE, UINT8_MAX - UINT8_MAX * abs(level) / (TRIVIAL_LEVELS - 1));
    else
        add(effects, operation == TRIVIAL_EQUALIZE ? EFFECT_EQUALIZE : EFFECT_AUTOCONTRAST, 0);
}

/* The four come in a random order. */
static void draw_jitter(struct image_shape shape, struct augment_strengths strengths,
                        struct random *random, struct effects *effects)
{
    enum effect_kind left[] = {EFFECT_BRIGHTNESS, EFFECT_CONTRAST, EFFECT_SATURATION, EFFECT_HUE};
    for (int count = 4; count > 0; count--) {
        const int64_t pick = random_below(random, count);
        const enum effect_kind kind = left[pick];
        left[pick] = left[count - 1];
        const double strength = kind == EFFECT_HUE ? strengths.hue_jitter : strengths.jitter;
        const double change = strength * (2 * random_uniform(random) - 1);
        if (strength > 0)
            add_scaled(effects, shape, kind, kind == EFFECT_HUE ? change : 1 + change);
    }
}

void effects_draw(struct image_shape shape, unsigned bits, struct augment_strengths strengths,
                  struct random *random, struct effects *effects)
{
    effects->count = 0;
    if (bits & RONDO_AUGMENT_TRIVIAL) {
        const int64_t operation = random_below(random, TRIVIAL_OPERATIONS);
        const int level = (int)random_below(random, TRIVIAL_LEVELS);
        effects_add_trivial(effects, shape, (enum trivial_operation)operation,
                            random_below(random, 2) ? level : -level);
    }
    if (bits & RONDO_AUGMENT_COLOR_JITTER)
        draw_jitter(shape, strengths, random, effects);
}

/* ---- Applying. Inlining gives grey and RGB loops of their own. */

#define INLINED static inline __attribute__((always_inline))

INLINED void map_values(struct effect effect, uint8_t *pixels, int64_t count, int channels)
{
    int32_t histograms[EFFECT_MOST_CHANNELS][GREY_LEVELS] = {0};
    uint8_t tables[EFFECT_MOST_CHANNELS][GREY_LEVELS];
    for (int64_t i = 0; effect_needs_histogram(&effect) && i < count; i++) {
        for (int c = 0; c < channels; c++)
            histograms[c][effect_bin(&effect, pixels + i * channels, channels, c)]++;
    }
    for (int c = 0; c < channels; c++)
        effect_fill_table(&effect, histograms[c], tables[c]);
    for (int64_t i = 0; i < count; i++, pixels += channels) {
        for (int c = 0; c < channels; c++)
            pixels[c] = tables[c][pixels[c]];
    }
}

INLINED void apply_one(struct effect effect, struct image image, int channels, uint8_t *copy)
{
    const struct byte_image from = {copy, (int)image.shape.height, (int)image.shape.width,
                                    channels};
    uint8_t *out = image.pixels;
    if (effect_has_table(&effect)) {
        map_values(effect, out, image.shape.height * image.shape.width, channels);
        return;
    }
    memcpy(copy, out, (size_t)image_bytes(image.shape));
    for (int y = 0; y < from.height; y++) {
        for (int x = 0; x < from.width; x++, out += channels)
            effect_pixel(&effect, from, y, x, out);
    }
}

rondo_status effects_apply(const struct effects *effects, struct image image,
                           struct buffer *scratch)
{
    for (int i = 0; i < effects->count; i++) {
        TRY(buffer_reserve(scratch, image_bytes(image.shape)));
        if (image.shape.channels == 3)
            apply_one(effects->items[i], image, 3, scratch->data);
        else
            apply_one(effects->items[i], image, 1, scratch->data);
    }
    return RONDO_OK;
}
