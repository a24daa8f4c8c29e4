/* Jobs whose ranks were started differently, or fail differently. */
#include "core/os/cores.h"
#include "core/os/quota.h"
#include "tests/cli/shell.h"
#include "util/numeric.h"

#include <stdlib.h>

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
    check_failure(shell(ON_TWO_RANKS("%s", "%s"), pairs[_i].first, pairs[_i].second), 2,
                  pairs[_i].message);
}
END_TEST

START_TEST(ranks_may_differ_in_threads)
{
    const struct outcome *outcome = succeeds(shell(ON_TWO_RANKS(RUN, RUN "--threads 2")));
    ck_assert_int_eq(occurrences(outcome->err, "threads  cores"), 1);
}
END_TEST

/* The first row of the table of ranks ends in its threads and the cores that it may run on. */
static void check_first_rank(const struct outcome *outcome, long threads, long cores)
{
    const char *row = strstr(succeeds(outcome)->err, "cpu (");
    ck_assert_ptr_nonnull(row);
    char *rest = strchr(row, ')') + 1;
    ck_assert_int_eq(strtol(rest, &rest, 10), threads);
    ck_assert_int_eq(strtol(rest, &rest, 10), cores);
}

START_TEST(threads_follow_the_binding_and_idle_cores_get_a_hint)
{
    const cpu_set_t allowed = cores_of_this_process();
    const long cores = CPU_COUNT(&allowed), usable = min64(cores, host_core_quota());
    int first = 0;
    while (!CPU_ISSET(first, &allowed))
        first++;
    unsetenv("OMP_NUM_THREADS");
#define AUTO RONDO "train --device cpu --model resnet8 --batch-size 8 --data train --steps 1 "
    const struct outcome *outcome = shell(MPIRUN "-n 1 taskset -c %d " AUTO "--out bound", first);
    check_first_rank(outcome, 1, 1);
    ck_assert_int_eq(occurrences(outcome->err, "--bind-to none"), usable > 1);
    outcome = shell(MPIRUN "-n 2 --bind-to none " AUTO "--out unbound");
    check_first_rank(outcome, max64(1, usable / 2), cores);
    ck_assert_int_eq(occurrences(outcome->err, "--bind-to none"), 0);
}
END_TEST

START_TEST(a_launcher_that_mpi_does_not_understand_is_refused)
{
    check_failure(shell("SLURM_STEP_NUM_TASKS=4 SLURM_PROCID=0 " RUN), 2, "--mpi=" SLURM_PLUGIN);
#ifdef OPEN_MPI /* MPICH would look for the other */
    check_failure(shell("PMI_SIZE=2 " RUN), 2, "2 tasks were launched");
#endif
    succeeds(shell("SLURM_NTASKS=4 SLURM_PROCID=0 " RUN)); /* alone in a larger allocation */
}
END_TEST

/* Open MPI could not start here, since it needs a folder in TMPDIR, shared with other commands. */
START_TEST(a_command_that_runs_alone_shares_no_folder)
{
    static const char *const places[] = {"", "SLURM_PROCID=0",
                                         "SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1"};
    succeeds(shell("TMPDIR=/dev/null OMPI_MCA_orte_top_session_dir=/dev/null/mpi %s " RONDO
                   "inspect train",
                   places[_i]));
}
END_TEST

START_TEST(a_rank_that_never_starts_ends_the_job)
{
    check_failure(shell(ON_TWO_RANKS(RUN "--timeout 1", "sleep 600")), 1,
                  "not every rank started within --timeout 1 s");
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
    tcase_add_loop_test(tests, ranks_that_differ_are_refused, 0, COUNT_OF(pairs));
    tcase_add_test(tests, ranks_may_differ_in_threads);
    tcase_add_test(tests, threads_follow_the_binding_and_idle_cores_get_a_hint);
    tcase_add_test(tests, a_launcher_that_mpi_does_not_understand_is_refused);
    tcase_add_loop_test(tests, a_command_that_runs_alone_shares_no_folder, 0, 3);
    tcase_add_test(tests, a_rank_that_never_starts_ends_the_job);
    tcase_add_test(tests, a_failure_on_some_ranks_is_told_once_with_its_place);
    tcase_add_test(tests, a_failure_ends_ranks_that_wait_in_a_collective);
    return suite;
}
