/* The Hopper algorithms against the reference. They take few of tests/layers' cases, which are
 * narrow, so they have their own. benchmarks/gpu-check runs these on a real GPU. */
#include "layers/conv/conv.h"
#include "layers/linear/linear.h"
#include "tests/layers/kernel_check.h"
#include "tests/support/test.h"
#include "util/numeric.h"

#include <stdlib.h>

// clang-format off
#define SQUARE(kernel, stride, padding) .window = SQUARE_WINDOW(kernel, stride, padding)
#define CONV(k, ...) &conv_layer, &(struct conv_config){.channels = (k), __VA_ARGS__}
#define FOLDED .second_input = true, .inference = true

/* On the simulator's four SMs, the first of each kind takes a block round its ring of stages. */
static const struct layer_case ragged_cases[] = {
    {"1x1, many tiles a block", CONV(136, SQUARE(1, 1, 0)), .input = {3, 19, 23, 136}},
    {"1x1, two tiles across", CONV(264, SQUARE(1, 1, 0)), .input = {2, 5, 7, 280}},
    {"1x1, a mean of many deviations", CONV(40, SQUARE(1, 1, 0)), .input = {3, 27, 29, 40}, .offset = 100},
    {"1x1, padded", CONV(48, SQUARE(1, 1, 2), .bias = true), .input = {2, 3, 4, 56}},
    {"1x1, stride 2", CONV(136, SQUARE(1, 2, 0)), .input = {3, 10, 14, 136}},
    {"one pixel", CONV(40, SQUARE(3, 1, 1)), .input = {2, 1, 1, 40}},
    {"3x3", CONV(136, SQUARE(3, 1, 1)), .input = {2, 9, 7, 136}},
    {"3x3, stride 2", CONV(40, SQUARE(3, 2, 1)), .input = {4, 22, 14, 136}},
    {"3x3, stride 2, odd sides", CONV(72, SQUARE(3, 2, 0)), .input = {2, 7, 9, 40}},
    {"oblong", CONV(40, .window = {.kernel = {1, 2, 5}, .stride = {1, 1, 3}, .before = {0, 0, 2}, .after = {0, 0, 2}}), .input = {2, 6, 12, 40}},
    {"dilated and strided", CONV(40, SQUARE(3, 2, 3), .window.dilation = {1, 2, 3}), .input = {2, 8, 10, 48}},
    {"squares, many a block", CONV(56, SQUARE(3, 1, 1)), .input = {8, 16, 24, 40}},
    {"squares, one a block", CONV(64, SQUARE(3, 1, 1), .bias = true), .input = {2, 8, 8, 64}},
    {"linear", &linear_layer, &(struct conv_config){.channels = 200, .bias = true}, .input = {5, 2, 3, 40}},
    {"folded everything", CONV(136, SQUARE(1, 1, 0), .bias = true, .norm = true, .post_ops = {true, true}),
     .input = {3, 13, 17, 40}, FOLDED},
    {"folded add, squares", CONV(48, SQUARE(3, 1, 1), .post_ops = {true, false}), .input = {3, 16, 16, 40}, FOLDED},
    {"folded norm and ReLU", CONV(72, SQUARE(3, 2, 1), .norm = true, .post_ops = {false, true}),
     .input = {2, 9, 10, 40}, .inference = true},
};

static const struct layer_case ragged_consumers[] = {
    {"1x1, many tiles a block", CONV(136, SQUARE(1, 1, 0)), .input = {3, 13, 15, 160}},
    {"1x1, stride 2", CONV(40, SQUARE(1, 2, 0)), .input = {3, 10, 14, 160}},
    {"3x3", CONV(136, SQUARE(3, 1, 1)), .input = {2, 5, 7, 40}, .offset = 20},
    {"3x3, stride 2", CONV(40, SQUARE(3, 2, 1)), .input = {3, 10, 6, 160}},
    {"squares", CONV(40, SQUARE(3, 1, 1)), .input = {3, 16, 16, 64}},
    {"squares, ragged channels", CONV(64, SQUARE(3, 1, 1)), .input = {2, 8, 8, 40}},
};

static const struct layer_case nan_cases[] = {
    {"tiles", CONV(136, SQUARE(3, 1, 1), .norm = true, .post_ops = {false, true}), .input = {1, 3, 3, 40}, .inference = true},
    {"squares", CONV(40, SQUARE(3, 1, 1), .norm = true, .post_ops = {false, true}), .input = {1, 8, 8, 40}, .inference = true},
};

/* All of ResNet-50's convolutions but the stem. Each is behind the norm that it has there. The
 * first two reach every algorithm, and the rest take minutes in the simulator, so they run only
 * with RONDO_TEST_LARGE. */
