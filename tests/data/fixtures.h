/* What the data tests share. Under mpirun, what writes files does so on rank 0 alone; the next
 * collective call, such as opening the data, makes the others wait for it. */
#ifndef TESTS_DATA_FIXTURES_H
#define TESTS_DATA_FIXTURES_H

#include "data/dataset/dataset.h"
#include "data/loader/loader.h"
#include "tests/data/shard_writer.h"
#include "tests/support/test.h"
#include "util/memory.h"
#include "util/numeric.h"

#include <math.h>
#include <stdlib.h>

/* Numbered images are 12x10x3. Each begins with its number, and its label is that modulo 10. */
enum { HEIGHT = 12, WIDTH = 10, CHANNELS = 3, IMAGE_VALUES = HEIGHT * WIDTH * CHANNELS };

uint8_t numbered_pixel(int64_t number, int64_t value);
int64_t image_number(const void *image);
void write_numbered(const char *path, int64_t first, int64_t count);

/* Numbered images from 0 with these labels, and names if `classes` is not 0. */
void write_labelled(const char *path, int64_t count, const int32_t *labels, int64_t classes,
                    const char *const *names);

bool is_writer(void);
void wait_for_all(void);

/* Makes missing folders. */
void write_bytes(const char *path, const void *bytes, int64_t count);
void write_text(const char *path, const char *text);

struct bytes {
    uint8_t *data; /* release with free */
    int64_t count;
};
struct bytes read_bytes(const char *path);
void cut_file(const char *path, int64_t bytes_off);
bool file_exists(const char *path);

rondo_dataset_options options_for(const char *path);
rondo_dataset *open_with(rondo_dataset_options options);
rondo_dataset *open_data(const char *path);

/* Opening fails as bad input, with a message that contains both parts. */
void expect_refusal(rondo_dataset_options options, const char *part, const char *other_part);

/* One epoch. */
struct epoch {
    int64_t samples, image_bytes;
    uint8_t *images;
    int32_t *labels;
};

/* Asks for `batch` samples at a time, with three requests in flight. */
rondo_status try_epoch(rondo_dataset *dataset, struct loader_options options, int64_t number,
                       int64_t batch, struct epoch *epoch);
struct epoch read_epoch(rondo_dataset *dataset, struct loader_options options, int64_t number,
                        int64_t batch);
struct epoch read_in_order(rondo_dataset *dataset);
bool epochs_equal(struct epoch a, struct epoch b);
void epoch_free(struct epoch epoch);

/* The data is the numbered images 0 to count - 1, in order, with their labels. */
void expect_numbered(rondo_dataset *dataset, int64_t count);

/* Reading fails as bad input, with a message that contains both parts. Closes the data. */
void expect_read_failure(rondo_dataset *dataset, const char *part, const char *other_part);

/* `inputs` ends in NULL. */
rondo_pack_options packing(const char *const *inputs, const char *out);

#define SHUFFLED(...) ((struct loader_options){.training = true, .shuffle = true, __VA_ARGS__})
#define LIST(...) ((const char *const[]){__VA_ARGS__, NULL})

#endif
