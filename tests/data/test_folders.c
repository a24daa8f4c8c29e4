/* Packing class folders of photos, and reading the result. */
#include "data/image/encoded.h"
#include "tests/data/arrays.h"
#include "tests/data/pictures.h"

#include <unistd.h>

static rondo_dataset *pack_and_open(rondo_pack_options options)
{
    ck_ok(rondo_pack(&options, test_group()));
    return open_data(options.out);
}

START_TEST(a_messy_folder_is_packed)
{
    static const char *const names[] = {"Zebra/%d.JPG", "ant/%d.png", "ant b/nested/deep/%d.jpeg",
                                        "ant-é/%d"};
    for (int kind = 0; kind < PICTURE_KINDS; kind++) {
        char name[64];
        snprintf(name, sizeof name, names[kind % 4], kind);
        write_picture(test_path("messy/%s", name), kind, 40 + kind, 90 - kind);
    }
    write_text(test_path("messy/LICENSE"), "free");
    write_text(test_path("messy/ant/Thumbs.db"), "\1\2");
    write_text(test_path("messy/ant/._0.jpg"), "a resource fork");
    write_text(test_path("messy/__MACOSX/ant/0.jpg"), "another");
    write_text(test_path("messy/empty/.keep"), "");
    rondo_pack_options options = packing(LIST(test_path("messy/")), test_path("messy/packed"));
    options.shard_samples = 3;
    options.threads = 3;
    rondo_dataset *dataset = pack_and_open(options);
    if (is_writer())
        ck_contains(test_take_log(), "left out 2 of the files");
    const rondo_dataset_info *info = rondo_dataset_describe(dataset);
    ck_assert(info->samples == PICTURE_KINDS && info->files == 5 && info->classes == 5);
    ck_assert(info->height == 224 && info->width == 224 && info->channels == 3);
    for (int k = 0; k < 5; k++) {
        ck_assert_str_eq(info->class_names[k], LIST("Zebra", "ant", "ant b", "ant-é", "empty")[k]);
        ck_assert_int_eq(info->class_counts[k], ((int64_t[]){4, 4, 3, 3, 0})[k]);
    }
    const struct epoch epoch = read_in_order(dataset);
    for (int64_t i = 0; i < epoch.samples;
         i++) /* the centre of each is the picture's, as floats since some have 16 bits */
        ck_assert_float_eq_tol(
            ((float *)(epoch.images + i * epoch.image_bytes))[(112L * 224 + 112) * 3], 118.0 / 255,
            10.0 / 255);
    epoch_free(epoch);
    rondo_dataset_close(dataset);
}
END_TEST

START_TEST(photos_of_one_size_are_seen_whole)
{
    write_picture(test_path("even/a/1.png"), PNG_GREY, 9, 14);
    write_picture(test_path("even/b/1.png"), PNG_GREY, 9, 14);
    const rondo_pack_options pack = packing(LIST(test_path("even")), test_path("even.out"));
    rondo_dataset_close(pack_and_open(pack));
    rondo_dataset_options options = options_for(pack.out);
    for (int64_t channels = 1; channels <= 3; channels += 2) {
        rondo_dataset *dataset = open_with(options);
        const struct epoch epoch = read_in_order(dataset);
        ck_assert_int_eq(epoch.image_bytes, channels * 9 * 14);
        for (int64_t i = 0; i < 2 * epoch.image_bytes; i++)
            ck_assert_int_eq(epoch.images[i], picture_value(PNG_GREY, 9, 14, i / channels * 3));
        epoch_free(epoch);
        rondo_dataset_close(dataset);
        memcpy(options.photo_shape, (int64_t[]){9, 14, 3},
               sizeof options.photo_shape); /* a model's */
    }
}
END_TEST

START_TEST(photos_stay_as_they_are_unless_they_must_shrink)
{
    const struct bytes original = picture_file(JPEG_RGB, 200, 300);
    write_bytes(test_path("large/a/1.jpg"), original.data, original.count);
    write_picture(test_path("large/a/2.png"), PNG_RGB, 400, 600);
    rondo_pack_options options = packing(LIST(test_path("large")), test_path("large.300"));
    options.max_side = 300;
    rondo_dataset_close(pack_and_open(options));
    const struct bytes shard = read_bytes(test_path("large.300/shard-00000-of-00001.h5"));
    ck_assert_ptr_nonnull(
        memmem(shard.data, (size_t)shard.count, original.data, (size_t)original.count));

    options = packing(LIST(test_path("large.300")), test_path("large.60"));
    options.max_side = 60;
    rondo_dataset *dataset = pack_and_open(options);
    const struct epoch epoch = read_in_order(dataset);
    ck_assert_int_eq(epoch.image_bytes, 40L * 60 * 3);
    int64_t error = 0;
    for (int64_t i = 0; i < 2 * epoch.image_bytes; i++)
        error = max64(error,
                      abs(epoch.images[i] - picture_value(PNG_RGB, 40, 60, i % epoch.image_bytes)));
    ck_assert_int_le(error, 8);
    epoch_free(epoch);
    rondo_dataset_close(dataset);
    free(shard.data);
    free(original.data);
}
END_TEST

