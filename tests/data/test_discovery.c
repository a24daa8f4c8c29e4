/* Choosing among a file's arrays, and asking where that cannot be done. */
#include "tests/data/arrays.h"
#include "tests/data/fixtures.h"

#define IMAGES(path, ...)                   \
    {                                       \
        path, "u1", .dims = { __VA_ARGS__ } \
    }
#define LABELS(path, ...)                   \
    {                                       \
        path, "i4", .dims = { __VA_ARGS__ } \
    }

static const double rising[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11};
static const double two_hot[] = {1, 0, 0, 1, 1, 1};

static const struct scenario {
    struct test_array arrays[5];
    const char *found, *refusal; /* part of the layout's words, or of the message */
    const char *also;            /* another part of the same */
    const char *inside, *labels; /* what follows FILE: in the path and in --labels */
    rondo_data_role role;
    int64_t shape[3];
} scenarios[] = {
#define USPS                                                                                      \
    IMAGES("/train/data", 20, 8, 8), LABELS("/train/target", 20), IMAGES("/test/data", 20, 8, 8), \
        LABELS("/test/target", 20)
    {{USPS}, .refusal = "/test/data (20x8x8 uint8), /train/data", .also = ".h5:/test/data"},
    {{USPS}, .role = RONDO_DATA_TRAINING, .found = "/train/data", .also = "/train/target"},
    {{USPS}, .role = RONDO_DATA_VALIDATION, .found = "/test/data", .also = "/test/target"},
    {{USPS},
     .inside = "/test/",
     .role = RONDO_DATA_TRAINING,
     .found = "/test/data",
     .also = "/test/target"},
    {{USPS}, .inside = "train/data", .found = "/train/data", .also = "/train/target"},
    {{USPS}, .inside = "/val", .refusal = "has no /val"},
    {{IMAGES("/Xtrain", 20, 8, 8), LABELS("/ytrain", 20), IMAGES("/xVal", 20, 8, 8),
      LABELS("/yVal", 20), IMAGES("/Xtest", 20, 8, 8)},
     .role = RONDO_DATA_VALIDATION,
     .found = "/xVal",
     .also = "/yVal"},
    {{IMAGES("/a/x", 20, 8, 8), LABELS("/a/t", 20), IMAGES("/b/x", 20, 8, 8),
      LABELS("/b/labels", 20)},
     .inside = "/a",
     .found = "/a/x",
     .also = "/a/t"},
    {{IMAGES("/images", 20, 8, 8, 3), IMAGES("/masks", 20, 8, 8), LABELS("/labels", 20),
      LABELS("/coarse_labels", 20)},
     .found = "images /images",
     .also = "labels /labels"},

#define TWO_LABELS IMAGES("/x", 20, 8, 8), LABELS("/coarse", 20), LABELS("/fine", 20)
    {{TWO_LABELS}, .refusal = "/coarse (20 int32), /fine", .also = "--labels"},
    {{TWO_LABELS}, .role = RONDO_DATA_VALIDATION, .refusal = "--val-labels"},
    {{TWO_LABELS}, .labels = "/fine", .found = "labels /fine"},

    /* Labels that do not fit are never replaced by something that does. */
    {{IMAGES("/images", 20, 8, 8, 1), LABELS("/labels", 19), LABELS("/fold", 20)},
     .refusal = "counts disagree",
     .also = "/labels (19 int32)"},
    {{IMAGES("/x", 20, 8, 8), LABELS("/y", 21), LABELS("/fold", 20)},
     .refusal = "counts disagree",
     .also = "/y (21"},
    {{IMAGES("/train/x", 20, 8, 8), LABELS("/train/t", 19), IMAGES("/test/x", 20, 8, 8),
      LABELS("/test/t", 20)},
     .role = RONDO_DATA_TRAINING,
     .refusal = "counts disagree",
     .also = "/train/t (19"},
    {{IMAGES("/x", 20, 8, 8)}, .refusal = "no labels", .also = "--labels FILE:/path"},
    {{IMAGES("/x", 12, 8, 8), {"/serial", "i4", .dims = {12}, .values = rising}},
     .refusal = "identifiers"},
    {{LABELS("/y", 20)}, .refusal = "no images", .also = "/y (20 int32)"},
    {{IMAGES("/video", 20, 5, 8, 8, 3), LABELS("/y", 20)}, .found = "ndhwc, 5x8x8x3"},

    /* Not for classification. */
    {{IMAGES("/images", 20, 8, 8, 3), IMAGES("/labels", 20, 8, 8)}, .found = "targets /labels"},
    {{IMAGES("/x", 20, 8, 8, 3), IMAGES("/m", 20, 8, 8, 1)}, .inside = "/x", .found = "targets /m"},
    {{IMAGES("/x", 20, 8, 8, 3), IMAGES("/masks", 20, 8, 8)}, .found = "targets /masks"},
    {{IMAGES("/x", 3, 8, 8), {"/y", "u1", .dims = {3, 2}, .values = two_hot}},
     .found = "labels /y"},
    {{IMAGES("/x", 20, 8, 8), LABELS("/y", 20, 4)}, .refusal = "row 0: 2 is neither"},

    /* Axes. */
    {{IMAGES("/images", 20, 3, 8, 8), LABELS("/labels", 20)}, .found = "NCHW, 8x8x3"},
    {{IMAGES("/images", 20, 4, 2, 3), LABELS("/labels", 20)}, .found = "NHWC, 4x2x3"},
    {{IMAGES("/images", 20, 13, 32, 32), LABELS("/labels", 20)}, .refusal = "--layout"},
    {{IMAGES("/x", 20, 13, 32, 32), LABELS("/y", 20)}, .found = "NCHW, 32x32x13"},
    {{IMAGES("/x", 20, 9, 9, 200), LABELS("/y", 20)}, .found = "NHWC, 9x9x200"},
    {{IMAGES("/x", 20, 8, 8, 8), LABELS("/y", 20)}, .refusal = "--layout nhwc or --layout nchw"},
    {{IMAGES("/x", 20, 3, 8, 3), LABELS("/y", 20)}, .refusal = "--layout"},
    {{IMAGES("/x", 20, 7, 8, 9), LABELS("/y", 20)}, .shape = {8, 9, 7}, .found = "NCHW, 8x9x7"},
    {{IMAGES("/x", 20, 192), LABELS("/y", 20)}, .refusal = "--shape 8x8x3"},
    {{IMAGES("/x", 20, 192), LABELS("/y", 20)}, .shape = {8, 8, 3}, .found = "--layout nchw"},
    {{IMAGES("/x", 20, 192), LABELS("/y", 20)},
     .shape = {8, 8, 1},
     .refusal = "--shape 8x8x1 does not fit"},
    {{IMAGES("/x", 20, 3, 64), LABELS("/y", 20)}, .shape = {8, 8, 3}, .found = "NCHW, 8x8x3"},
    {{IMAGES("/x", 20, 6, 8), LABELS("/y", 20)}, .shape = {8, 6, 1}, .refusal = "does not fit"},
};