static const struct resnet_layer {
    int side, channels, filters, kernel, stride;
    bool after_add;
} resnet50[] = {
    {56, 64, 64, 3, 1, false},    {14, 256, 1024, 1, 1, false},  {56, 64, 256, 1, 1, false},
    {56, 256, 64, 1, 1, true},    {56, 256, 128, 1, 1, true},    {56, 128, 128, 3, 2, false},
    {56, 256, 512, 1, 2, true},   {28, 128, 512, 1, 1, false},   {28, 512, 128, 1, 1, true},
    {28, 128, 128, 3, 1, false},  {28, 512, 256, 1, 1, true},    {28, 256, 256, 3, 2, false},
    {28, 512, 1024, 1, 2, true},  {56, 64, 64, 1, 1, false},     {14, 1024, 256, 1, 1, true},
    {14, 256, 256, 3, 1, false},  {14, 1024, 512, 1, 1, true},   {14, 512, 512, 3, 2, false},
    {14, 1024, 2048, 1, 2, true}, {7, 512, 2048, 1, 1, false},   {7, 2048, 512, 1, 1, true},
    {7, 512, 512, 3, 1, false},
};
// clang-format on

static void open_hopper(void)
{
    open_device();
    checked_family = "hopper";
}

static void forget_coverage(void)
{
    memset(coverage, 0, sizeof coverage);
}

static void check_each_did_everything(bool fusions)
{
    const char *const *names = algorithms_of(&conv_layer);
    int found = 0;
    for (int i = 0; names[i]; i++) {
        const struct coverage *did = &coverage[i];
        if (!kernel_has_name(names[i], "hopper"))
            continue;
        found++;
        ck_assert_msg(did->passes[0] && did->passes[1] && did->passes[2] &&
                          (!fusions || (did->applies && did->fuses_drelu)),
                      "%s was never given one of its passes or fusions", names[i]);
    }
    ck_assert_int_gt(found, 0);
}

START_TEST(ragged_layers_match_the_reference)
{
    forget_coverage();
    for (int i = 0; i < COUNT_OF(ragged_cases); i++) {
        check_case(&ragged_cases[i], (struct usage){.stats = true});
        check_case(&ragged_cases[i], (struct usage){.short_batch = true, .accumulate = true});
    }
    check_each_did_everything(false);
}
END_TEST

START_TEST(ragged_consumers_do_the_norms_jobs)
{
    forget_coverage();
    for (int i = 0; i < COUNT_OF(ragged_consumers); i++)
        check_consumer_behind_each_norm(&ragged_consumers[i]);
    check_each_did_everything(true);
}
END_TEST

START_TEST(a_nan_survives_each_relu)
{
    forget_coverage();
    for (int i = 0; i < COUNT_OF(nan_cases); i++) {
        struct layer_case consumer = nan_cases[i];
        const struct conv_config *rearranged = consumer.config;
        ck_assert_int_gt(check_nan_reaches_output(&nan_cases[i]), 0);
        consumer.config = &(struct conv_config){rearranged->channels, .window = rearranged->window};
        consumer.inference = false;
        check_nan_reaches_consumers_output(&consumer);
    }
    for (int i = 0; algorithms_of(&conv_layer)[i]; i++)
        ck_assert(!kernel_has_name(algorithms_of(&conv_layer)[i], "hopper") || coverage[i].applies);
}
END_TEST

START_TEST(resnet50s_layers_match_the_reference)
{
    forget_coverage();
    const int count = getenv("RONDO_TEST_LARGE") ? COUNT_OF(resnet50) : 2;
    for (const struct resnet_layer *at = resnet50; at < resnet50 + count; at++) {
        const struct layer_case row = {
            "ResNet-50's", CONV(at->filters, SQUARE(at->kernel, at->stride, at->kernel / 2)),
            .input = {1, at->side, at->side, at->channels}};
        check_consumer(&row, (struct post_ops){.residual = at->after_add, .relu = true},
                       (struct usage){.stats = true, .accumulate = at->after_add});
    }
    check_each_did_everything(true);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("Hopper");
    TCase *tests = test_case(suite, "ragged");
    tcase_add_unchecked_fixture(tests, open_hopper, close_device);
    tcase_add_test(tests, ragged_layers_match_the_reference);
    tcase_add_test(tests, ragged_consumers_do_the_norms_jobs);
    tcase_add_test(tests, a_nan_survives_each_relu);

    tests = test_case(suite, "resnet50");
    tcase_add_unchecked_fixture(tests, open_hopper, close_device);
    tcase_add_test(tests, resnet50s_layers_match_the_reference);
    return suite;
}
