/* Every kernel and algorithm of one back end, against the reference, over the case tables. */
#include "tests/layers/kernel_check.h"
#include "tests/support/test.h"

/* Tensor cores need bf16, their largest tile more shared memory than some GPUs have, and Hopper's
 * kernels that chip. tests/gpu/kernels checks that the cases reach every tile. A real host may lack
 * cuDNN. */
static bool may_go_unused(const char *algorithm)
{
    return strcmp(algorithm, "mma_256x128") == 0 || strcmp(algorithm, "cudnn") == 0 ||
           kernel_has_name(algorithm, "hopper") ||
           (kernel_has_name(algorithm, "mma") && test_device->activations != DTYPE_BF16);
}

static bool device_has(const struct layer_case *row)
{
    return !row->gpu_only || test_device->kind != RONDO_DEVICE_CPU;
}

START_TEST(kernels_match_the_reference)
{
    const struct case_table *table = &case_tables[_i];
    memset(coverage, 0, sizeof coverage);
    for (int i = 0; i < table->count; i++) {
        if (device_has(&table->cases[i]))
            check_case_in_each_usage(&table->cases[i]);
    }
    /* A layer that borrows another's kernels need not reach all of their algorithms. */
    const struct layer_type *type = table->cases[0].type;
    const char *const *algorithms = algorithms_of(type);
    for (int i = 0; algorithms[i] && strcmp(type->name, type->kernels) == 0; i++)
        ck_assert_msg(coverage[i].layers > 0 || may_go_unused(algorithms[i]),
                      "no case of %s ran the algorithm %s", table->name, algorithms[i]);
}
END_TEST

START_TEST(a_nan_reaches_the_output)
{
    const struct case_table *table = &case_tables[_i];
    for (int i = 0; i < table->count; i++) {
        const struct layer_case *row = &table->cases[i];
        if (device_has(row) && !row->bytes &&
            row->input.n * row->input.h * row->input.w * row->input.c <= 2000)
            ck_assert_int_gt(check_nan_reaches_output(row), 0);
    }
}
END_TEST

START_TEST(consumers_do_the_jobs_of_the_norm_before_them)
{
    int applies = 0, fuses_drelu = 0;
    memset(coverage, 0, sizeof coverage);
    for (int i = 0; i < consumer_table.count; i++)
        check_consumer_behind_each_norm(&consumer_table.cases[i]);
    for (int i = 0; i < MAX_ALGORITHMS; i++) {
        applies += coverage[i].applies;
        fuses_drelu += coverage[i].fuses_drelu;
    }
    ck_assert_int_gt(applies, 0);
    ck_assert_int_gt(fuses_drelu, 0);
}
END_TEST

/* The norm spreads it over a channel, which a ReLU that is applied on load must not turn into 0. */
START_TEST(a_nan_reaches_the_consumers_output)
{
    const struct layer_case *row = &consumer_table.cases[_i];
    if (row->input.n * row->input.h * row->input.w * row->input.c <= 8000)
        check_nan_reaches_consumers_output(row);
}
END_TEST

/* One Check case a layer, so that CK_RUN_CASE=conv runs that layer alone. */
Suite *test_suite(void)
{
    Suite *suite = suite_create("kernels");
    for (int i = 0; i < case_table_count; i++) {
        TCase *tests = test_case(suite, case_tables[i].name);
        if (strcmp(case_tables[i].cases->type->kernels, "conv") == 0)
            tcase_set_tags(tests, "products");
        tcase_add_unchecked_fixture(tests, open_device, close_device);
        tcase_add_loop_test(tests, kernels_match_the_reference, i, i + 1);
        tcase_add_loop_test(tests, a_nan_reaches_the_output, i, i + 1);
    }
    TCase *consumers = test_case(suite, consumer_table.name);
    tcase_set_tags(consumers, "products");
    tcase_add_unchecked_fixture(consumers, open_device, close_device);
    tcase_add_test(consumers, consumers_do_the_jobs_of_the_norm_before_them);
    tcase_add_loop_test(consumers, a_nan_reaches_the_consumers_output, 0, consumer_table.count);
    return suite;
}
