/* What the tests of deployment share. */
#ifndef TESTS_DEPLOY_FIXTURE_H
#define TESTS_DEPLOY_FIXTURE_H

#include "tests/support/test.h"

#include <rondo/rondo.h>

/* Whether RONDO_TEST_DEVICE asks for the simulated GPU. */
bool on_gpu(void);

/* One thread, on the device under test. */
rondo_context_options context_options(void);

struct images {
    int64_t samples, height, width, channels, classes;
};

/* Value `index` of all the images' pixels, in the order of a shard. */
uint8_t pixel_at(int64_t index);

/* Collective. Writes those pixels, labelled in turn and with the classes named "class 0" and so on,
 * and returns the file's path. */
const char *write_images(const char *name, struct images images);

/* Makes the file's folder if it is missing. */
void write_file(const char *path, const void *bytes, size_t count);

#endif
