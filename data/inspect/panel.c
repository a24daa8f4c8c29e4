#include "data/inspect/panel.h"

#include "util/numeric.h"

#include <math.h>
#include <string.h>

enum { MOST_TRACES = 3, TRACE_ASPECT = 4 };

struct colour {
    uint8_t rgb[3];
};

static const struct colour unknown = {{160, 160, 160}}, paper = {{240, 240, 240}};

/* Black, then seven that Okabe and Ito chose for colour-blind eyes, and then any. */
static struct colour class_colour(int64_t class)
{
    static const struct colour first[] = {{{0, 0, 0}},     {{230, 159, 0}},  {{86, 180, 233}},
                                          {{0, 158, 115}}, {{240, 228, 66}}, {{0, 114, 178}},
                                          {{213, 94, 0}},  {{204, 121, 167}}};
    if (class < COUNT_OF(first))
        return class < 0 ? unknown : first[class];
    const uint32_t bits = (uint32_t) class * 0x9e3779b1U;
    return (struct colour){{(uint8_t)(bits >> 24), (uint8_t)(bits >> 16), (uint8_t)(bits >> 8)}};
}

/* Where a value lies in the range, from 0 to 1. */
static double fraction_of(struct value_range range, double value)
{
    const double span = range.most - range.least;
    return span > 0 ? fmin(1, fmax(0, (value - range.least) / span)) : 0;
}

static struct colour field_colour(struct value_range range, double value)
{
    static const double stops[][3] = {{30, 20, 90}, {35, 145, 140}, {250, 230, 40}, {250, 230, 40}};
    const double at = 2 * fraction_of(range, value), *low = stops[(int)at], *high = low + 3;
    struct colour colour;
    for (int c = 0; c < 3; c++)
        colour.rgb[c] = (uint8_t)lrint(low[c] + (at - floor(at)) * (high[c] - low[c]));
    return isnan(value) ? unknown : colour;
}

static void put(struct panel panel, int64_t y, int64_t x, struct colour colour)
{
    memcpy((uint8_t *)panel.page.pixels +
               ((panel.top + y) * panel.page.shape.width + panel.left + x) * 3,
           colour.rgb, sizeof colour.rgb);
}

static struct image shown_plane(const rondo_dataset_info *info, const void *values,
                                int64_t channels, rondo_pixel_type type)
{
    const struct image_shape shape = {info->height, info->width, channels, type};
    return (struct image){shape, (uint8_t *)values + info->depth / 2 * image_bytes(shape)};
}

/* Of the plane's pixel that a pixel of the panel shows. */
static int64_t first_value(struct panel panel, struct image_shape plane, int64_t y, int64_t x)
{
    return (y * plane.height / panel.height * plane.width + x * plane.width / panel.width) *
           plane.channels;
}

static struct value_range range_of(struct image plane, int64_t channel)
{
    struct value_range range = {INFINITY, -INFINITY};
    for (int64_t i = channel; i < image_values(plane.shape); i += plane.shape.channels) {
        range.least = fmin(range.least, image_value(plane, i));
        range.most = fmax(range.most, image_value(plane, i));
    }
    return range;
}

static void clear(struct panel panel)
{
    for (int64_t i = 0; i < panel.height * panel.width; i++)
        put(panel, i / panel.width, i % panel.width, paper);
}

/* Each column spans the values of its points and the next, so that no peak is lost. */
static void draw_trace(struct panel panel, struct image signal, int64_t channel,
                       struct value_range range, struct colour colour)
{
    const int64_t length = signal.shape.width;
    for (int64_t x = 0; x < panel.width; x++) {
        struct image part = signal;
        const int64_t first = x * length / panel.width;
        part.shape.width = min64(length - 1, (x + 1) * length / panel.width) + 1 - first;
        part.pixels = (uint8_t *)signal.pixels + first * image_pixel_bytes(signal.shape);
        const struct value_range span = range_of(part, channel);
        const double bottom = (double)(panel.height - 1);
        const int64_t last = lrint(bottom * (1 - fraction_of(range, span.least)));
        for (int64_t y = lrint(bottom * (1 - fraction_of(range, span.most)));
             y <= last && span.least <= span.most; y++)
            put(panel, y, x, colour);
    }
}

