/* Reading one data set the way that another was read. */
#include "tests/data/arrays.h"
#include "tests/data/fixtures.h"

static const char *write_file(const char *name, struct test_array images, const double *labels)
{
    const char *path = test_path("%s.h5", name);
    put_array(path, images);
    put_array(path, (struct test_array){"/y", "i4", {images.dims[0]}, .values = labels});
    return path;
}

static rondo_preprocessing reading_of(rondo_dataset_options options)
{
    rondo_dataset *dataset = open_with(options);
    rondo_preprocessing preprocessing;
    ck_ok(rondo_dataset_check(dataset, (float[]){1, 1, 1}, (float[]){1, 1, 1}));
    ck_ok(rondo_dataset_preprocessing(dataset, &preprocessing));
    rondo_dataset_close(dataset);
    return preprocessing;
}

static rondo_dataset *open_following(const char *path, const rondo_preprocessing *preprocessing)
{
    rondo_dataset_options options = options_for(path);
    options.preprocessing = preprocessing;
    return open_with(options);
}

/* Closes both. */
static void expect_same(rondo_dataset *a, rondo_dataset *b)
{
    const struct epoch first = read_in_order(a), second = read_in_order(b);
    ck_assert(epochs_equal(first, second));
    epoch_free(first);
    epoch_free(second);
    rondo_dataset_close(a);
    rondo_dataset_close(b);
}

START_TEST(flags_are_followed_by_the_same_file_and_leave_its_pack_alone)
{
    char name[16];
    snprintf(name, sizeof name, "flags-%d", _i);
    struct test_array images = {"/x", "u1", .dims = {3, 5, 5}};
    if (_i == 1)
        memcpy(images.dims, (int64_t[]){3, 30, 0}, 3 * sizeof(int64_t));
    rondo_dataset_options options =
        options_for(write_file(name, images, _i == 2 ? (double[]){2, 3, 2} : NULL));
    if (_i == 0)
        options.layout = RONDO_LAYOUT_NCWH;
    if (_i == 1) {
        memcpy(options.shape, (int64_t[]){2, 5, 3}, sizeof options.shape);
        options.layout = RONDO_LAYOUT_NCHW;
    }
    if (_i == 2)
        options.label_base = 1;
    if (_i == 3)
        options.height = options.width = 3;
    if (_i == 4)
        options.channels = 3;
    const rondo_preprocessing preprocessing = reading_of(options);
    expect_same(open_with(options), open_following(options.path, &preprocessing));

    rondo_pack_options pack = packing(LIST(options.path), test_path("%s", name));
    pack.reading = &options;
    ck_ok(rondo_pack(&pack, NULL));
    expect_same(open_with(options), open_following(pack.out, &preprocessing));
}
END_TEST

START_TEST(matlab_s_labels_count_as_they_did_in_training)
{
    const char *paths[] = {test_path("whole-%d.mat", _i), test_path("subset-%d.mat", _i)};
    const double labels[2][3] = {{_i, _i + 1, _i + 2}, {_i + 1, _i + 2, _i + 2}};
    for (int i = 0; i < 2; i++) {
        const unsigned traits = i && _i ? 0 : MATLAB;
        put_array(paths[i], (struct test_array){"/x", "u1", {3, 5, 5}, .traits = traits});
        put_array(paths[i],
                  (struct test_array){"/y", "f8", {3}, .traits = traits, .values = labels[i]});
    }
    const rondo_preprocessing preprocessing = reading_of(options_for(paths[0]));
    rondo_dataset *subset = open_following(paths[1], &preprocessing);
    const rondo_dataset_info *info = rondo_dataset_describe(subset);
    ck_assert_int_eq(info->classes, 3);
    for (int k = 0; k < 3; k++)
        ck_assert_int_eq(info->class_counts[k], k);
    rondo_dataset_close(subset);
}
END_TEST

START_TEST(integers_are_read_on_the_training_data_s_scale)
{
    const double values[] = {0, 51, 102, 255}, units[] = {0, 0.2, 0.4, 1}, wide[] = {0, 1, 2, 256};
    const char *bytes =
        write_file("bytes", (struct test_array){"/x", "u1", {1, 2, 2}, .values = values}, NULL);
    const char *others[] = {
        write_file("longs", (struct test_array){"/x", "i8", {1, 2, 2}, .values = values}, NULL),
        write_file("floats", (struct test_array){"/x", "f4", {1, 2, 2}, .values = values}, NULL),
        write_file("units", (struct test_array){"/x", "f4", {1, 2, 2}, .values = units}, NULL),
    };
    for (int i = 0; i < COUNT_OF(others); i++) {
        const rondo_preprocessing preprocessing = reading_of(options_for(others[i]));
        expect_same(open_data(others[i]), open_following(bytes, &preprocessing));
    }
    const rondo_preprocessing preprocessing = reading_of(options_for(bytes));
    expect_same(open_data(bytes), open_following(others[0], &preprocessing));
    expect_read_failure(
        open_following(
            write_file("wide", (struct test_array){"/x", "u2", {1, 2, 2}, .values = wide}, NULL),
            &preprocessing),
        "wide.h5:/x, row 0", "outside 0 to 255");
}
END_TEST

START_TEST(grey_and_rgb_turn_into_each_other_and_nothing_else_does)
{
    rondo_dataset_options options = options_for(write_file(
        "rgb", (struct test_array){"/x", "u1", {1, 5, 5, 3}, .values = (double[75]){100, 200, 50}},
        NULL));
    options.channels = 1;
    rondo_dataset *dataset = open_with(options);
    const struct epoch grey = read_in_order(dataset);
    ck_assert(grey.image_bytes == 25 && grey.images[0] == 153 && grey.images[1] == 0);
    epoch_free(grey);
    rondo_dataset_close(dataset);
    options.path = write_file("bands", (struct test_array){"/x", "u1", .dims = {1, 5, 5, 4}}, NULL);
    expect_refusal(options, "have 4 channels, and cannot be given 1", "--channels");
}
END_TEST

START_TEST(a_damaged_preprocessing_is_refused)
{
    rondo_dataset_options options =
        options_for(write_file("plain", (struct test_array){"/x", "u1", .dims = {3, 5, 5}}, NULL));
    rondo_preprocessing preprocessing = reading_of(options);
    options.preprocessing = &preprocessing;
    *strstr(preprocessing.text, "apply") = 'x';
    expect_refusal(options, "how the data was read", "damaged");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("preprocessing");
    TCase *tests = test_case(suite, "preprocessing");
    tcase_add_loop_test(tests, flags_are_followed_by_the_same_file_and_leave_its_pack_alone, 0, 5);
    tcase_add_loop_test(tests, matlab_s_labels_count_as_they_did_in_training, 0, 2);
    tcase_add_test(tests, integers_are_read_on_the_training_data_s_scale);
    tcase_add_test(tests, grey_and_rgb_turn_into_each_other_and_nothing_else_does);
    tcase_add_test(tests, a_damaged_preprocessing_is_refused);
    return suite;
}
