#include "tests/data/fixtures.h"

#include "core/random.h"
#include "data/io.h"
#include "util/file.h"

#include <libgen.h>
#include <limits.h>
#include <unistd.h>

enum { DEPTH = 3 };

uint8_t numbered_pixel(int64_t number, int64_t value)
{
    if (value < 3)
        return (uint8_t)(number >> 8 * value);
    return (uint8_t)(1 + random_mix((uint64_t)(number * IMAGE_VALUES + value)) % 255);
}

int64_t image_number(const void *image)
{
    const uint8_t *bytes = image;
    return bytes[0] | bytes[1] << 8 | bytes[2] << 16;
}

bool is_writer(void)
{
    return rondo_group_rank(test_group()) == 0;
}

void wait_for_all(void)
{
    ck_ok(rondo_group_agree(test_group(), RONDO_OK));
}

static void write_shard(const char *path, int64_t first, struct test_shard shard)
{
    if (!is_writer())
        return;
    uint8_t *images = NULL;
    int32_t *labels = NULL;
    ck_ok(ALLOCATE(&images, shard.samples * IMAGE_VALUES));
    ck_ok(ALLOCATE(&labels, shard.samples));
    for (int64_t i = 0; i < shard.samples; i++) {
        labels[i] = shard.labels ? shard.labels[i] : (int32_t)((first + i) % 10);
        for (int64_t value = 0; value < IMAGE_VALUES; value++)
            images[i * IMAGE_VALUES + value] = numbered_pixel(first + i, value);
    }
    shard.height = HEIGHT;
    shard.width = WIDTH;
    shard.channels = CHANNELS;
    shard.images = images;
    shard.labels = labels;
    ck_ok(test_shard_write(path, &shard));
    free(images);
    free(labels);
}

void write_numbered(const char *path, int64_t first, int64_t count)
{
    write_shard(path, first, (struct test_shard){.samples = count});
}

void write_labelled(const char *path, int64_t count, const int32_t *labels, int64_t classes,
                    const char *const *names)
{
    write_shard(path, 0,
                (struct test_shard){
                    .samples = count, .labels = labels, .classes = classes, .class_names = names});
}

void write_bytes(const char *path, const void *bytes, int64_t count)
{
    if (!is_writer())
        return;
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s", path);
    ck_ok(make_folders(dirname(folder)));
    FILE *file = fopen(path, "wb");
    ck_assert_ptr_nonnull(file);
    ck_assert_int_eq(fwrite(bytes, 1, (size_t)count, file), count);
    ck_assert_int_eq(fclose(file), 0);
}

void write_text(const char *path, const char *text)
{
    write_bytes(path, text, (int64_t)strlen(text));
}

struct bytes read_bytes(const char *path)
{
    struct buffer content = {0};
    int64_t count = 0;
    ck_ok(io_read_file(path, INT32_MAX, &content, &count));
    return (struct bytes){content.data, count};
}

void cut_file(const char *path, int64_t bytes_off)
{
    struct stat status;
    if (is_writer())
        ck_assert(stat(path, &status) == 0 && truncate(path, status.st_size - bytes_off) == 0);
}

bool file_exists(const char *path)
{
    return access(path, F_OK) == 0;
}

rondo_dataset_options options_for(const char *path)
{
    rondo_dataset_options options = RONDO_DATASET_OPTIONS_INIT;
    options.path = path;
    return options;
}

rondo_dataset *open_with(rondo_dataset_options options)
{
    rondo_dataset *dataset = NULL;
    ck_ok(rondo_dataset_open(&options, test_group(), &dataset));
    return dataset;
}

rondo_dataset *open_data(const char *path)
{
    return open_with(options_for(path));
}

void expect_refusal(rondo_dataset_options options, const char *part, const char *other_part)
{
    rondo_dataset *dataset = NULL;
    ck_fails(rondo_dataset_open(&options, test_group(), &dataset), RONDO_ERROR_INPUT, part);
    ck_contains(rondo_error_message(), other_part);
    ck_assert_ptr_null(dataset);
}

