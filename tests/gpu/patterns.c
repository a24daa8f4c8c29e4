#include "tests/gpu/patterns.h"

#include "core/random.h"
#include "tests/data/shard_writer.h"
#include "util/memory.h"

#include <math.h>
#include <stdlib.h>

static void rng_key(uint8_t *pixel, int64_t height, int64_t width, int label, struct random *random)
{
    const int direction = label / PATTERN_CHANNELS, brightest = label % PATTERN_CHANNELS;
    const double angle = M_PI * direction * PATTERN_CHANNELS / PATTERN_CLASSES;
    const double phase = 2 * M_PI * random_uniform(random);
    for (int64_t y = 0; y < height; y++) {
        for (int64_t x = 0; x < width; x++) {
            const double stripe = sin(phase + 1.5 * (x * cos(angle) + y * sin(angle)));
            for (int c = 0; c < PATTERN_CHANNELS; c++)
                *pixel++ = (uint8_t)(50 + 50 * stripe + (c == brightest ? 40 : 0) +
                                     110 * random_uniform(random));
        }
    }
}

rondo_status patterns_write(const char *path, int64_t samples, int64_t height, int64_t width,
                            uint64_t seed)
{
    const int64_t sample_bytes = height * width * PATTERN_CHANNELS;
    struct random random = {seed};
    uint8_t *images = NULL;
    int32_t *labels = NULL;
    TRY(ALLOCATE(&images, samples * sample_bytes));
    rondo_status status = ALLOCATE(&labels, samples);
    if (status == RONDO_OK) {
        for (int64_t i = 0; i < samples; i++) {
            labels[i] = (int32_t)(i % PATTERN_CLASSES);
            rng_key(&images[i * sample_bytes], height, width, labels[i], &random);
        }
        const struct test_shard shard = {.samples = samples,
                                         .height = height,
                                         .width = width,
                                         .channels = PATTERN_CHANNELS,
                                         .pixel_type = RONDO_PIXEL_UINT8,
                                         .images = images,
                                         .labels = labels};
        status = test_shard_write(path, &shard);
    }
    free(images);
    free(labels);
    return status;
}
