/* What the tests of deployment share. */
#ifndef TESTS_DEPLOY_FIXTURE_H
#define TESTS_DEPLOY_FIXTURE_H

#include "tests/support/test.h"

#include <math.h>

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

/* Released with free. */
uint8_t *read_file(const char *path, int64_t *bytes);

/* Collective. The data is on the context's group, so a context without one works alone. */
struct bench {
    rondo_context *context;
    rondo_dataset *data;
    rondo_graph *graph;
    rondo_model *model;
};
void bench_open(struct bench *bench, rondo_group *group, rondo_precision precision,
                const char *data);
void bench_close(struct bench *bench);

/* Options for bench->graph on bench->data, with mean 0.25 and std 0.5. */
rondo_model_options bench_model_options(const struct bench *bench);

/* The model's logits for the first images of pixel_at, to be released with free. */
float *logits_of(rondo_model *model, int64_t count, int64_t batch);

/* Fails on NaN. */
#define ck_near(actual, expected, tolerance)                                                \
    do {                                                                                    \
        const double ck_actual = (actual), ck_expected = (expected);                        \
        ck_assert_msg(fabs(ck_actual - ck_expected) <= (tolerance), "%s is %.9g, not %.9g", \
                      #actual, ck_actual, ck_expected);                                     \
    } while (0)

#endif