struct panel panel_sized(const rondo_dataset_info *info, int64_t side)
{
    const int64_t longer = max64(info->height, info->width);
    if (info->spatial_dims == 1)
        return (struct panel){.height = max64(1, side / TRACE_ASPECT), .width = side};
    return (struct panel){.height = max64(1, info->height * side / longer),
                          .width = max64(1, info->width * side / longer)};
}

/* Red, green and blue share a range. More channels are different quantities, and do not. */
static void find_ranges(struct image plane, struct value_range *ranges)
{
    const int64_t channels = plane.shape.channels;
    struct value_range all = {INFINITY, -INFINITY};
    for (int64_t c = 0; c < 3; c++) {
        ranges[c] = plane.shape.type == RONDO_PIXEL_UINT8 ? (struct value_range){0, UINT8_MAX}
                                                          : range_of(plane, channels < 3 ? 0 : c);
        all =
            (struct value_range){fmin(all.least, ranges[c].least), fmax(all.most, ranges[c].most)};
    }
    for (int64_t c = 0; channels == 3 && c < 3; c++)
        ranges[c] = all;
}

void panel_draw_input(struct panel panel, const rondo_dataset_info *info, const void *pixels)
{
    const struct image plane = shown_plane(info, pixels, info->channels, info->pixel_type);
    if (info->spatial_dims == 1) {
        clear(panel);
        for (int64_t c = min64(info->channels, MOST_TRACES) - 1; c >= 0; c--)
            draw_trace(panel, plane, c, range_of(plane, c), class_colour(c));
        return;
    }
    struct value_range ranges[3];
    find_ranges(plane, ranges);
    for (int64_t y = 0; y < panel.height; y++) {
        for (int64_t x = 0; x < panel.width; x++) {
            const int64_t first = first_value(panel, plane.shape, y, x);
            struct colour colour;
            for (int c = 0; c < 3; c++) {
                const float value = image_value(plane, first + (info->channels < 3 ? 0 : c));
                colour.rgb[c] = (uint8_t)lrint(UINT8_MAX * fraction_of(ranges[c], value));
            }
            put(panel, y, x, colour);
        }
    }
}

void panel_draw_mask(struct panel panel, const rondo_dataset_info *info, const int32_t *mask)
{
    const struct image plane = shown_plane(info, mask, 1, RONDO_PIXEL_FLOAT); /* as wide */
    const int32_t *classes = plane.pixels;
    for (int64_t y = 0; y < panel.height; y++) {
        for (int64_t x = 0; x < panel.width; x++)
            put(panel, y, x, class_colour(classes[first_value(panel, plane.shape, y, x)]));
    }
}

struct value_range field_range(const rondo_dataset_info *info, const float *field, int64_t column)
{
    return range_of(shown_plane(info, field, info->classes, RONDO_PIXEL_FLOAT), column);
}

void panel_draw_field(struct panel panel, const rondo_dataset_info *info, const float *field,
                      int64_t column, struct value_range range)
{
    const struct image plane = shown_plane(info, field, info->classes, RONDO_PIXEL_FLOAT);
    if (info->spatial_dims == 1) {
        clear(panel);
        draw_trace(panel, plane, column, range, class_colour(5));
        return;
    }
    for (int64_t y = 0; y < panel.height; y++) {
        for (int64_t x = 0; x < panel.width; x++) {
            const int64_t first = first_value(panel, plane.shape, y, x);
            put(panel, y, x, field_colour(range, image_value(plane, first + column)));
        }
    }
}
