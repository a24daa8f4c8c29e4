/* Labels against classes: the data's own, and a model's. */
#include "tests/data/arrays.h"
#include "tests/data/fixtures.h"

static const char *const digits[] = {"0", "1", "2", "3", "4", "5", "6", "7", "8", "9"};

/* The second of two shards has the label in row 4, so another rank than 0 may be the one to see it.
 */
static const char *write_with_label(const char *name, double label, bool named)
{
    write_numbered(test_path("%s/a.h5", name), 0, 20);
    const char *path = test_path("%s/b.h5", name);
    const double labels[] = {0, 1, 2, 3, label, 5};
    put_array(path, (struct test_array){"/images", "u1", .dims = {6, HEIGHT, WIDTH, CHANNELS}});
    put_array(path, (struct test_array){"/labels", "f4", .dims = {6}, .values = labels});
    if (named)
        put_texts(path, "/classes", 10, digits);
    return test_path("%s", name);
}

static const struct {
    double label;
    const char *words;
} bad_labels[] = {
    {10, "label 10 is not among"},     {255, "label 255 is not among"},
    {2.5, "label 2.5 is not a whole"}, {-1, "label -1 is negative"},
    {NAN, "label nan is not a class"}, {1e9, "label 1000000000 is past the limit"},
};

START_TEST(a_bad_label_is_named_by_file_row_and_value)
{
    char name[32];
    snprintf(name, sizeof name, "bad-%d", _i);
    expect_refusal(options_for(write_with_label(name, bad_labels[_i].label, true)),
                   "b.h5:/labels, row 4", bad_labels[_i].words);
}
END_TEST

START_TEST(a_label_outside_the_model_is_named)
{
    rondo_dataset *dataset =
        open_data(write_with_label(_i ? "255" : "10", bad_labels[_i].label, false));
    ck_assert_int_eq(rondo_dataset_describe(dataset)->classes, (int)bad_labels[_i].label + 1);
    if (_i && is_writer())
        ck_contains(test_take_log(), "245 have no samples");
    ck_fails(dataset_match_classes(dataset, 10, digits), RONDO_ERROR_INPUT, "b.h5:/labels, row 4");
    ck_contains(rondo_error_message(), bad_labels[_i].words);
    ck_ok(dataset_match_classes(dataset, 256, NULL));
    rondo_dataset_close(dataset);
}
END_TEST

START_TEST(classes_are_matched_by_name)
{
    const char *path = test_path("named.h5");
    write_labelled(path, 4, (int32_t[]){0, 2, 2, 0}, 3, LIST("cat", "unused", "émeu"));
    rondo_dataset *dataset = open_data(path);
    for (int again = 0; again < 2; again++) {
        ck_ok(dataset_match_classes(dataset, 4, LIST("ant", "émeu", "bee", "cat")));
        const struct epoch epoch = read_in_order(dataset);
        ck_assert(memcmp(epoch.labels, ((int32_t[]){3, 1, 1, 3}), 4 * sizeof(int32_t)) == 0);
        epoch_free(epoch);
    }
    ck_fails(dataset_match_classes(dataset, 3, LIST("cat", "dog", "elk")), RONDO_ERROR_INPUT,
             "row 1: the model has no class \"émeu\"");
    rondo_dataset_close(dataset);
}
END_TEST

START_TEST(a_repeated_name_matches_only_in_its_place)
{
    const char *path = test_path("cranes.h5");
    const char *const *names = LIST("crane", "crow", "crane");
    write_labelled(path, 3, (int32_t[]){2, 1, 0}, 3, names);
    rondo_dataset *dataset = open_data(path);
    ck_ok(dataset_match_classes(dataset, 3, names));
    const struct epoch epoch = read_in_order(dataset);
    ck_assert(memcmp(epoch.labels, ((int32_t[]){2, 1, 0}), 3 * sizeof(int32_t)) == 0);
    ck_fails(dataset_match_classes(dataset, 3, LIST("crane", "crane", "crow")), RONDO_ERROR_INPUT,
             "crane");
    epoch_free(epoch);
    rondo_dataset_close(dataset);
}
END_TEST

START_TEST(labels_from_one_are_never_taken_silently)
{
    const char *foreign = test_path("from one.h5"), *shard = test_path("shard from one.h5");
    const double labels[] = {1, 2, 3, 1};
    put_array(foreign, (struct test_array){"/x", "u1", .dims = {4, 8, 8}});
    put_array(foreign, (struct test_array){"/y", "i4", .dims = {4}, .values = labels});
    rondo_dataset_options options = options_for(foreign);
    expect_refusal(options, "run from 1 to 3", "--label-base 1");
    for (options.label_base = 0; options.label_base < 2; options.label_base++) {
        rondo_dataset *dataset = open_with(options);
        ck_assert_int_eq(rondo_dataset_describe(dataset)->classes, 4 - options.label_base);
        rondo_dataset_close(dataset);
    }

    write_labelled(shard, 3, (int32_t[]){1, 2, 3}, 0, NULL);
    rondo_dataset *dataset = open_data(shard);
    ck_assert_int_eq(strstr(test_take_log(), "--label-base 1") != NULL, is_writer());
    ck_fails(dataset_match_classes(dataset, 3, NULL), RONDO_ERROR_INPUT, "--label-base 1");
    rondo_dataset_close(dataset);

    options = options_for(test_path("from zero.h5"));
    options.label_base = 1;
    write_labelled(options.path, 3, (int32_t[]){1, 0, 2}, 0, NULL);
    expect_refusal(options, "row 1: the label 0", "leave out --label-base 1");
}
END_TEST

