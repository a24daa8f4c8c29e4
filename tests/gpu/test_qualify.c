/* Hopper kernels that go wrong, through the simulator's RONDO_SIM_PLANT: that the simulator sees
 * each mistake, and that a user's run does not suffer for it. Here ./rondo is rondo-sim. */
#include "tests/cli/shell.h"

#define FRESH "XDG_CACHE_HOME=\"$PWD/cache-%d\" "
#define QUALIFY "\"${RONDO%%/*}/rondo-cuda-qualify\" \"${RONDO%%/*}/librondo-cuda.so\" 0 "
#define ONE_STEP "train --device cuda --data train --model resnet8 --batch-size 4 --steps 1 "

static const struct {
    const char *planted, *complaint;
} mistakes[] = {
    {"early-release", "released early: a TMA load into shared memory that wgmma may still be"},
    {"no-proxy-fence", "missing fence.proxy.async"},
    {"no-wgmma-fence", "missing wgmma fence"},
    {"byte-count", "wrong byte count"},
};

START_TEST(the_simulator_reports_a_kernels_mistake)
{
    const struct outcome *outcome =
        shell("RONDO_SIM_PLANT=%s " QUALIFY "hopper_256x64", mistakes[_i].planted);
    ck_assert_int_ne(outcome->status, 0);
    ck_contains(outcome->err, mistakes[_i].complaint);
}
END_TEST

/* The training ranks have the fault too, so they finish only if they run no Hopper kernel. */
static const struct {
    const char *environment, *flags, *reason;
} faults[] = {
    {"RONDO_SIM_PLANT=trap", "", "hopper_128x256: its process ended with signal"},
    {"RONDO_SIM_PLANT=wrong-sums", "--kernel hopper", "it disagrees with im2col"},
    {"RONDO_SIM_PLANT=hang RONDO_QUALIFY_SECONDS=2", "--kernel hopper", "did not finish in time"},
};

START_TEST(a_faulty_kernel_costs_one_warning)
{
    for (int run = 0; run < 2; run++) {
        const struct outcome *outcome =
            succeeds(shell(FRESH "%s " MPIRUN "-n 2 " RONDO ONE_STEP "%s --out run-%d-%d", _i,
                           faults[_i].environment, faults[_i].flags, _i, run));
        ck_assert_int_eq(occurrences(outcome->err, "4 of the Hopper kernels failed"), run == 0);
        ck_assert_int_eq(occurrences(outcome->err, "Please report this"), run == 0);
        ck_assert_int_eq(occurrences(outcome->err, faults[_i].reason), run == 0);
    }
}
END_TEST

/* Rank 0 has the fault too, but a verdict from before it had. Only its log is shown. */
START_TEST(one_ranks_failure_is_shown_and_holds_for_all)
{
    enum { CACHE = 12 };
#define RANK_COMMAND "RONDO_SIM_PLANT=trap " RONDO ONE_STEP "--reproducible --out relayed"
    succeeds(shell(RONDO ONE_STEP "--kernel hopper --out passed"));
    const struct outcome *outcome =
        succeeds(shell(ON_TWO_RANKS("env " RANK_COMMAND, "env " FRESH RANK_COMMAND), CACHE));
    ck_assert_int_eq(occurrences(outcome->err, "Please report this"), 1);
    ck_contains(outcome->err, "(on rank 1)");
}
END_TEST

START_TEST(a_verdict_stands_until_the_driver_changes)
{
    enum { CACHE = 10 };
    const char *const drivers[] = {"13990", "13990", "13980"};
    for (int run = 0; run < COUNT_OF(drivers); run++) {
        const struct outcome *outcome =
            succeeds(shell(FRESH "RONDO_SIM_PLANT=trap RONDO_SIM_DRIVER=%s " RONDO ONE_STEP
                                 "--kernel hopper --out driver-%d",
                           CACHE, drivers[run], run));
        ck_assert_int_eq(occurrences(outcome->err, "checking the Hopper kernels"), run != 1);
    }
}
END_TEST

START_TEST(a_check_that_cannot_run_is_not_remembered)
{
    enum { CACHE = 11 };
    succeeds(shell("mkdir alone && cp \"$RONDO\" \"${RONDO%%/*}/librondo-cuda.so\" alone"));
    for (int run = 0; run < 2; run++) {
        const struct outcome *outcome = succeeds(shell(
            FRESH "RONDO_SIM_PLANT=trap alone/rondo-sim " ONE_STEP "--kernel hopper --out alone-%d",
            CACHE, run));
        ck_contains(outcome->err, "the Hopper kernels could not be checked");
        ck_contains(outcome->err, "rondo-cuda-qualify: No such file");
    }
}
END_TEST

/* The simulator refuses Hopper's instructions on these. */
START_TEST(other_chips_check_nothing_and_run_no_hopper_kernel)
{
    const int chip = _i ? 100 : 80;
    const struct outcome *outcome = succeeds(shell(FRESH "RONDO_SIM_CAPABILITY=%d " RONDO ONE_STEP
                                                         "--kernel hopper --out chip-%d",
                                                   chip, chip, chip));
    ck_assert_int_eq(occurrences(outcome->err, "Hopper"), 0);
    ck_contains(outcome->err, "--kernel hopper is not qualified for these GPUs");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("qualification");
    TCase *tests = shell_case(suite);
    tcase_add_loop_test(tests, the_simulator_reports_a_kernels_mistake, 0, COUNT_OF(mistakes));
    tcase_add_loop_test(tests, a_faulty_kernel_costs_one_warning, 0, COUNT_OF(faults));
    tcase_add_test(tests, one_ranks_failure_is_shown_and_holds_for_all);
    tcase_add_test(tests, a_verdict_stands_until_the_driver_changes);
    tcase_add_test(tests, a_check_that_cannot_run_is_not_remembered);
    tcase_add_loop_test(tests, other_chips_check_nothing_and_run_no_hopper_kernel, 0, 2);
    return suite;
}
