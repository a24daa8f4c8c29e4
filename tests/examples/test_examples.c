/* Runs each example. $EXAMPLES precedes their names, and $DEVICE is the one that they must find. */
#include "core/random.h"
#include "tests/cli/shell.h"

#include <stdlib.h>
#include <unistd.h>

static bool simulated(void)
{
    const char *device = getenv("DEVICE");
    return device && strcmp(device, "cuda") == 0;
}

START_TEST(convolution)
{
    const struct outcome *outcome = succeeds(shell("\"$EXAMPLES\"convolution"));
    ck_contains(outcome->out, "output            0  4  4 -4 -4  0\n");
    ck_contains(outcome->out, "input gradient  -16-16 32 32-16-16\n");
}
END_TEST

START_TEST(custom_layer)
{
    ck_contains(succeeds(shell("\"$EXAMPLES\"custom_layer"))->out,
                simulated() ? "right on cuda" : "right on cpu");
}
END_TEST

START_TEST(custom_model)
{
    enum { SAMPLES = 192, SIDE = 4 };
    uint8_t images[SAMPLES][SIDE][SIDE];
    int32_t labels[SAMPLES];
    struct random random = {1};
    for (int n = 0; n < SAMPLES; n++) { /* the label is the bright row */
        labels[n] = n % SIDE;
        for (int i = 0; i < SIDE * SIDE; i++)
            images[n][i / SIDE][i % SIDE] =
                (uint8_t)(random_below(&random, 50) + (i / SIDE == labels[n] ? 200 : 0));
    }
    ck_ok(test_shard_write("rows.h5", &(struct test_shard){SAMPLES, SIDE, SIDE, 1, .images = images,
                                                           .labels = labels}));
    const struct outcome *outcome =
        succeeds(shell("%s\"$EXAMPLES\"custom_model rows.h5 run", on_ranks(2)));
    ck_assert_double_gt(number_after(outcome->out, "top-1 "), 0.9);
    ck_assert_int_eq(access("run/model.safetensors", R_OK), 0);
}
END_TEST

START_TEST(in_simulation)
{
    const struct outcome *outcome = succeeds(shell("%s\"$EXAMPLES\"in_simulation 30", on_ranks(3)));
    ck_contains(outcome->out, simulated() ? "on 2 ranks, cuda" : "on 2 ranks, cpu");
    ck_assert_double_lt(number_after(outcome->out, "step 30: mean squared error "),
                        number_after(outcome->out, "step 1: mean squared error ") / 5);
}
END_TEST

/* The checkpoints hold AdamW's moments too. */
START_TEST(in_simulation_resumes_on_other_ranks_to_the_same_bits)
{
    succeeds(shell("%s\"$EXAMPLES\"in_simulation 8 unbroken.h5", on_ranks(3)));
    succeeds(shell("\"$EXAMPLES\"in_simulation 3 broken.h5"));
    ck_assert_int_eq(shell("cmp -s broken.h5 unbroken.h5")->status, 1);
    const char *out = succeeds(shell("%s\"$EXAMPLES\"in_simulation 8 broken.h5", on_ranks(4)))->out;
    ck_assert_ptr_null(strstr(out, "step 1:"));
    succeeds(shell("cmp broken.h5 unbroken.h5"));
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("examples");
    TCase *tests = shell_case(suite);
    tcase_add_test(tests, convolution);
    tcase_add_test(tests, custom_layer);
    tcase_add_test(tests, custom_model);
    tcase_add_test(tests, in_simulation);
    tcase_add_test(tests, in_simulation_resumes_on_other_ranks_to_the_same_bits);
    return suite;
}
