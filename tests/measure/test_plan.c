/* 'rondo plan', on made-up sweeps whose forecasts can be worked out by hand. */
#include "tests/cli/shell.h"

#define PLAN RONDO "plan --images 36000 --epochs 10 "

/* A sample takes 10 ms, a micro-batch `overhead` more, and the optimiser 0.1 s. Of two buckets, one
 * of 100 MB has half of a micro-batch to hide behind, and one of 10 MB has nothing. */
static json_t *point(int ranks, int batch, double overhead, double communication, double waiting)
{
    const double compute = 0.01 * batch / ranks + overhead;
    const double rate = batch / (compute + communication + waiting + 0.1);
    /* clang-format off */
    json_t *run = json_pack("{sf s{sf sf sf sf sf} sf sf s[{si sf} {si sf}] s{sf sf} s[{ss} {ss}]}",
        "images_per_second", rate,
        "split", "compute", compute, "communication", communication, "waiting", waiting,
                 "input", 0.0, "optimizer", 0.1,
        "borrowed_seconds", 0.0, "sample_bytes", 1000.0,
        "buckets", "bytes", 100000000, "lead", 0.5, "bytes", 10000000, "lead", 0.0,
        "link", "latency_seconds", 1e-3, "bytes_per_second", 1e9,
        "layers", "type", "conv", "type", "batch_norm");
    /* clang-format on */
    return json_pack("{ss si si si sf s[o]}", "state", "done", "ranks", ranks, "batch_size", batch,
                     "micro_batch", batch / ranks, "images_per_second", rate, "runs", run);
}

static void write_points(json_t *points)
{
    json_t *sweep = json_pack("{ss si si so}", "kind", "scaling", "format", 1, "batch_size", 100,
                              "points", points);
    ck_assert_int_eq(json_dump_file(sweep, "scaling.json", JSON_COMPACT), 0);
    json_decref(sweep);
}

static void write_sweep(json_t *first, json_t *second)
{
    write_points(json_pack("[oo*]", first, second));
}

static const json_t *plan(const char *flags)
{
    return last_line_json(succeeds(shell(PLAN "--from . --json %s", flags)));
}

static void check_part(const json_t *result, const char *part, double wanted)
{
    ck_assert_double_eq_tol(number_at(json_object_get(result, "split"), part), wanted, 1e-9);
}

START_TEST(a_given_rate_gives_the_published_time)
{
    const char *command = RONDO "plan --images 300000 --epochs 120 --images-per-second 480";
    ck_contains(succeeds(shell("%s", command))->out, "20.8 hours");
    const json_t *result = last_line_json(
        succeeds(shell("%s --rate-ranks 8 --deadline 5 --sample-bytes 1382400 --json", command)));
    ck_assert_double_eq_tol(number_at(result, "hours"), 20.8333, 1e-4);
    ck_assert_str_eq(string_at(result, "basis"), "given");
    ck_assert_double_eq_tol(number_at(result, "storage_bytes_per_second"), 663552000, 1);
    ck_assert_double_eq(number_at(json_object_get(result, "deadline"), "ranks"), 34);
    ck_assert_str_eq(string_at(json_object_get(result, "deadline"), "basis"), "forecast");
}
END_TEST

START_TEST(measurements_are_marked_apart_from_forecasts)
{
    write_sweep(point(1, 100, 0, 0, 0), point(2, 100, 0, 0.4, 0));
    const json_t *result = plan(""), *rows = json_object_get(result, "by_ranks");
    ck_assert_double_eq_tol(number_at(result, "hours"), 1, 1e-9);
    ck_assert_int_eq(json_array_size(rows), 11);
    for (size_t i = 0; i < 11; i++)
        ck_assert_str_eq(string_at(json_array_get(rows, i), "basis"),
                         i < 2 ? "measured" : "forecast");
    ck_assert_str_eq(string_at(plan("--batch-size 200"), "basis"), "forecast");
    ck_assert_str_eq(string_at(plan("--bandwidth 1"), "basis"), "forecast");
}
END_TEST

START_TEST(only_what_backward_cannot_hide_is_exposed)
{
    write_sweep(point(1, 100, 0, 0, 0), NULL);
    /* On 4 ranks, a bucket takes 6 hops and sends 1.5 times its size. */
    const json_t *hidden = plan("--ranks 4 --rank-batch 100 --bandwidth 1 --latency 1000");
    check_part(hidden, "communication", 0.006 + 0.015);
    ck_assert_double_eq_tol(number_at(hidden, "images_per_second"), 400 / 1.121, 1e-6);
    check_part(plan("--ranks 4 --rank-batch 100 --bandwidth 0.1"), "communication",
               1.5 - 0.5 + 0.15);
    check_part(plan("--ranks 4 --rank-batch 100 --bandwidth 0.1 --micro-batch 10"), "communication",
               1.5 - 0.05 + 0.15);
}
END_TEST

