/* 'rondo launch': what it retries, and what it does not. tests/cluster has its soak. */
#include "tests/cli/shell.h"

#define LAUNCH RONDO "launch "
#define JOB "-- " MPIRUN "-n 2 "

static void expect_no_restart(const struct outcome *outcome, int status, const char *part)
{
    ck_assert_int_eq(outcome->status, status);
    ck_contains(outcome->err, part);
    ck_assert_ptr_null(strstr(outcome->err, "restart 1"));
    ck_assert_ptr_null(strchr(outcome->err, '\x1e'));
}

START_TEST(a_sound_run_is_left_alone)
{
    expect_no_restart(shell(LAUNCH JOB TRAIN "--data train --steps 2 --out sound"), 0, "resnet8");
    succeeds(shell("test -s sound/model.safetensors && ! grep restarts sound/status.json"));
}
END_TEST

START_TEST(bad_input_divergence_and_a_full_disk_keep_their_statuses)
{
    expect_no_restart(shell(LAUNCH JOB TRAIN "--data missing --out a"), 2, "missing");
    expect_no_restart(shell(LAUNCH JOB TRAIN "--data train --lr 1e30 --steps 9 --out b"), 1,
                      "is not finite");
    expect_no_restart(
        shell(LAUNCH "-- sh -c 'ulimit -f 100; exec " TRAIN "--data train --steps 2 --out c'"), 1,
        "File too large");
}
END_TEST

START_TEST(it_gives_up_and_says_why)
{
    const char *dies = "sh -c 'kill -KILL $$'";
    const struct outcome *outcome = shell(LAUNCH "--max-restarts 2 " JOB "%s", dies);
    ck_assert_int_eq(outcome->status, 1);
    ck_contains(outcome->err, "gave up after 2 restarts: --max-restarts 2 allows no more");
    outcome = shell(LAUNCH "--max-restarts 50 --max-idle-restarts 1 " JOB "%s", dies);
    ck_contains(outcome->err, "2 jobs in a row have failed before their first new checkpoint");
}
END_TEST

START_TEST(a_launcher_that_hangs_after_the_run_is_ended)
{
    const struct outcome *outcome = shell(
        LAUNCH "-- sh -c '" TRAIN "--data train --steps 2 --timeout 3 --out d; exec sleep 100'");
    expect_no_restart(outcome, 0, "after the ranks have ended, so it is ended");
}
END_TEST

START_TEST(what_cannot_work_is_refused)
{
    check_failure(shell(LAUNCH "-- no-such-launcher"), 2, "cannot start the launcher");
    check_failure(shell(LAUNCH "-- sbatch job.sh"), 2, "inside the script");
    check_failure(shell(LAUNCH "--min-ranks 3 -- mpirun -n 2 true"), 2, "more than the 2");
    check_failure(shell(TRAIN "--data train --elastic --out e"), 2, "'rondo launch'");
    expect_no_restart(shell(LAUNCH JOB TRAIN "--data train --elastic --out e"), 2,
                      "'rondo launch'");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("restarts");
    TCase *tests = shell_case(suite);
    tcase_add_test(tests, a_sound_run_is_left_alone);
    tcase_add_test(tests, bad_input_divergence_and_a_full_disk_keep_their_statuses);
    tcase_add_test(tests, it_gives_up_and_says_why);
    tcase_add_test(tests, a_launcher_that_hangs_after_the_run_is_ended);
    tcase_add_test(tests, what_cannot_work_is_refused);
    return suite;
}
