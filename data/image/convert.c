#include "data/image/convert.h"

#include "util/memory.h"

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
                                  const struct packing *packing, int64_t from_step, float *to,
                                  int64_t to_step, int64_t count)
{
    const int64_t step = from_step * bytes;
    if (packing) {
        for (int64_t i = 0; i < count; i++)
            to[i * to_step] = (float)unpack_number(
                packing, load_number(from + i * step, type.kind, bytes, type.swapped));
        return;
    }
    for (int64_t i = 0; i < count; i++)
        to[i * to_step] = (float)load_number(from + i * step, type.kind, bytes, type.swapped);
}

const struct packing as_floats = {.scale = 1, .valid_min = -INFINITY, .valid_max = INFINITY};

void convert_run(const uint8_t *from, struct number_type type, const struct packing *packing,
                 int64_t from_step, void *pixels, int64_t first, int64_t to_step, int64_t count)
{
    if (!packing && number_pixel_type(type) == RONDO_PIXEL_UINT8) {
        uint8_t *to = (uint8_t *)pixels + first;
        for (int64_t i = 0; i < count; i++)
            to[i * to_step] = from[i * from_step];
        return;
    }
    float *to = (float *)pixels + first;
    if (type.bytes == 1)
        convert_floats(from, type, 1, packing, from_step, to, to_step, count);
    else if (type.bytes == 2)
        convert_floats(from, type, 2, packing, from_step, to, to_step, count);
    else if (type.bytes == 4)
        convert_floats(from, type, 4, packing, from_step, to, to_step, count);
    else
        convert_floats(from, type, 8, packing, from_step, to, to_step, count);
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

void convert_image(const void *stored, struct number_type type, const struct packing *packing,
                   rondo_layout layout, struct image image)
{
    const int64_t height = image.shape.height, width = image.shape.width;
    const int64_t channels = image.shape.channels;
    if (!packing && convert_is_copy(type, layout, image.shape)) {
        memcpy(image.pixels, stored, (size_t)image_bytes(image.shape));
        return;
    }
    if (keeps_order(layout, image.shape)) {
        convert_run(stored, type, packing, 1, image.pixels, 0, 1, image_values(image.shape));
        return;
    }
    const bool by_rows = layout == RONDO_LAYOUT_NCHW;
    for (int64_t y = 0; y < height; y++) {
        for (int64_t c = 0; c < channels; c++) {
            const int64_t start = c * height * width + (by_rows ? y * width : y);
            convert_run((const uint8_t *)stored + start * type.bytes, type, packing,
                        by_rows ? 1 : height, image.pixels, y * width * channels + c, channels,
                        width);
        }
    }
}

/* ITU-R BT.601's weights, as in Pillow and torchvision. */
static float luma(struct image image, int64_t pixel)
{
    return (float)(0.299 * image_value(image, 3 * pixel) +
                   0.587 * image_value(image, 3 * pixel + 1) +
                   0.114 * image_value(image, 3 * pixel + 2));
}

void convert_pixels(struct image from, float white, struct image to)
{
    const int64_t channels = to.shape.channels, given = from.shape.channels;
    for (int64_t pixel = 0, i = 0; pixel < to.shape.height * to.shape.width; pixel++) {
        for (int64_t c = 0; c < channels; c++, i++) {
            const float value =
                given > channels ? luma(from, pixel) : image_value(from, given == 1 ? pixel : i);
            if (to.shape.type == RONDO_PIXEL_UINT8)
                ((uint8_t *)to.pixels)[i] = (uint8_t)(value * 255.0 / white + 0.5);
            else
                ((float *)to.pixels)[i] = value / white;
        }
    }
}

rondo_status image_round_to_16_bits(struct image image, uint16_t **rounded)
{
    TRY(ALLOCATE(rounded, image_values(image.shape)));
    for (int64_t i = 0; i < image_values(image.shape); i++)
        (*rounded)[i] = (uint16_t)lrintf(fminf(image_value(image, i), UINT16_MAX));
    return RONDO_OK;
}

static float mean_of_present(const float *values, int64_t count, int64_t step)
{
    double sum = 0, present = 0;
    for (int64_t i = 0; i < count; i += step) {
        sum += isnan(values[i]) ? 0 : values[i];
        present += !isnan(values[i]);
    }
    return present > 0 ? (float)(sum / present) : NAN;
}

int64_t image_fill_missing(struct image image, const float *fill)
{
    int64_t missing = 0;
    const int64_t channels = image.shape.channels;
    for (int64_t c = 0; c < channels; c++) {
        float *values = (float *)image.pixels + c;
        const int64_t count = image_values(image.shape) - c;
        const float value = fill ? fill[c] : mean_of_present(values, count, channels);
        for (int64_t i = 0; i < count; i += channels) {
            missing += isnan(values[i]) != 0;
            values[i] = isnan(values[i]) ? value : values[i];
        }
    }
    return missing;
}

bool image_exceeds(struct image image, float least, float most)
{
    const float *values = image.pixels;
    const int64_t count = image.shape.type == RONDO_PIXEL_FLOAT ? image_values(image.shape) : 0;
    int faults = 0;
    for (int64_t i = 0; i < count; i++)
        faults |= (values[i] < least) | (values[i] > most);
    return faults;
}

bool image_is_within(struct image image, float limit)
{
    if (image.shape.type == RONDO_PIXEL_UINT8)
        return true;
    const float *values = image.pixels;
    const int64_t count = image_values(image.shape);
    int faults = 0;
    for (int64_t i = 0; i < count; i++)
        faults |= !(fabsf(values[i]) <= limit);
    return !faults;
}