START_TEST(small_micro_batches_and_uneven_shares_cost_more)
{
    write_sweep(point(1, 100, 0.05, 0, 0), point(1, 20, 0.05, 0, 0));
    check_part(plan("--ranks 10 --bandwidth 1"), "compute", 0.1 + 0.05);
    /* Four micro-batches of 0.3 s on three ranks. */
    const json_t *uneven = plan("--ranks 3 --micro-batch 25 --bandwidth 1");
    check_part(uneven, "compute", 0.4);
    check_part(uneven, "waiting", 0.2);
}
END_TEST

START_TEST(ranks_that_slow_each_other_are_not_taken_for_small_micro_batches)
{
    /* A sample takes 10 ms on one rank, and 12 on two, whatever the micro-batch. */
    write_points(json_pack("[ooo]", point(1, 100, 0, 0, 0), point(2, 100, 0.1, 0, 0),
                           point(2, 200, 0.2, 0, 0)));
    check_part(plan("--ranks 2 --batch-size 800"), "compute", 400 * 0.012);
    /* A strong sweep alone cannot tell the two apart. */
    write_sweep(point(1, 100, 0.05, 0, 0), point(2, 100, 0.05, 0, 0));
    check_part(plan("--ranks 10"), "compute", 0.1 + 0.05);
}
END_TEST

static void set_options(const char *options)
{
    succeeds(shell("sed -i 's/\"kind/\"options\":{%s},&/' scaling.json", options));
}

START_TEST(the_sweeps_options_hold_in_a_forecast)
{
    write_sweep(point(1, 100, 0, 0, 0), NULL);
    set_options("\"micro-batch\":100,\"sync-bn\":true");
    const json_t *result = plan("--ranks 4 --bandwidth 1 --latency 1000");
    check_part(result, "waiting", 0.75);
    check_part(result, "communication", 0.021 + 2 * 0.006);
    write_sweep(point(1, 100, 0, 0, 0), NULL);
    set_options("\"reproducible\":true");
    ck_assert_double_eq(number_at(plan("--ranks 2 --bandwidth 1"), "micro_batch"), 32);
}
END_TEST

START_TEST(the_wait_for_the_slowest_grows_with_the_ranks)
{
    write_sweep(point(2, 200, 0, 0.012, 0.05), NULL);
    check_part(plan("--ranks 16 --rank-batch 100"), "waiting", 0.1);
}
END_TEST

START_TEST(a_deadline_gets_the_fewest_ranks_or_is_said_to_be_out_of_reach)
{
    write_sweep(point(1, 100, 0, 0, 0), point(2, 200, 0, 0.012, 0));
    const json_t *met = json_object_get(plan("--rank-batch 100 --deadline 0.25"), "deadline");
    ck_assert(json_is_true(json_object_get(met, "met")));
    ck_assert_double_eq(number_at(met, "ranks"), 5);
    ck_contains(succeeds(shell(PLAN "--from scaling.json --deadline 0.01"))->out,
                "no count of up to 1,024");
}
END_TEST

static const struct {
    const char *edit, *flags, *message;
} mistakes[] = {
    {"", "", "needs a speed"},
    {"", "--images-per-second 5 --bandwidth 1", "--bandwidth needs --from"},
    {"", "--from absent.json", "absent.json"},
    {"", "--from . --ranks 2", "one rank only"},
    {"", "--from . --ranks 1025", "1024"},
    {"s/\"runs.*//", "--from .", "damaged at line 1"},
    {"s/scaling/other/", "--from .", "not a scaling.json"},
    {"s/\"format\":1/\"format\":2/", "--from .", "newer rondo"},
    {"s/done/failed/", "--from .", "no finished point"},
    {"s/\"state/\"oversubscribed\":true,&/", "--from .", "oversubscribed"},
    {"s/\"compute\":/&-/", "--from .", "point 1 of ./scaling.json is damaged"},
    {"s/\"lead\"/\"led\"/", "--from .", "lead"},
};

START_TEST(a_mistake_or_a_damaged_sweep_is_named)
{
    write_sweep(point(1, 100, 0, 0, 0), NULL);
    succeeds(shell("sed -i '%s' scaling.json", mistakes[_i].edit));
    check_failure(shell(PLAN "%s", mistakes[_i].flags), 2, mistakes[_i].message);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("plan");
    TCase *tests = shell_case(suite);
    tcase_add_test(tests, a_given_rate_gives_the_published_time);
    tcase_add_test(tests, measurements_are_marked_apart_from_forecasts);
    tcase_add_test(tests, only_what_backward_cannot_hide_is_exposed);
    tcase_add_test(tests, small_micro_batches_and_uneven_shares_cost_more);
    tcase_add_test(tests, ranks_that_slow_each_other_are_not_taken_for_small_micro_batches);
    tcase_add_test(tests, the_sweeps_options_hold_in_a_forecast);
    tcase_add_test(tests, the_wait_for_the_slowest_grows_with_the_ranks);
    tcase_add_test(tests, a_deadline_gets_the_fewest_ranks_or_is_said_to_be_out_of_reach);
    tcase_add_loop_test(tests, a_mistake_or_a_damaged_sweep_is_named, 0, COUNT_OF(mistakes));
    return suite;
}