START_TEST(arrays_are_chosen_or_asked_for)
{
    const struct scenario *scenario = &scenarios[_i];
    const char *file = test_path("%d.h5", _i), *also = scenario->also ? scenario->also : "";
    for (int i = 0; i < COUNT_OF(scenario->arrays) && scenario->arrays[i].path; i++)
        put_array(file, scenario->arrays[i]);
    rondo_dataset_options options =
        options_for(scenario->inside ? test_path("%d.h5:%s", _i, scenario->inside) : file);
    options.labels = scenario->labels ? test_path("%d.h5:%s", _i, scenario->labels) : NULL;
    options.role = scenario->role;
    memcpy(options.shape, scenario->shape, sizeof options.shape);
    if (scenario->refusal) {
        expect_refusal(options, scenario->refusal, also);
        ck_contains(rondo_error_message(), file);
        return;
    }
    rondo_dataset *dataset = open_with(options);
    ck_contains(rondo_dataset_describe(dataset)->layout, scenario->found);
    ck_contains(rondo_dataset_describe(dataset)->layout, also);
    rondo_dataset_close(dataset);
}
END_TEST

START_TEST(class_names_are_told_from_other_text)
{
    const char *file = test_path("names: 12:30.h5");
    put_array(file, (struct test_array)IMAGES("/set/x", 4, 8, 8));
    put_array(file, (struct test_array)LABELS("/set/y", 4));
    put_texts(file, "/set/label_texts", 4, LIST("a", "b", "c", "a"));
    put_texts(file, "/authors", 3, LIST("x", "y", "z"));
    put_texts(file, "/list_classes", 3, LIST("a", "b", "c"));
    rondo_dataset *dataset = open_data(test_path("names: 12:30.h5:/set"));
    ck_assert_int_eq(rondo_dataset_describe(dataset)->classes, 3);
    ck_assert_str_eq(rondo_dataset_describe(dataset)->class_names[2], "c");
    rondo_dataset_close(dataset);
}
END_TEST

START_TEST(paths_apply_to_every_shard_of_a_folder)
{
    for (int i = 0; i < 2; i++) {
        const struct test_array arrays[] = {TWO_LABELS, IMAGES("/z", 20, 6, 6)};
        for (int j = 0; j < COUNT_OF(arrays); j++)
            put_array(test_path("folder/%d.mat", i), arrays[j]);
    }
    rondo_dataset_options options = options_for(test_path("folder/:/z"));
    options.labels = test_path("folder/0.mat:/fine");
    expect_refusal(options, "are one file", "folder:/path");
    options.labels = test_path("folder:/fine");
    rondo_dataset *dataset = open_with(options);
    ck_assert(rondo_dataset_describe(dataset)->samples == 40 &&
              rondo_dataset_describe(dataset)->width == 6);
    rondo_dataset_close(dataset);
}
END_TEST

START_TEST(a_folder_of_several_splits_is_warned_of)
{
    write_numbered(test_path("both/test.h5"), 0, 2);
    write_numbered(test_path("both/train.h5"), 2, 2);
    rondo_dataset_close(open_data(test_path("both")));
    ck_contains(test_take_log(), "test.h5 are read as one data set");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("discovery");
    TCase *tests = test_case(suite, "discovery");
    tcase_add_loop_test(tests, arrays_are_chosen_or_asked_for, 0, COUNT_OF(scenarios));
    tcase_add_test(tests, class_names_are_told_from_other_text);
    tcase_add_test(tests, paths_apply_to_every_shard_of_a_folder);
    tcase_add_test(tests, a_folder_of_several_splits_is_warned_of);
    return suite;
}
