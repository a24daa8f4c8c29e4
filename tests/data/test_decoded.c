/* Not decoding twice: the cache of decoded photos, and shards that were packed decoded. */
#include "tests/data/pictures.h"

#include "data/dataset/state.h"

static const char *pack(const char *from, const char *name, bool decoded, int64_t max_side)
{
    const char *out = test_path("%s", name);
    rondo_pack_options options = packing(LIST(from), out);
    options.decoded = decoded;
    options.max_side = max_side;
    options.overwrite = true;
    ck_ok(rondo_pack(&options, test_group()));
    return out;
}

static const char *pack_photos_as(const char *name, bool decoded, int64_t max_side)
{
    write_photo_folder("photos");
    return pack(test_path("photos"), name, decoded, max_side);
}

static rondo_dataset *open_photos(const char *path, int64_t side, int64_t cache_bytes)
{
    rondo_dataset_options options = options_for(path);
    options.height = side;
    options.width = side + 3;
    options.decoded_cache_bytes = cache_bytes;
    return open_with(options);
}

static int64_t count_cached(const rondo_dataset *data)
{
    int64_t count = 0;
    for (int64_t key = 0; key < data->info.samples * KEYS_A_PHOTO; key++)
        count += decoded_cache_find(store_decoded_cache(data->store), key).pixels != NULL;
    return count;
}

static void expect_same_epochs(rondo_dataset *a, rondo_dataset *b, struct loader_options options,
                               int64_t epochs)
{
    for (int64_t epoch = 0; epoch < epochs; epoch++) {
        const struct epoch got = read_epoch(a, options, epoch, 5),
                           wanted = read_epoch(b, options, epoch, 5);
        ck_assert(epochs_equal(got, wanted));
        epoch_free(got);
        epoch_free(wanted);
    }
}

START_TEST(the_cache_changes_no_pixel_whether_it_fills_or_not)
{
    const char *shards = pack_photos_as("shards", false, 0);
    const int64_t side = 12 << _i % 3, bytes = _i < 3 ? 16 << 20 : 60 << 10;
    rondo_dataset *plain = open_photos(shards, side, 0), *cached = open_photos(shards, side, bytes);
    const unsigned augment = RONDO_AUGMENT_RESIZED_CROP | RONDO_AUGMENT_FLIP;
    expect_same_epochs(cached, plain, SHUFFLED(.threads = 2, .augment = augment), 12);
    expect_same_epochs(cached, plain, (struct loader_options){.threads = 2}, 2);
    wait_for_all();
    ck_assert_int_gt(count_cached(cached), 0);
    ck_assert(_i == 3 || (count_cached(cached) >= cached->info.samples) == (_i < 3));
    rondo_dataset_close(plain);
    rondo_dataset_close(cached);
}
END_TEST

START_TEST(ranks_find_what_another_decoded)
{
    rondo_dataset *data = open_photos(pack_photos_as("shards", false, 0), 16, 16 << 20);
    if (is_writer())
        epoch_free(read_in_order(data));
    wait_for_all();
    ck_assert_int_eq(count_cached(data), data->info.samples);
    rondo_dataset_close(data);
}
END_TEST

START_TEST(a_cache_past_the_hosts_memory_is_refused)
{
    rondo_dataset_options options = options_for(pack_photos_as("shards", false, 0));
    options.decoded_cache_bytes = (int64_t)1 << 50;
    expect_refusal(options, "--cache-decoded asks for", "ask for less");
}
END_TEST

START_TEST(decoded_shards_give_the_photos_pixels)
{
    const char *decoded = pack_photos_as("decoded", true, 0);
    rondo_dataset *files = open_photos(pack_photos_as("shards", false, 0), 24, 0);
    rondo_dataset *pixels = open_photos(decoded, 24, 0);
    rondo_dataset *again = open_photos(pack(decoded, "again", false, 0), 24, 0);
    expect_same_epochs(pixels, files, (struct loader_options){.threads = 1}, 1);
    expect_same_epochs(again, pixels, SHUFFLED(.augment = RONDO_AUGMENT_RESIZED_CROP), 2);
    rondo_dataset_close(files);
    rondo_dataset_close(pixels);
    rondo_dataset_close(again);
}
END_TEST

START_TEST(decoded_photos_keep_to_the_longest_side)
{
    rondo_dataset *data = open_photos(pack_photos_as("small", true, 40), 24, 0);
    const struct shard *shard = store_index(data->store)->shards;
    for (int64_t row = 0; row < shard->samples; row++)
        ck_assert_int_le(shard->offsets[row + 1] - shard->offsets[row], 16 + 40 * 40 * 3);
    ck_assert_int_gt(shard->offsets[shard->samples], shard->samples * 20 * 20 * 3);
    rondo_dataset_close(data);
}
END_TEST

START_TEST(a_decoded_photo_that_lies_about_its_size_is_refused)
{
    uint8_t file[16 + 12] = "RNDO\2\0\0\0\2\0\0\0\3";
    struct image_decoder decoder = {0};
    struct image_shape shape;
    ck_ok(decode_header(&decoder, file, sizeof file, &shape));
    ck_fails(decode_header(&decoder, file, sizeof file - 1, &shape), RONDO_ERROR_INPUT, "damaged");
    ck_fails(decode_header(&decoder, file, 10, &shape), RONDO_ERROR_INPUT, "cut off");
    memset(file + 4, 0xff, 12);
    ck_fails(decode_header(&decoder, file, sizeof file, &shape), RONDO_ERROR_INPUT, "damaged");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("decoded");
    TCase *all = test_case(suite, "all");
    tcase_add_loop_test(all, the_cache_changes_no_pixel_whether_it_fills_or_not, 0, 6);
    tcase_add_test(all, ranks_find_what_another_decoded);
    tcase_add_test(all, a_cache_past_the_hosts_memory_is_refused);
    tcase_add_test(all, decoded_shards_give_the_photos_pixels);
    tcase_add_test(all, decoded_photos_keep_to_the_longest_side);
    tcase_add_test(all, a_decoded_photo_that_lies_about_its_size_is_refused);
    return suite;
}