static rondo_status read_batches(struct loader *loader, int64_t number, int64_t batch,
                                 const struct epoch *epoch)
{
    const int64_t batches = ceil_div(epoch->samples, batch);
    for (int64_t i = 0; i < batches + DEPTH; i++) {
        const int64_t first = i * batch;
        if (i >= DEPTH)
            TRY(loader_wait(loader));
        if (i < batches)
            loader_submit(
                loader, (struct loader_request){number, first, min64(batch, epoch->samples - first),
                                                epoch->images + first * epoch->image_bytes,
                                                epoch->labels + first, NULL, NULL});
    }
    return RONDO_OK;
}

rondo_status try_epoch(rondo_dataset *dataset, struct loader_options options, int64_t number,
                       int64_t batch, struct epoch *epoch)
{
    const rondo_dataset_info *info = rondo_dataset_describe(dataset);
    epoch->samples = info->samples;
    epoch->image_bytes = info->height * info->width * info->channels *
                         (info->pixel_type == RONDO_PIXEL_UINT8 ? 1 : 4);
    ck_ok(ALLOCATE(&epoch->images, epoch->samples * epoch->image_bytes));
    ck_ok(ALLOCATE(&epoch->labels, epoch->samples));
    struct loader *loader = NULL;
    options.depth = DEPTH;
    TRY(loader_open(dataset, &options, &loader));
    const rondo_status status = read_batches(loader, number, batch, epoch);
    loader_close(loader);
    return status;
}

struct epoch read_epoch(rondo_dataset *dataset, struct loader_options options, int64_t number,
                        int64_t batch)
{
    struct epoch epoch;
    ck_ok(try_epoch(dataset, options, number, batch, &epoch));
    return epoch;
}

struct epoch read_in_order(rondo_dataset *dataset)
{
    return read_epoch(dataset, (struct loader_options){.threads = 2}, 0, 16);
}

bool epochs_equal(struct epoch a, struct epoch b)
{
    return a.samples == b.samples && a.image_bytes == b.image_bytes &&
           memcmp(a.images, b.images, (size_t)(a.samples * a.image_bytes)) == 0 &&
           memcmp(a.labels, b.labels, (size_t)a.samples * sizeof *a.labels) == 0;
}

void epoch_free(struct epoch epoch)
{
    free(epoch.images);
    free(epoch.labels);
}

void expect_numbered(rondo_dataset *dataset, int64_t count)
{
    const struct epoch epoch = read_in_order(dataset);
    ck_assert_int_eq(epoch.samples, count);
    ck_assert_int_eq(epoch.image_bytes, IMAGE_VALUES);
    int64_t wrong = 0;
    for (int64_t i = 0; i < count; i++) {
        wrong += epoch.labels[i] != i % 10;
        for (int64_t value = 0; value < IMAGE_VALUES; value++)
            wrong += epoch.images[i * IMAGE_VALUES + value] != numbered_pixel(i, value);
    }
    ck_assert_int_eq(wrong, 0);
    epoch_free(epoch);
}

void expect_read_failure(rondo_dataset *dataset, const char *part, const char *other_part)
{
    struct epoch epoch;
    ck_fails(try_epoch(dataset, (struct loader_options){.threads = 3}, 0, 16, &epoch),
             RONDO_ERROR_INPUT, part);
    ck_contains(rondo_error_message(), other_part);
    epoch_free(epoch);
    rondo_dataset_close(dataset);
}

rondo_pack_options packing(const char *const *inputs, const char *out)
{
    rondo_pack_options options = RONDO_PACK_OPTIONS_INIT;
    options.inputs = inputs;
    while (inputs[options.input_count])
        options.input_count++;
    options.out = out;
    return options;
}
