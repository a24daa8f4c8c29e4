/* Data that is valid, and yet can hardly be what the user meant. Sound data must get no word. */
#include "core/random.h"
#include "tests/data/arrays.h"
#include "tests/data/fixtures.h"

enum { N = 96, SIDE = 4, PIXELS = SIDE * SIDE };

enum flaw {
    NONE,
    UNWRITTEN_TAIL,
    ONE_UNWRITTEN,
    UNWRITTEN_MIDDLE,
    UNWRITTEN_LABELS,
    MARKER,
    OWN_COLOURS
};

static const struct {
    const char *type;
    double least, range;
    enum flaw flaw;
    float mean, std;
    const char *words; /* NULL: none at all */
} looks[] = {
    {"u1", 0, 255, NONE, 0.45F, 0.22F, NULL},
    {"u1", 0, 255, NONE, 0, 1, NULL},
    {"f4", 101300, 50, NONE, 101325, 15, NULL},
    {"f4", 0, 1, OWN_COLOURS, 0.5F, 0.3F, NULL},
    {"i8", 0, 255, NONE, 0.45F, 0.22F, "huge values; only uint8 is divided by 255"},
    {"u1", 0, 255, NONE, 120, 60, "nearly constant images; 8-bit pixels are divided by 255"},
    {"u1", 0, 2, NONE, 0.45F, 0.22F, "nearly constant"},
    {"f4", 273, 30, NONE, 15, 9, "--mean 15 and --std 9, so the network sees huge values"},
    {"f4", 280, 20, MARKER, 200, 900, "holds -9999 among values from 280"},
    {"f4", 7, 0, NONE, 7, 1, "96 of the 96 images looked at are blank"},
    {"u1", 0, 255, UNWRITTEN_TAIL, 0.5F, 0.3F, "from row 59 to the last, 95, the images are blank"},
    {"u1", 0, 255, ONE_UNWRITTEN, 0.5F, 0.3F, "from row 95 to the last"},
    {"u1", 0, 255, UNWRITTEN_MIDDLE, 0.5F, 0.3F,
     "10 of the 96 images looked at are blank, with one value throughout, such as sample 30"},
    {"u1", 0, 255, UNWRITTEN_LABELS, 0.5F, 0.3F,
     "from row 59 to the last, 95, the labels are all 0"},
};

static void expect_log(const char *words)
{
    const char *log = test_take_log();
    if (words && is_writer())
        ck_contains(log, words);
    else
        ck_assert_str_eq(log, "");
}

START_TEST(the_look_finds_what_is_wrong_and_nothing_else)
{
    const enum flaw flaw = looks[_i].flaw;
    static double values[N][PIXELS], labels[N];
    struct random random = {1};
    for (int row = 0; row < N; row++) {
        const bool unwritten = (flaw == UNWRITTEN_TAIL && row >= 59) ||
                               (flaw == ONE_UNWRITTEN && row == N - 1) ||
                               (flaw == UNWRITTEN_MIDDLE && row / 10 == 3);
        for (int i = 0; i < PIXELS; i++)
            values[row][i] = unwritten ? 0
                             : flaw == OWN_COLOURS && i > 0
                                 ? values[row][0]
                                 : looks[_i].least + looks[_i].range * random_uniform(&random);
        labels[row] = flaw == UNWRITTEN_LABELS && row >= 59 ? 0 : row % 3;
    }
    values[5][5] = flaw == MARKER ? -9999 : values[5][5];
    const char *path = test_path("look-%d.h5", _i);
    put_array(path, (struct test_array){
                        "/images", looks[_i].type, {N, SIDE, SIDE, 1}, .values = values[0]});
    put_array(path, (struct test_array){"/labels", "i4", {N}, .values = labels});
    rondo_dataset *dataset = open_data(path);
    ck_ok(rondo_dataset_check(dataset, &looks[_i].mean, &looks[_i].std));
    expect_log(looks[_i].words);
    ck_ok(rondo_dataset_check(dataset, &looks[_i].mean, &looks[_i].std));
    expect_log(NULL);
    if (!looks[_i].words) {
        ck_ok(rondo_dataset_check(dataset, (float[]){-50}, (float[]){1}));
        expect_log("--mean -50 and --std 1, so the network sees huge values");
    }
    rondo_dataset_close(dataset);
}
END_TEST

/* Label i is first + i % values. */
static const struct {
    const char *name;
    int first, values;
    const char *words;
} labellings[] = {
    {"/labels", 0, 48, NULL},
    {"/labels", 0, 1, "every sample is in one class"},
    {"/labels", 3, 1, "every sample is in one class"},
    {"/labels", 18, 40, "from 18 to 57 make 58 classes"},
    {"/labels", 0, 90, "0 have no samples and 84 have one"},
    {"/age", 0, 48, "look like measurements"},
    {"/labels", 2, 3, "makes 5 classes, of which 2 have no samples"},
};

START_TEST(labels_that_are_no_classes_are_pointed_out)
{
    double labels[N];
    for (int i = 0; i < N; i++)
        labels[i] = labellings[_i].first + i % labellings[_i].values;
    const char *path = test_path("labels-%d.h5", _i);
    put_array(path, (struct test_array){"/images", "u1", .dims = {N, SIDE, SIDE, 1}});
    put_array(path, (struct test_array){labellings[_i].name, "f4", {N}, .values = labels});
    rondo_dataset_close(open_data(path));
    expect_log(labellings[_i].words);
}
END_TEST

START_TEST(matching_classes_by_number_is_questioned)
{
    const char *const *folders = LIST("1", "10", "2"), *const *words = LIST("a", "b", "c");
    const struct {
        const char *const *data, *const *model;
        int64_t classes;
        const char *words;
    } matches[] = {
        {words, NULL, 3, NULL},
        {NULL, words, 3, NULL},
        {words, NULL, 12,
         "has 3 classes and the model has 12, and they are matched by number; give the model's "
         "--class-names"},
        {NULL, NULL, 4, "has 3 classes and the model has 4"},
        {folders, NULL, 3, "the data's class 1 is named \"10\""},
        {NULL, folders, 3, "the model's class 1 is named \"10\""},
    };
    const char *path = test_path("match-%d.h5", _i);
    write_labelled(path, 3, (int32_t[]){0, 1, 2}, matches[_i].data ? 3 : 0, matches[_i].data);
    rondo_dataset *dataset = open_data(path);
    ck_ok(dataset_match_classes(dataset, matches[_i].classes, matches[_i].model));
    expect_log(matches[_i].words);
    rondo_dataset_close(dataset);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("check");
    TCase *tests = test_case(suite, "check");
    tcase_add_loop_test(tests, the_look_finds_what_is_wrong_and_nothing_else, 0, COUNT_OF(looks));
    tcase_add_loop_test(tests, labels_that_are_no_classes_are_pointed_out, 0, COUNT_OF(labellings));
    tcase_add_loop_test(tests, matching_classes_by_number_is_questioned, 0, 6);
    return suite;
}
