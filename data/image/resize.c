#include "data/image/resize.h"

#include "util/numeric.h"

#include <math.h>
#include <string.h>

/* Nothing here contracts or reorders sums, so every clone gives the same bits. */
#if defined(__x86_64__) && defined(__GLIBC__)
#define VECTORISED __attribute__((target_clones("avx2", "default")))
#else
#define VECTORISED
#endif

enum { LANES = 4 };
typedef float lanes __attribute__((vector_size(LANES * sizeof(float)), aligned(4), may_alias));

static double filter_radius(double length, int64_t outputs)
{
    return fmax(1, fabs(length) / (double)outputs);
}

static int64_t filter_taps(double length, int64_t outputs, int64_t inputs)
{
    return min64(inputs, (int64_t)ceil(2 * filter_radius(length, outputs)));
}

/* A negative length runs backwards from `start`. */
static void fill_filter(struct filter filter, double start, double length, int64_t outputs,
                        int64_t inputs)
{
    const double radius = filter_radius(length, outputs), step = length / (double)outputs;
    for (int64_t i = 0; i < outputs; i++) {
        /* In units of input indices, and kept inside the image, so some weight is above zero. */
        const double wanted = start + ((double)i + 0.5) * step - 0.5;
        const double centre = fmin(fmax(wanted, -0.5), (double)inputs - 0.5);
        const int64_t first =
            min64(max64(0, (int64_t)floor(centre - radius) + 1), inputs - filter.taps);
        float *weights = filter.weights + i * filter.taps, total = 0;
        for (int64_t t = 0; t < filter.taps; t++) {
            const float weight = (float)(radius - fabs((double)(first + t) - centre));
            weights[t] = weight > 0 ? weight : 0;
            total += weights[t];
        }
        for (int64_t t = 0; t < filter.taps; t++)
            weights[t] /= total;
        filter.first[i] = (int32_t)first;
    }
}

static void widen(double *start, double *length, int64_t outputs, int64_t inputs)
{
    const double margin = filter_radius(*length, outputs) - 0.5 * *length / (double)outputs;
    const double end = fmin((double)inputs, ceil(*start + *length + margin));
    *start = fmax(0, floor(*start - margin));
    *length = end - *start;
}

struct box resize_footprint(struct image_shape from, struct box box, struct image_shape to)
{
    widen(&box.top, &box.height, to.height, from.height);
    widen(&box.left, &box.width, to.width, from.width);
    return box;
}

static inline __attribute__((always_inline)) void
add_uint8_rows(const uint8_t *restrict rows, int64_t stride, const float *restrict weights,
               int64_t taps, bool first, float *restrict sums, int64_t count)
{
    for (int64_t i = 0; i < count; i++) {
        float sum = weights[0] * (float)rows[i];
        for (int64_t t = 1; t < taps; t++)
            sum += weights[t] * (float)rows[t * stride + i];
        sums[i] = first ? sum : sums[i] + sum;
    }
}

/* sums[count] = the weighted sum of `taps` rows that lie `stride` values apart. Training decodes
 * JPEGs at under twice the size wanted, so 2 to 4 taps are common, and get loops of their own. */
VECTORISED static void blend_uint8_rows(const uint8_t *rows, int64_t stride, const float *weights,
                                        int64_t taps, float *sums, int64_t count)
{
    if (taps == 2)
        add_uint8_rows(rows, stride, weights, 2, true, sums, count);
    else if (taps == 3)
        add_uint8_rows(rows, stride, weights, 3, true, sums, count);
    else if (taps == 4)
        add_uint8_rows(rows, stride, weights, 4, true, sums, count);
    else
        for (int64_t t = 0; t < taps; t++)
            add_uint8_rows(rows + t * stride, stride, weights + t, 1, t == 0, sums, count);
}

VECTORISED static void blend_float_rows(const float *restrict rows, int64_t stride,
                                        const float *restrict weights, int64_t taps,
                                        float *restrict sums, int64_t count)
{
    memset(sums, 0, (size_t)count * sizeof *sums);
    for (int64_t t = 0; t < taps; t++) {
        for (int64_t i = 0; i < count; i++)
            sums[i] += weights[t] * rows[t * stride + i];
    }
}

