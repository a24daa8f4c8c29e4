#include "tests/deploy/fixture.h"

#include "core/random.h"
#include "data/io.h"
#include "tests/data/shard_writer.h"
#include "util/file.h"
#include "util/memory.h"

#include <stdlib.h>

bool on_gpu(void)
{
    const char *device = getenv("RONDO_TEST_DEVICE");
    return device && strcmp(device, "cuda") == 0;
}

rondo_context_options context_options(void)
{
    rondo_context_options options = RONDO_CONTEXT_OPTIONS_INIT;
    options.device = on_gpu() ? RONDO_DEVICE_CUDA : RONDO_DEVICE_CPU;
    options.threads = 1;
    return options;
}

uint8_t pixel_at(int64_t index)
{
    return (uint8_t)random_mix((uint64_t)index);
}

static rondo_status write_shard_here(const char *path, struct images images)
{
    const int64_t values = images.samples * images.height * images.width * images.channels;
    uint8_t *pixels = NULL;
    int32_t *labels = NULL;
    struct names names = {0};
    ck_ok(ALLOCATE(&pixels, values));
    ck_ok(ALLOCATE(&labels, images.samples));
    for (int64_t i = 0; i < values; i++)
        pixels[i] = pixel_at(i);
    for (int64_t i = 0; i < images.samples; i++)
        labels[i] = (int32_t)(i % images.classes);
    for (int k = 0; k < images.classes; k++)
        ck_ok(names_add(&names, "class %d", k));
    const rondo_status status = test_shard_write(
        path, &(struct test_shard){images.samples, images.height, images.width, images.channels,
                                   RONDO_PIXEL_UINT8, pixels, labels, images.classes,
                                   (const char *const *)names.items});
    names_free(&names);
    free(pixels);
    free(labels);
    return status;
}

const char *write_images(const char *name, struct images images)
{
    const char *path = test_path("%s", name);
    const bool writes = rondo_group_rank(test_group()) == 0;
    ck_ok(rondo_group_agree(test_group(), writes ? write_shard_here(path, images) : RONDO_OK));
    return path;
}

void write_file(const char *path, const void *bytes, size_t count)
{
    char *folder = NULL;
    ck_ok(format_text(&folder, "%.*s", (int)(io_base_name(path) - path), path));
    ck_ok(make_folders(folder));
    free(folder);
    remove(path); /* truncating it would make ext4 wait for the disk */
    FILE *file = fopen(path, "wb");
    ck_assert(file && fwrite(bytes, 1, count, file) == count && fclose(file) == 0);
}

uint8_t *read_file(const char *path, int64_t *bytes)
{
    struct buffer content = {0};
    ck_ok(io_read_file(path, INT32_MAX, &content, bytes));
    return content.data;
}

void bench_open(struct bench *bench, rondo_group *group, rondo_precision precision,
                const char *data)
{
    *bench = (struct bench){0};
    rondo_context_options options = context_options();
    options.precision = precision;
    ck_ok(rondo_context_open(&options, group, &bench->context));
    rondo_dataset_options reading = RONDO_DATASET_OPTIONS_INIT;
    reading.path = data;
    ck_ok(rondo_dataset_open(&reading, group, &bench->data));
    ck_ok(rondo_graph_create(&bench->graph));
}

void bench_close(struct bench *bench)
{
    rondo_model_destroy(bench->model);
    rondo_graph_destroy(bench->graph);
    rondo_dataset_close(bench->data);
    rondo_context_close(bench->context);
    *bench = (struct bench){0};
}

rondo_model_options bench_model_options(const struct bench *bench)
{
    static const float mean = 0.25F, std = 0.5F;
    rondo_model_options options = RONDO_MODEL_OPTIONS_INIT;
    options.graph = bench->graph;
    options.data = bench->data;
    options.mean = &mean;
    options.std = &std;
    options.mean_count = options.std_count = 1;
    return options;
}

float *logits_of(rondo_model *model, int64_t count, int64_t batch)
{
    const rondo_model_info *info = rondo_model_describe(model);
    const int64_t values = count * info->height * info->width * info->channels;
    uint8_t *pixels = NULL;
    float *logits = NULL;
    ck_ok(ALLOCATE(&pixels, values));
    ck_ok(ALLOCATE(&logits, count * info->classes));
    for (int64_t i = 0; i < values; i++)
        pixels[i] = pixel_at(i);
    rondo_predictor *predictor = NULL;
    ck_ok(rondo_predictor_create(model, batch, &predictor));
    ck_ok(rondo_predictor_run(predictor, pixels, count, logits));
    rondo_predictor_destroy(predictor);
    free(pixels);
    return logits;
}
