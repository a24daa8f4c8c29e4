/* Jobs whose ranks were started differently, or fail differently. */
#include "tests/cli/shell.h"

#define RUN TRAIN "--data train --steps 1 --out run "

static const struct {
    const char *first, *second, *message;
} pairs[] = {
    {RUN "--lr fast", RUN "--lr fast", "--lr 'fast'"},
    {RUN, RUN "--lr fast", "(on rank 1)"},
    {RUN, RUN "--batch-size 4", "rank 0 has --batch-size 8, but rank 1 has --batch-size 4"},
    {RUN "--val val.h5", RUN, "rank 0 has --val, but rank 1 has no --val"},
    {RUN, RONDO "inspect train", "rank 1 has the command 'inspect'"},
    {RUN, RUN "--data val.h5", "rank 1"},
};

START_TEST(ranks_that_differ_are_refused)
{
    check_failure(shell(MPIRUN "-n 1 %s : -n 1 %s", pairs[_i].first, pairs[_i].second), 2,
                  pairs[_i].message);
}
END_TEST

START_TEST(ranks_may_differ_in_threads)
{
    const struct outcome *outcome = succeeds(shell(MPIRUN "-n 1 " RUN ": -n 1 " RUN "--threads 2"));
    ck_assert_int_eq(occurrences(outcome->err, "threads  cores"), 1);
}
END_TEST

START_TEST(a_launcher_that_mpi_does_not_understand_is_refused)
{
    check_failure(shell("SLURM_STEP_NUM_TASKS=4 SLURM_PROCID=0 " RUN), 2, "--mpi=pmix");
    check_failure(shell("PMI_SIZE=2 " RUN), 2, "2 tasks were launched");
    succeeds(shell("SLURM_NTASKS=4 SLURM_PROCID=0 " RUN)); /* alone in a larger allocation */
}
END_TEST

START_TEST(a_failure_on_some_ranks_is_told_once_with_its_place)
{
    check_failure(shell(MPIRUN "-n 3 \"$UNEVEN_FAILURE\" 1 2"), 1, "rank 1 on ");
}
END_TEST

START_TEST(a_failure_ends_ranks_that_wait_in_a_collective)
{
    check_failure(shell(MPIRUN "-n 3 \"$UNEVEN_FAILURE\" --stuck 0 2"), 1, "fell off the bus");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("launch");
    TCase *tests = shell_case(suite);
    tcase_add_loop_test(tests, ranks_that_differ_are_refused, 0, COUNT(pairs));
    tcase_add_test(tests, ranks_may_differ_in_threads);
    tcase_add_test(tests, a_launcher_that_mpi_does_not_understand_is_refused);
    tcase_add_test(tests, a_failure_on_some_ranks_is_told_once_with_its_place);
    tcase_add_test(tests, a_failure_ends_ranks_that_wait_in_a_collective);
    return suite;
}