START_TEST(an_unreadable_photo_stops_the_pack_or_is_skipped)
{
    for (int i = 0; i < 6; i++)
        write_picture(test_path("bad/a/%d.jpg", i), JPEG_RGB, 20, 20);
    cut_file(test_path("bad/a/3.jpg"), 30);
    write_text(test_path("bad/a/4.jpg"), "<html>Not found</html>");
    write_text(test_path("bad/a/5.jpg"), "GIF89a");
    rondo_pack_options options = packing(LIST(test_path("bad")), test_path("bad.out"));
    options.shard_samples = 2;
    options.threads = 2;
    ck_fails(rondo_pack(&options, test_group()), RONDO_ERROR_INPUT,
             "bad/a/3.jpg: the JPEG is cut off");
    ck_contains(rondo_error_message(), "--skip-unreadable");
    ck_assert(!is_writer() || !file_exists(options.out));

    options.skip_unreadable = true;
    rondo_dataset *dataset = pack_and_open(options);
    const char *log = test_take_log();
    for (int i = 0; i < 3 && is_writer(); i++)
        ck_contains(log, LIST("3.jpg",
                              "4.jpg: the file is not a " IMAGE_FORMATS " image: it is a web page",
                              "GIF")[i]);
    ck_assert(rondo_dataset_describe(dataset)->samples == 3 &&
              rondo_dataset_describe(dataset)->width == 20);
    epoch_free(read_in_order(dataset));
    rondo_dataset_close(dataset);
}
END_TEST

START_TEST(sets_agree_on_classes_when_one_lacks_a_class)
{
    for (int i = 0; i < 4; i++)
        write_picture(
            test_path("sets/%s/1.png", LIST("train/ant", "train/cat", "val/bee", "val/cat")[i]),
            PNG_RGB, 8, 8);
    rondo_pack_options options = packing(LIST(test_path("sets")), test_path("sets.train"));
    ck_fails(rondo_pack(&options, test_group()), RONDO_ERROR_INPUT, "splits, not classes");

    rondo_dataset *validation =
        pack_and_open(packing(LIST(test_path("sets/val")), test_path("sets.val")));
    options = packing(LIST(test_path("sets/train")), test_path("sets.train"));
    options.classes_from = test_path("sets.val");
    rondo_dataset *training = pack_and_open(options);
    const rondo_dataset_info *info = rondo_dataset_describe(training);
    ck_ok(dataset_match_classes(validation, info->classes, info->class_names));
    const struct epoch trained = read_in_order(training), scored = read_in_order(validation);
    ck_assert(trained.labels[0] == 0 && trained.labels[1] == 2);
    ck_assert(scored.labels[0] == 1 && scored.labels[1] == 2);
    epoch_free(trained);
    epoch_free(scored);
    rondo_dataset_close(training);
    rondo_dataset_close(validation);
}
END_TEST

START_TEST(folders_that_are_no_classes_are_pointed_out)
{
    const char *const *names = _i ? LIST("images", "masks") : LIST("test", "train");
    for (int i = 0; i < 2; i++)
        write_picture(test_path("download%d/%s/1.png", _i, names[i]), PNG_RGB, 8, 8);
    rondo_dataset_close(
        pack_and_open(packing(LIST(test_path("download%d", _i)), test_path("download%d.out", _i))));
    if (is_writer())
        ck_contains(test_take_log(), _i ? "as \"images\" is" : "named for splits");
}
END_TEST

START_TEST(folders_that_cannot_be_packed_are_explained)
{
    write_picture(test_path("flat/1.jpg"), JPEG_RGB, 8, 8);
    rondo_pack_options options = packing(LIST(test_path("flat")), test_path("never"));
    ck_fails(rondo_pack(&options, test_group()), RONDO_ERROR_INPUT, "for each class");
    write_picture(test_path("loop/a/1.jpg"), JPEG_RGB, 8, 8);
    if (is_writer())
        ck_assert_int_eq(symlink(".", test_path("loop/a/again")), 0);
    options.inputs = LIST(test_path("loop"));
    ck_fails(rondo_pack(&options, test_group()), RONDO_ERROR_INPUT, "link that loops");
}
END_TEST

/* Written by hand from the format's description, which later versions must keep reading. */
START_TEST(photo_shards_of_format_1_are_read_and_checked)
{
    const struct bytes file = picture_file(PNG_RGB, 6, 6);
    double values[512] = {0};
    for (int64_t i = 0; i < file.count; i++)
        values[i] = file.data[i];
    const double offsets[][3] = {
        {0, (double)file.count, 512}, {0, 600, 512}, {0, 9, 513}, {0, -1e18, 512}};
    const char *path = test_path("by hand %d.h5", _i);
    put_array(path, (struct test_array){"/photos", "u1", .dims = {512}, .values = values});
    put_array(path, (struct test_array){"/offsets", "i8", .dims = {3}, .values = offsets[_i]});
    put_array(path, (struct test_array){"/labels", "i4", .dims = {2}});
    put_attribute(path, "/", "rondo_format", 1);
    if (_i == 0)
        expect_read_failure(open_data(path), "row 1: the file is not a JPEG", path);
    else
        expect_refusal(options_for(path), "/offsets is damaged", path);
    free(file.data);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("folders");
    TCase *tests = test_case(suite, "folders");
    tcase_add_test(tests, a_messy_folder_is_packed);
    tcase_add_test(tests, photos_of_one_size_are_seen_whole);
    tcase_add_test(tests, photos_stay_as_they_are_unless_they_must_shrink);
    tcase_add_test(tests, an_unreadable_photo_stops_the_pack_or_is_skipped);
    tcase_add_test(tests, sets_agree_on_classes_when_one_lacks_a_class);
    tcase_add_loop_test(tests, folders_that_are_no_classes_are_pointed_out, 0, 2);
    tcase_add_test(tests, folders_that_cannot_be_packed_are_explained);
    tcase_add_loop_test(tests, photo_shards_of_format_1_are_read_and_checked, 0, 4);
    return suite;
}