/* Works on LANES channels at once, so it reads and writes up to LANES - 1 values past the rows. */
static inline __attribute__((always_inline)) void blend_pixels(const float *restrict row,
                                                               struct filter filter, int64_t taps,
                                                               int64_t channels,
                                                               float *restrict out, int64_t width)
{
    for (int64_t x = 0; x < width; x++) {
        const float *weights = filter.weights + x * taps, *in = row + filter.first[x] * channels;
        for (int64_t c = 0; c < channels; c += LANES) {
            lanes sum = weights[0] * *(const lanes *)(in + c);
            for (int64_t t = 1; t < taps; t++)
                sum += weights[t] * *(const lanes *)(in + t * channels + c);
            *(lanes *)(out + x * channels + c) = sum;
        }
    }
}

VECTORISED static void blend_columns(const float *row, struct filter filter, int64_t channels,
                                     float *out, int64_t width)
{
    if (channels == 3 && filter.taps == 2)
        blend_pixels(row, filter, 2, 3, out, width);
    else if (channels == 3 && filter.taps == 3)
        blend_pixels(row, filter, 3, 3, out, width);
    else if (channels == 3 && filter.taps == 4)
        blend_pixels(row, filter, 4, 3, out, width);
    else
        blend_pixels(row, filter, filter.taps, channels, out, width);
}

/* The weights are positive and sum to 1, so no value needs clamping. */
VECTORISED static void round_row(const float *restrict row, uint8_t *restrict out, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        out[i] = (uint8_t)(int32_t)(row[i] + 0.5F);
}

rondo_status resize_plan(struct image_shape from, struct box box, struct image_shape to,
                         struct buffer *scratch, struct resizing *r)
{
    const struct box footprint = resize_footprint(from, box, to);
    r->left = (int64_t)footprint.left;
    r->span = (int64_t)footprint.width;
    r->down.taps = filter_taps(box.height, to.height, from.height);
    r->across.taps = filter_taps(box.width, to.width, r->span);
    const int64_t blended = r->span * to.channels + LANES, resized = to.width * to.channels + LANES;
    const int64_t words =
        to.height * (r->down.taps + 1) + to.width * (r->across.taps + 1) + blended + resized;
    TRY(buffer_reserve(scratch, words * (int64_t)sizeof(float)));
    r->down.first = (int32_t *)scratch->data;
    r->across.first = r->down.first + to.height;
    r->down.weights = (float *)(r->across.first + to.width);
    r->across.weights = r->down.weights + to.height * r->down.taps;
    r->blended = r->across.weights + to.width * r->across.taps;
    r->resized = r->blended + blended;
    memset(r->resized - LANES, 0, LANES * sizeof(float));
    fill_filter(r->down, box.top, box.height, to.height, from.height);
    const double left = box.left - footprint.left;
    fill_filter(r->across, box.mirrored ? left + box.width : left,
                box.mirrored ? -box.width : box.width, to.width, r->span);
    return RONDO_OK;
}

rondo_status resize_image(struct image from, struct box box, struct image to,
                          struct buffer *scratch)
{
    struct resizing r;
    TRY(resize_plan(from.shape, box, to.shape, scratch, &r));
    const int64_t channels = to.shape.channels, stride = from.shape.width * channels;
    const int64_t count = to.shape.width * channels;
    for (int64_t y = 0; y < to.shape.height; y++) {
        const int64_t start = r.down.first[y] * stride + r.left * channels;
        const float *weights = r.down.weights + y * r.down.taps;
        if (to.shape.type == RONDO_PIXEL_UINT8)
            blend_uint8_rows((const uint8_t *)from.pixels + start, stride, weights, r.down.taps,
                             r.blended, r.span * channels);
        else
            blend_float_rows((const float *)from.pixels + start, stride, weights, r.down.taps,
                             r.blended, r.span * channels);
        blend_columns(r.blended, r.across, channels, r.resized, to.shape.width);
        if (to.shape.type == RONDO_PIXEL_UINT8)
            round_row(r.resized, (uint8_t *)to.pixels + y * count, count);
        else
            memcpy((float *)to.pixels + y * count, r.resized, (size_t)count * sizeof(float));
    }
    return RONDO_OK;
}
