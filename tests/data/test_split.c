/* Holding samples out by class, and finding them again. */
#include "tests/data/fixtures.h"

#include <stdio.h>

enum { CLASSES = 4, MOST_SAMPLES = 400 };

static const struct {
    int64_t counts[CLASSES];
    double fraction;
    int64_t held[CLASSES];
    bool warns;
} splits[] = {
    {{100, 100, 100, 100}, 0.1, {10, 10, 10, 10}, false},
    {{392, 8, 0, 0}, 0.1, {39, 1, 0, 0}, false},
    {{394, 2, 2, 2}, 0.02, {5, 1, 1, 1}, false},
    {{94, 2, 2, 2}, 0.9, {87, 1, 1, 1}, false},
    {{50, 33, 17, 0}, 0.2, {10, 7, 3, 0}, false},
    {{99, 1, 0, 0}, 0.5, {50, 0, 0, 0}, true},
    {{10, 6, 2, 2}, 0.1, {1, 1, 0, 0}, true},
};

static const char *write_counts(const char *name, const int64_t *counts)
{
    int32_t labels[MOST_SAMPLES];
    int64_t samples = 0;
    for (int32_t k = 0; k < CLASSES; k++) {
        for (int64_t i = 0; i < counts[k]; i++)
            labels[samples++] = k;
    }
    const char *path = test_path("%s.h5", name);
    write_labelled(path, samples, labels, CLASSES, LIST("a", "b", "c", "d"));
    return path;
}

START_TEST(each_class_gives_its_share)
{
    char name[16];
    snprintf(name, sizeof name, "shares-%d", _i);
    rondo_dataset *kept = open_data(write_counts(name, splits[_i].counts)), *held = NULL;
    ck_ok(rondo_dataset_split_stratified(kept, splits[_i].fraction, 7, &held));
    for (int k = 0; k < CLASSES; k++) {
        ck_assert_int_eq(rondo_dataset_describe(held)->class_counts[k], splits[_i].held[k]);
        ck_assert_int_eq(rondo_dataset_describe(kept)->class_counts[k],
                         splits[_i].counts[k] - splits[_i].held[k]);
    }
    ck_assert_int_eq(strstr(test_take_log(), "on one side only") != NULL,
                     splits[_i].warns && is_writer());
    rondo_dataset_close(kept);
    rondo_dataset_close(held);
}
END_TEST

/* Closes both, and returns what was held out. */
static struct epoch read_held(rondo_dataset *kept, rondo_dataset *held)
{
    const struct epoch epoch = read_in_order(held);
    for (int64_t i = 0, number = 0; i < epoch.samples; i++) {
        const char *name = "";
        ck_ok(rondo_dataset_identify(held, i, &number, &name));
        ck_assert(number == image_number(epoch.images + i * IMAGE_VALUES) && !name);
    }
    rondo_dataset_close(kept);
    rondo_dataset_close(held);
    return epoch;
}

START_TEST(a_saved_split_is_found_again_without_labels_and_in_no_other_data)
{
    const char *path = write_counts("saved", splits[1].counts), *list = test_path("split.json");
    rondo_dataset *kept = open_data(path), *held = NULL;
    ck_ok(rondo_dataset_split_stratified(kept, 0.1, 7, &held));
    ck_ok(
        rondo_group_agree(test_group(), is_writer() ? dataset_write_split(held, list) : RONDO_OK));
    const struct epoch first = read_held(kept, held);
    rondo_dataset_options options = options_for(path);
    options.unlabelled = true;
    kept = open_with(options);
    ck_ok(rondo_dataset_split_as(kept, list, &held));
    const struct epoch second = read_held(kept, held);
    ck_assert_int_eq(second.samples, 40);
    ck_assert_mem_eq(first.images, second.images, 40L * IMAGE_VALUES);
    epoch_free(first);
    epoch_free(second);

    write_numbered(test_path("other.h5"), 1, MOST_SAMPLES);
    kept = open_data(test_path("other.h5"));
    ck_fails(rondo_dataset_split_as(kept, list, &held), RONDO_ERROR_INPUT, "made of other data");
    ck_fails(rondo_dataset_split_as(kept, path, &held), RONDO_ERROR_INPUT, "is not the split.json");
    rondo_dataset_close(kept);
}
END_TEST

START_TEST(a_run_of_format_1_keeps_its_split)
{
    const char *path = write_counts("old", splits[1].counts);
    struct epoch epochs[2];
    for (int old = 0; old < 2; old++) {
        rondo_dataset *kept = open_data(path), *held = NULL;
        if (old)
            dataset_read_as_before(kept, true);
        ck_ok((old ? rondo_dataset_split_stratified : rondo_dataset_split)(kept, 0.1, 0, &held));
        epochs[old] = read_held(kept, held);
    }
    ck_assert(epochs_equal(epochs[0], epochs[1]));
    epoch_free(epochs[0]);
    epoch_free(epochs[1]);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("split");
    TCase *tests = test_case(suite, "split");
    tcase_add_loop_test(tests, each_class_gives_its_share, 0, COUNT_OF(splits));
    tcase_add_test(tests, a_saved_split_is_found_again_without_labels_and_in_no_other_data);
    tcase_add_test(tests, a_run_of_format_1_keeps_its_split);
    return suite;
}
