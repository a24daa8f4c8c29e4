#include "tests/deploy/fixture.h"

#include "core/file.h"
#include "core/memory.h"
#include "core/random.h"
#include "data/io.h"
#include "tests/data/shard_writer.h"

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
    FILE *file = fopen(path, "wb");
    ck_assert(file && fwrite(bytes, 1, count, file) == count && fclose(file) == 0);
}
