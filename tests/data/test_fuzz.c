/* Seeded, damaged input for the parsers that are rondo's own. Each must refuse it as bad input or
 * give a sound result; the sanitizers watch the memory. RONDO_FUZZ_ROUNDS lengthens the run. */
#include "tests/data/fixtures.h"

#include "data/hdf5/filters.h"
#include "data/pack/source.h"
#include "data/sniff.h"
#include "tests/data/mutate.h"

#include <zlib.h>

START_TEST(filters_survive)
{
    enum { WHOLE = 64 };
    static const int ids[] = {H5Z_FILTER_SHUFFLE, H5Z_FILTER_FLETCHER32, H5Z_FILTER_DEFLATE,
                              FILTER_LZF};
    uint8_t seeds[2][2 * WHOLE] = {{3, 1, 2, 3, 4, 0xe0, 40, 3, 0xc0, 9, 2, 7, 8, 9}};
    uLongf lengths[2] = {14, sizeof seeds[1]};
    ck_assert_int_eq(compress(seeds[1], &lengths[1], seeds[0], WHOLE), Z_OK);
    int64_t accepted = 0, refused = 0;
    struct random random = {1};
    for (int64_t round = 0; round < 100 * fuzz_rounds(); round++) {
        const int kind = (int)(round % 2);
        struct pipeline pipeline = {1 + (int)random_below(&random, 3), {0}};
        for (int i = 0; i < pipeline.count; i++)
            pipeline.ids[i] = ids[random_below(&random, 4)];
        const struct bytes input =
            mutate((struct bytes){seeds[kind], (int64_t)lengths[kind]}, &random);
        struct chunk chunk = {{input.data, input.count}, {0}, input.count};
        const rondo_status status = pipeline_undo(&pipeline, (uint32_t)random_below(&random, 3),
                                                  1 + (int)random_below(&random, 8), WHOLE, &chunk);
        accepted += status == RONDO_OK && chunk.bytes == WHOLE;
        refused += status == RONDO_ERROR_INPUT;
        free(chunk.data.data);
        free(chunk.spare.data);
    }
    ck_assert(accepted > 0 && refused > 0 && accepted + refused == 100 * fuzz_rounds());
}
END_TEST

START_TEST(sniffing_and_names_survive)
{
    static char seeds[][32] = {"\x89HDF\r\n\x1a\n", "<!doctype html>", "shard-00001-of-00002.h5",
                               "/:/a//b/:c"};
    struct random random = {2};
    int64_t shards = 0;
    for (int64_t round = 0; round < 20 * fuzz_rounds(); round++) {
        char *seed = seeds[round % COUNT_OF(seeds)], *text = NULL;
        const struct bytes input =
            mutate((struct bytes){(uint8_t *)seed, (int64_t)strlen(seed)}, &random);
        const struct sniffed found = sniff_bytes(input.data, input.count);
        ck_assert(found.words || found.kind == FILE_OTHER);
        ck_ok(format_text(&text, "%.*s", (int)input.count, (char *)input.data));
        int64_t index = 0, count = 0;
        if (shard_name_parse(text, &index, &count)) {
            ck_assert_str_eq(shard_name(index, count).text, text);
            shards++;
        }
        struct location location;
        if (location_parse(text, &location) == RONDO_OK)
            ck_assert(location.inside[0] == '/' && !strstr(location.inside, "//"));
        location_free(&location);
        free(text);
        free(input.data);
    }
    ck_assert_int_gt(shards, 0);
}
END_TEST

static rondo_status read_source(source_opener *open, const char *const *inputs)
{
    rondo_pack_options options = packing(inputs, NULL);
    const rondo_dataset_options preprocessing = options_for(NULL);
    options.reading = &preprocessing;
    struct source *source = NULL;
    rondo_status status = open(&options, NULL, &source);
    uint8_t *pixels = NULL;
    int32_t *labels = NULL;
    if (status == RONDO_OK) {
        ck_assert_int_lt(source->samples * source->sample_bytes, 1 << 20);
        ck_ok(ALLOCATE(&pixels, source->samples * source->sample_bytes));
        ck_ok(ALLOCATE(&labels, source->samples));
        status = source->read_pixels(source, 0, source->samples, pixels, labels);
    }
    for (int64_t i = 0; status == RONDO_OK && i < source->samples; i++)
        ck_assert_int_ge(labels[i], 0);
    source->close(source);
    names_free(&source->class_names);
    free(source);
    free(pixels);
    free(labels);
    return status;
}

/* Damages one of two files in each round. */
static void fuzz_source(source_opener *open, const char *const *inputs, const char *const paths[2],
                        const struct bytes seeds[2])
{
    struct random random = {3};
    int64_t accepted = 0;
    for (int64_t round = 0; round < fuzz_rounds(); round++) {
        const int victim = (int)(round % 2);
        const struct bytes input = mutate(seeds[victim], &random);
        write_bytes(paths[victim], input.data, input.count);
        write_bytes(paths[!victim], seeds[!victim].data, seeds[!victim].count);
        const rondo_status status = read_source(open, inputs);
        ck_assert(status == RONDO_OK || status == RONDO_ERROR_INPUT);
        accepted += status == RONDO_OK;
        free(input.data);
    }
    ck_assert(accepted > 0 && accepted < fuzz_rounds());
}

START_TEST(idx_survives)
{
    uint8_t images[16 + 12] = {0, 0, 8, 3, 0, 0, 0, 2, 0, 0, 0, 2, 0, 0, 0, 3};
    uint8_t labels[8 + 8] = {0, 0, 0x0d, 1, 0, 0, 0, 2, 0x40};
    const char *const *paths = LIST(test_path("images"), test_path("labels"));
    fuzz_source(source_open_idx, paths, paths,
                (struct bytes[]){{images, sizeof images}, {labels, sizeof labels}});
}
END_TEST

START_TEST(cifar_survives)
{
    static uint8_t records[2 * 3073], names[] = "a\nb\nc\nd\ne\nf\ng\nh\ni\nj\n";
    const char *const *paths = LIST(test_path("batch.bin"), test_path("batches.meta.txt"));
    fuzz_source(source_open_cifar, LIST(paths[0]), paths,
                (struct bytes[]){{records, sizeof records}, {names, sizeof names - 1}});
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("fuzz");
    TCase *tests = test_case(suite, "fuzz");
    tcase_add_test(tests, filters_survive);
    tcase_add_test(tests, sniffing_and_names_survive);
    tcase_add_test(tests, idx_survives);
    tcase_add_test(tests, cifar_survives);
    return suite;
}
