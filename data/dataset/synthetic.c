/* Data that is made up as it is read, for benchmarks. */
#include "core/random.h"
#include "data/classes.h"
#include "data/dataset/state.h"
#include "util/numeric.h"

#include <string.h>

static struct random stream_of(int64_t sample, bool for_targets)
{
    return random_stream(0, RANDOM_SYNTHETIC, (uint64_t)sample, for_targets);
}

/* Uniform from 0 to 1, four to a draw. */
static void draw_floats(struct random random, float *values, int64_t count)
{
    uint64_t bits = 0;
    for (int64_t i = 0; i < count; i++, bits >>= 16) {
        bits = i % 4 ? bits : random_next(&random);
        values[i] = (float)(bits & UINT16_MAX) * 0x1p-16F;
    }
}

void synthesise_pixels(int64_t sample, struct image image)
{
    struct random random = stream_of(sample, false);
    if (image.shape.type == RONDO_PIXEL_FLOAT) {
        draw_floats(random, image.pixels, image_values(image.shape));
        return;
    }
    uint8_t *out = image.pixels;
    int64_t left = image_bytes(image.shape);
    uint64_t bits = random_next(&random);
    for (; left > 8; left -= 8, out += 8, bits = random_next(&random))
        memcpy(out, &bits, sizeof bits);
    memcpy(out, &bits, (size_t)left);
}

void synthesise_targets(const rondo_dataset_info *info, int64_t sample, struct image image)
{
    float *values = image.pixels;
    const int64_t count = image_values(image.shape);
    draw_floats(stream_of(sample, true), values, count);
    const double choices = info->task == RONDO_TASK_SEGMENT       ? (double)info->classes
                           : info->task == RONDO_TASK_MULTI_LABEL ? 2
                                                                  : 0;
    for (int64_t i = 0; choices > 0 && i < count; i++)
        values[i] = (float)(int32_t)(values[i] * choices);
}

static rondo_status make_targets(rondo_dataset *dataset)
{
    const rondo_dataset_info *info = &dataset->info;
    if (task_has_rows(info->task)) {
        const struct image_shape rows = {SYNTHETIC_ROWS, 1, info->classes, RONDO_PIXEL_FLOAT};
        TRY(ALLOCATE(&dataset->targets, image_values(rows)));
        synthesise_targets(info, 0, (struct image){rows, dataset->targets});
    }
    TRY(dataset_describe_as(dataset, "synthetic data"));
    return task_is_dense(info->task) ? dataset_survey_targets(dataset, NULL) : RONDO_OK;
}

rondo_status rondo_dataset_synthetic_as(const rondo_array_options *options, rondo_dataset **dataset)
{
    REQUIRE(dataset);
    *dataset = NULL;
    rondo_array_options o = RONDO_ARRAY_OPTIONS_INIT;
    TRY(options_adopt(&o, options, "rondo_array_options"));
    rondo_dataset_info info;
    TRY(describe_arrays(&o, "--shape", &info));
    if (o.samples < 1 || o.samples > INT64_MAX / 2 || o.classes < 1 || o.classes > MAX_CLASSES)
        return REFUSE("synthetic data needs a sample, and --classes from 1 to %d", MAX_CLASSES);
    TRY(ALLOCATE(dataset, 1));
    (*dataset)->info = info;
    TRY_OR_DESTROY(make_targets(*dataset), rondo_dataset_close, dataset);
    return RONDO_OK;
}

rondo_status rondo_dataset_synthetic(int64_t samples, int64_t height, int64_t width,
                                     int64_t channels, int64_t classes, rondo_dataset **dataset)
{
    rondo_array_options options = RONDO_ARRAY_OPTIONS_INIT;
    options.samples = samples;
    options.height = height;
    options.width = width;
    options.channels = channels;
    options.classes = classes;
    return rondo_dataset_synthetic_as(&options, dataset);
}
