#include "data/image/convert.h"

#include <float.h>
#include <math.h>
#include <string.h>

#define ALWAYS_INLINE static inline __attribute__((always_inline))

ALWAYS_INLINE uint64_t load_bits(const uint8_t *at, int bytes, bool swapped)
{
    uint16_t two;
    uint32_t four;
    uint64_t eight;
    switch (bytes) {
    case 1:
        return *at;
    case 2:
        memcpy(&two, at, sizeof two);
        return swapped ? __builtin_bswap16(two) : two;
    case 4:
        memcpy(&four, at, sizeof four);
        return swapped ? __builtin_bswap32(four) : four;
    default:
        memcpy(&eight, at, sizeof eight);
        return swapped ? __builtin_bswap64(eight) : eight;
    }
}

ALWAYS_INLINE double half_value(uint64_t bits)
{
    const uint64_t exponent = bits >> 10 & 31, fraction = bits & 1023;
    const uint64_t units = exponent ? (1024 + fraction) << (exponent - 1) : fraction;
    const double magnitude = exponent < 31 ? (double)units * 0x1p-24 : fraction ? NAN : INFINITY;
    return bits >> 15 ? -magnitude : magnitude;
}

ALWAYS_INLINE double load_number(const uint8_t *at, enum number_kind kind, int bytes, bool swapped)
{
    const uint64_t bits = load_bits(at, bytes, swapped);
    if (kind == NUMBER_UNSIGNED)
        return (double)bits;
    if (kind == NUMBER_SIGNED) {
        const uint64_t sign = (uint64_t)1 << (8 * bytes - 1);
        return (double)(int64_t)((bits ^ sign) - sign);
    }
    const union {
        uint32_t bits;
        float value;
    } single = {(uint32_t)bits};
    const union {
        uint64_t bits;
        double value;
    } wide = {bits};
    return bytes == 2 ? half_value(bits) : bytes == 4 ? single.value : wide.value;
}

double stored_number(const void *stored, struct number_type type, int64_t index)
{
    return load_number((const uint8_t *)stored + index * type.bytes, type.kind, type.bytes,
                       type.swapped);
}

/* Inlined for each width, so that the loop holds no choice but the kind and the byte order. */
ALWAYS_INLINE void convert_floats(const uint8_t *from, struct number_type type, int bytes,
                                  int64_t from_step, float *to, int64_t to_step, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        to[i * to_step] =
            (float)load_number(from + i * from_step * bytes, type.kind, bytes, type.swapped);
}

/* Converts `count` values that lie `from_step` apart to values `to_step` apart, from `first`. */
static void convert_run(const uint8_t *from, struct number_type type, int64_t from_step,
                        void *pixels, int64_t first, int64_t to_step, int64_t count)
{
    if (number_pixel_type(type) == RONDO_PIXEL_UINT8) {
        uint8_t *to = (uint8_t *)pixels + first;
        for (int64_t i = 0; i < count; i++)
            to[i * to_step] = from[i * from_step];
        return;
    }
    float *to = (float *)pixels + first;
    if (type.bytes == 1)
        convert_floats(from, type, 1, from_step, to, to_step, count);
    else if (type.bytes == 2)
        convert_floats(from, type, 2, from_step, to, to_step, count);
    else if (type.bytes == 4)
        convert_floats(from, type, 4, from_step, to, to_step, count);
    else
        convert_floats(from, type, 8, from_step, to, to_step, count);
}

static bool keeps_order(rondo_layout layout, struct image_shape shape)
{
    return layout == RONDO_LAYOUT_NHWC || (layout == RONDO_LAYOUT_NCHW && shape.channels == 1);
}

bool convert_is_copy(struct number_type type, rondo_layout layout, struct image_shape shape)
{
    const bool native_float = type.kind == NUMBER_FLOAT && type.bytes == 4 && !type.swapped;
    return keeps_order(layout, shape) &&
           (native_float || number_pixel_type(type) == RONDO_PIXEL_UINT8);
}

void convert_image(const void *stored, struct number_type type, rondo_layout layout,
                   struct image image)
{
    const int64_t height = image.shape.height, width = image.shape.width;
    const int64_t channels = image.shape.channels;
    if (convert_is_copy(type, layout, image.shape)) {
        memcpy(image.pixels, stored, (size_t)image_bytes(image.shape));
        return;
    }
    if (keeps_order(layout, image.shape)) {
        convert_run(stored, type, 1, image.pixels, 0, 1, image_values(image.shape));
        return;
    }
    const bool by_rows = layout == RONDO_LAYOUT_NCHW;
    for (int64_t y = 0; y < height; y++) {
        for (int64_t c = 0; c < channels; c++) {
            const int64_t start = c * height * width + (by_rows ? y * width : y);
            convert_run((const uint8_t *)stored + start * type.bytes, type, by_rows ? 1 : height,
                        image.pixels, y * width * channels + c, channels, width);
        }
    }
}

bool image_is_finite(struct image image)
{
    if (image.shape.type == RONDO_PIXEL_UINT8)
        return true;
    const float *values = image.pixels;
    const int64_t count = image_values(image.shape);
    int faults = 0;
    for (int64_t i = 0; i < count; i++)
        faults |= !(fabsf(values[i]) <= FLT_MAX);
    return !faults;
}
