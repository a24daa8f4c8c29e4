/* The sample is cut into a fixed number of parts, each summed by one rank. Adding the parts in
 * order then gives the same bits however they were shared out. */
#include "data/dataset/sample.h"

#include "util/memory.h"
#include "util/numeric.h"

#include <stdlib.h>

enum { PARTS = 32, MOST_IMAGES = 4096, MOST_VALUES = 1 << 26 };

/* Of the values that are not missing: their differences from the origin, the squares of those, and
 * their count. */
enum { SUM, SQUARES, COUNT, SUMS };

struct measurement {
    const rondo_dataset *dataset;
    struct sample_reader reader;
    struct image image;
    int64_t images;
    double *origin; /* [C]: the first pixel, which is subtracted so that squares do not cancel */
    double *sums;   /* [PARTS][C][SUMS] */
};

static rondo_status read_pick(struct measurement *m, int64_t pick)
{
    const int64_t sample = sample_pick(m->dataset->info.samples, m->images, pick);
    int32_t label = 0;
    return sample_read(m->dataset, &m->reader, sample, &(struct transform){0}, m->image.pixels,
                       &label);
}

static void add_image(const struct measurement *m, double *sums)
{
    const int64_t channels = m->image.shape.channels, values = image_values(m->image.shape);
    for (int64_t c = 0; c < channels; c++) {
        double sum = 0, squares = 0, count = 0;
        for (int64_t i = c; i < values; i += channels) {
            const double difference = image_value(m->image, i) - m->origin[c];
            if (isnan(difference))
                continue;
            count++;
            sum += difference;
            squares += difference * difference;
        }
        sums[SUMS * c + SUM] += sum;
        sums[SUMS * c + SQUARES] += squares;
        sums[SUMS * c + COUNT] += count;
    }
}

static rondo_status sum_own_parts(struct measurement *m)
{
    const int64_t channels = m->image.shape.channels;
    TRY(allocate_zeroed(&m->image.pixels, image_bytes(m->image.shape), 1));
    TRY(ALLOCATE(&m->origin, channels));
    TRY(ALLOCATE(&m->sums, channels * SUMS * PARTS));
    TRY(read_pick(m, 0));
    if (m->image.shape.type == RONDO_PIXEL_FLOAT)
        image_fill_missing(m->image, NULL);
    for (int64_t c = 0; c < channels; c++)
        m->origin[c] = isnan(image_value(m->image, c)) ? 0 : image_value(m->image, c);
    const rondo_group *group = m->dataset->group;
    for (int64_t part = rondo_group_rank(group); part < PARTS; part += rondo_group_size(group)) {
        const int64_t end = share_begin(m->images, PARTS, part + 1);
        for (int64_t pick = share_begin(m->images, PARTS, part); pick < end; pick++) {
            TRY(read_pick(m, pick));
            add_image(m, m->sums + part * channels * SUMS);
        }
    }
    return RONDO_OK;
}

static rondo_status measure(struct measurement *m, float *mean, float *std)
{
    const struct image_shape shape = m->image.shape;
    TRY(rondo_group_agree(m->dataset->group, sum_own_parts(m)));
    TRY(group_all_reduce(m->dataset->group, m->sums, (int)(shape.channels * SUMS * PARTS)));
    const double range = shape.type == RONDO_PIXEL_UINT8 ? 255 : 1;
    for (int64_t c = 0; c < shape.channels; c++) {
        double first = 0, second = 0, count = 0;
        for (int64_t part = 0; part < PARTS; part++)
            count += m->sums[(part * shape.channels + c) * SUMS + COUNT];
        for (int64_t part = 0; count > 0 && part < PARTS; part++) {
            first += m->sums[(part * shape.channels + c) * SUMS + SUM] / count;
            second += m->sums[(part * shape.channels + c) * SUMS + SQUARES] / count;
        }
        mean[c] = (float)((m->origin[c] + first) / range);
        std[c] = (float)(sqrt(fmax(0, second - first * first)) / range);
        if (!(std[c] > 0))
            std[c] = 1;
    }
    return RONDO_OK;
}

rondo_status rondo_dataset_measure(rondo_dataset *dataset, float *mean, float *std)
{
    REQUIRE(dataset);
    REQUIRE(mean);
    REQUIRE(std);
    struct measurement m = {.dataset = dataset, .image.shape = dataset_shape(dataset)};
    m.images = min64(min64(dataset->info.samples, MOST_IMAGES),
                     max64(PARTS, MOST_VALUES / image_values(m.image.shape)));
    const rondo_status status = measure(&m, mean, std);
    sample_reader_free(&m.reader);
    free(m.image.pixels);
    free(m.origin);
    free(m.sums);
    return status;
}
