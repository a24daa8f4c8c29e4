/* From numbers as files store them to images in memory. */
#ifndef DATA_IMAGE_CONVERT_H
#define DATA_IMAGE_CONVERT_H

#include "data/image/image.h"

#include <float.h>
#include <math.h>

enum number_kind { NUMBER_UNSIGNED, NUMBER_SIGNED, NUMBER_FLOAT };

struct number_type {
    enum number_kind kind;
    int bytes;    /* 1, 2, 4 or 8; a float has at least 2 */
    bool swapped; /* its byte order is not this machine's */
};

#define HOST_IS_BIG_ENDIAN (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__)
#define UINT8_NUMBERS ((struct number_type){NUMBER_UNSIGNED, 1, false})

static inline rondo_pixel_type number_pixel_type(struct number_type type)
{
    return type.kind == NUMBER_UNSIGNED && type.bytes == 1 ? RONDO_PIXEL_UINT8 : RONDO_PIXEL_FLOAT;
}

enum { MOST_MISSING_VALUES = 9 };

/* How stored numbers stand for values, as the CF conventions have it: those in `missing` or outside
 * the valid range stand for none, and the rest for number * scale + offset. */
struct packing {
    double scale, offset;
    double valid_min, valid_max;
    double missing[MOST_MISSING_VALUES];
    int missing_count;
};

static inline bool packing_scales(const struct packing *packing)
{
    return packing->scale != 1 || packing->offset != 0;
}

/* NaN for a number that stands for no value. */
static inline double unpack_number(const struct packing *packing, double number)
{
    bool missing = number < packing->valid_min || number > packing->valid_max;
    for (int i = 0; i < packing->missing_count; i++)
        missing |= number == packing->missing[i];
    return missing ? NAN : number * packing->scale + packing->offset;
}

/* `stored` need not be aligned. */
double stored_number(const void *stored, struct number_type type, int64_t index);

/* Whether stored images are already as they should be in memory. */
bool convert_is_copy(struct number_type type, rondo_layout layout, struct image_shape shape);

/* Changes no number, but makes floats even of uint8. */
extern const struct packing as_floats;

/* Converts `count` values that lie `from_step` apart to values `to_step` apart, from `first`. */
void convert_run(const uint8_t *from, struct number_type type, const struct packing *packing,
                 int64_t from_step, void *pixels, int64_t first, int64_t to_step, int64_t count);

/* With a `packing`, which may be NULL, the image holds floats, and NaN where a value is missing. */
void convert_image(const void *stored, struct number_type type, const struct packing *packing,
                   rondo_layout layout, struct image image);

/* Copies an image to one of the same size, and perhaps of another type or with 1 and 3 channels
 * exchanged. `white` is the value in `from` that becomes 1 as a float, and 255 as uint8. */
void convert_pixels(struct image from, float white, struct image to);

/* Of floats from 0 to 65535. Release the result with free. */
rondo_status image_round_to_16_bits(struct image image, uint16_t **rounded);

/* Gives each NaN its channel's `fill`, or with NULL, the mean of the rest of that channel. Returns
 * how many there were. */
int64_t image_fill_missing(struct image image, const float *fill);

/* Whether no value is NaN, or of a greater magnitude than `limit`. */
bool image_is_within(struct image image, float limit);

static inline bool image_is_finite(struct image image)
{
    return image_is_within(image, FLT_MAX);
}

/* Whether any value is below `least` or above `most`, which NaN is not. */
bool image_exceeds(struct image image, float least, float most);

#endif