START_TEST(shards_must_name_the_same_classes)
{
    write_labelled(test_path("mixed/a.h5"), 1, (int32_t[]){0}, 2, LIST("ab", "c"));
    write_labelled(test_path("mixed/b.h5"), 1, (int32_t[]){0}, 2, LIST("a", "bc"));
    expect_refusal(options_for(test_path("mixed")), "b.h5 name different classes", "a.h5");
    write_labelled(test_path("latin.h5"), 1, (int32_t[]){0}, 1, LIST("caf\xe9"));
    expect_refusal(options_for(test_path("latin.h5")), "latin.h5", "not UTF-8");
}
END_TEST

static void expect_classes(rondo_dataset_options options, const int32_t *labels, int64_t classes,
                           const char *const *names)
{
    rondo_dataset *dataset = open_with(options);
    const rondo_dataset_info *info = rondo_dataset_describe(dataset);
    ck_assert_int_eq(info->classes, classes);
    ck_assert(!info->class_names == !names);
    for (int64_t k = 0; names && k < classes; k++)
        ck_assert_str_eq(info->class_names[k], names[k]);
    const struct epoch epoch = read_in_order(dataset);
    ck_assert_int_eq(memcmp(epoch.labels, labels, (size_t)info->samples * sizeof *labels), 0);
    epoch_free(epoch);
    rondo_dataset_close(dataset);
}

static const char *write_three(const char *name, const double *labels)
{
    const char *path = test_path("%s", name);
    put_array(path, (struct test_array){"/x", "u1", .dims = {3, 8, 8}});
    if (labels)
        put_array(path, (struct test_array){"/y", "i2", .dims = {3}, .values = labels});
    return path;
}

START_TEST(an_enum_or_flags_name_the_classes_but_not_for_format_1)
{
    const char *path = write_three(_i ? "flags.h5" : "enum.h5", _i ? (double[]){5, 0, 2} : NULL);
    if (_i) {
        put_numbers_attribute(path, "/y", "flag_values", "i2", 3, (double[]){2, 5, 0});
        put_text_attribute(path, "/y", "flag_meanings", "ice  land sea");
    } else {
        put_enum(path, "/y", 3, (int16_t[]){5, 0, 2}, LIST("land", "sea", "ice"));
    }
    rondo_dataset_options options = options_for(path);
    expect_classes(options, (int32_t[]){2, 0, 1}, 3, LIST("sea", "ice", "land"));
    rondo_dataset *dataset = open_with(options);
    dataset_read_as_before(dataset, false);
    ck_fails(dataset_match_classes(dataset, 6, NULL), RONDO_ERROR_INPUT, "preprocessing of");
    rondo_dataset_close(dataset);
    options.cf_attributes = RONDO_METADATA_IGNORE;
    expect_classes(options, (int32_t[]){5, 0, 2}, 6, NULL);
}
END_TEST

START_TEST(text_labels_are_classes_in_byte_order_across_shards)
{
    put_texts(write_three("text/a.h5", NULL), "/y", 3, LIST("émeu", "cat", "émeu"));
    put_texts(write_three("text/b.h5", NULL), "/species", 3, LIST("Dog", "cat", "ant"));
    expect_classes(options_for(test_path("text")), (int32_t[]){3, 2, 3, 0, 2, 1}, 4,
                   LIST("Dog", "ant", "cat", "émeu"));
    write_three("text/c.h5", (double[]){0, 1, 2});
    expect_refusal(options_for(test_path("text")), "c.h5:/y", "not of one kind");
    put_texts(write_three("gap.h5", NULL), "/y", 3, LIST("cat", "", "ant"));
    expect_refusal(options_for(test_path("gap.h5")), "row 1", "the label is empty");
}
END_TEST

START_TEST(minus_one_is_a_class_only_beside_plus_one)
{
    expect_refusal(options_for(write_three("signs/a.h5", (double[]){-1, -1, -1})), "row 0",
                   "-1 is negative");
    write_three("signs/b.h5", (double[]){1, -1, 1});
    expect_classes(options_for(test_path("signs")), (int32_t[]){0, 0, 0, 1, 0, 1}, 2, NULL);
    write_three("signs/c.h5", (double[]){1, 0, 1});
    expect_refusal(options_for(test_path("signs")), "a.h5:/y, row 0", "-1 is negative");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("classes");
    TCase *tests = test_case(suite, "classes");
    tcase_add_loop_test(tests, a_bad_label_is_named_by_file_row_and_value, 0, COUNT_OF(bad_labels));
    tcase_add_loop_test(tests, a_label_outside_the_model_is_named, 0, 2);
    tcase_add_test(tests, classes_are_matched_by_name);
    tcase_add_test(tests, a_repeated_name_matches_only_in_its_place);
    tcase_add_test(tests, labels_from_one_are_never_taken_silently);
    tcase_add_test(tests, shards_must_name_the_same_classes);
    tcase_add_loop_test(tests, an_enum_or_flags_name_the_classes_but_not_for_format_1, 0, 2);
    tcase_add_test(tests, text_labels_are_classes_in_byte_order_across_shards);
    tcase_add_test(tests, minus_one_is_a_class_only_beside_plus_one);
    return suite;
}
