/* Real signals, kills and stalls, against the command. */
#include "tests/cli/shell.h"
#include "util/numeric.h"

#include <math.h>

#define RUN TRAIN "--data train --val val.h5 --out run --log-every 1 "
#define ENDLESS RUN "--steps 100000000 "

/* Leaves each rank's process id in pid.RANK. */
#define NOTING_PID "sh -c 'echo $$ >pid." RANK "; exec \"$@\"' - "

#define ONCE_TRAINING " & job=$!; until test -s run/metrics.jsonl; do sleep 0.02; done; "

static double check_status(const char *state, const char *reason)
{
    const json_t *status = read_json("run/status.json");
    ck_assert_str_eq(string_at(status, "state"), state);
    ck_contains(string_at(status, "reason"), reason);
    return number_at(status, "step");
}

static const struct {
    const char *signal;
    int ranks, victim;
} signals[] = {{"USR1", 3, 2}, {"TERM", 2, 0}, {"INT", 1, 0},
               {"HUP", 1, 0},  {"USR2", 1, 0}, {"XCPU", 1, 0}};

START_TEST(a_signal_to_one_rank_stops_and_saves_the_run)
{
    const struct outcome *outcome =
        shell("%s" NOTING_PID ENDLESS "--json" ONCE_TRAINING "kill -%s $(cat pid.%d); wait $job",
              on_ranks(signals[_i].ranks), signals[_i].signal, signals[_i].victim);
    ck_assert_msg(outcome->status == 75, "%d: %s", outcome->status, outcome->err);
    ck_assert_int_eq(occurrences(outcome->err, "--resume continues"), 1);
    ck_assert_int_eq(occurrences(outcome->err, "rondo: error"), 0);
    ck_contains(outcome->out, "{\"step\":");
    const int step = (int)check_status("stopped", signals[_i].signal);

    ck_contains(succeeds(shell(ENDLESS "--resume --stop-after %d", step + 2))->err, "resuming");
    ck_assert_double_eq(check_status("stopped", "--stop-after"), step + 2);
    ck_assert_int_eq(json_array_size(read_records("run", "step")), step + 2);
    ck_assert_double_eq(number_at(read_json("run/config.json"), "micro-batch"),
                        ceil(8.0 / signals[_i].ranks));
}
END_TEST

START_TEST(nohup_is_respected)
{
    shell("nohup " ENDLESS ONCE_TRAINING "kill -HUP $job; lines=$(wc -l <run/metrics.jsonl); "
          "while kill -0 $job && test $(wc -l <run/metrics.jsonl) -lt $((lines + 3)); do sleep "
          "0.02; done; "
          "kill -TERM $job; wait $job");
    check_status("stopped", "SIGTERM");
}
END_TEST

/* As when the terminal closes, and takes a tee with it. */
START_TEST(a_closed_pipe_does_not_cost_the_run)
{
    shell("mkfifo pipe; { " RUN "--steps 12 --config pipe 2>&1; } | { exec <&-; echo {} >pipe; }");
    ck_assert_str_eq(string_at(read_json("run/status.json"), "state"), "done");
}
END_TEST

/* The pipe holds the command in its start-up until the signal has come. */
START_TEST(a_signal_during_start_up_is_not_lost)
{
    const struct outcome *outcome = shell("mkfifo pipe; " ENDLESS "--config pipe & job=$!; "
                                          "{ kill -USR1 $job; echo {}; } >pipe; wait $job");
    ck_assert_int_eq(outcome->status, 75);
    ck_assert_double_eq(check_status("stopped", "SIGUSR1"), 0);
    succeeds(shell("test -s run/checkpoints/step-00000000.h5"));
}
END_TEST

START_TEST(max_time_stops_the_run)
{
    ck_assert_int_eq(shell(ENDLESS "--max-time 0.7")->status, 75);
    check_status("stopped", "--max-time");
}
END_TEST

START_TEST(a_folder_is_refused_while_its_job_lives_and_no_longer)
{
    check_failure(shell(ENDLESS ONCE_TRAINING "kill -STOP $job; " ENDLESS "--resume; second=$?; "
                                              "kill -KILL $job; wait $job; exit $second"),
                  2, "--out run is in use by a live job");
    succeeds(shell(ENDLESS "--resume --stop-after 1"));
}
END_TEST

START_TEST(a_finished_run_says_so)
{
    succeeds(shell(RUN "--steps 2 --resume"));
    const struct outcome *outcome = shell(RUN "--steps 2 --resume --json");
    ck_contains(outcome->err, "already finished");
    ck_assert_double_eq(number_at(last_line_json(outcome), "step"), 2);
    check_failure(shell(RUN "--steps 2 --resume --seed 1"), 2,
                  "--seed 0, but this run has --seed 1");
}
END_TEST

#ifdef OPEN_MPI /* MPICH cannot start under such a limit */
START_TEST(a_limit_on_file_size_is_an_error_like_any_other)
{
    check_failure(shell("ulimit -f 800; " RUN "--steps 2"), 1, "step-00000002.h5: File too large");
    succeeds(shell("rm -r run; " RUN "--steps 1"));
    check_failure(shell("ulimit -f 4; " RONDO "pack train/a.h5 --out packed"), 1, "File too large");
#define EXPORT RONDO "export --weights run/model.safetensors --out model.onnx"
    if (shell(EXPORT)->status == 0) /* a build may leave it out */
        check_failure(shell("ulimit -f 4; " EXPORT), 1, "File too large");
}
END_TEST
#endif

START_TEST(a_frozen_rank_is_named_once_and_ends_the_job)
{
    const struct outcome *outcome =
        shell(MPIRUN "-n 3 " NOTING_PID ENDLESS "--timeout 4" ONCE_TRAINING
                     "kill -STOP $(cat pid.1); wait $job");
    check_failure(outcome, 1, ": rank 1 on ");
    ck_assert_int_eq(occurrences(outcome->err, "rank 2 on"), 0);
    check_status("failed", "step ");
}
END_TEST

/* A pipe under the name of a draft is a disk that never answers. */
START_TEST(a_rank_that_stalls_alone_ends_too)
{
    check_failure(shell(TRAIN
                        "--data train --out run --steps 100000000 --timeout 2 "
                        "--checkpoint-every 100000000" ONCE_TRAINING
                        "mkfifo run/.model.safetensors.$job.part; kill -USR1 $job; wait $job"),
                  1, "stalled while saving after step ");
    check_status("failed", "rank 0 on ");
}
END_TEST

START_TEST(a_suspended_job_is_not_taken_for_stalled)
{
    const struct outcome *outcome =
        shell(MPIRUN "-n 2 " NOTING_PID ENDLESS "--timeout 2" ONCE_TRAINING
                     "kill -STOP $(cat pid.1); sleep 0.1; kill -STOP $(cat pid.0); sleep 2.1; "
                     "kill -CONT $(cat pid.0); sleep 0.3; kill -CONT $(cat pid.1); kill -USR1 "
                     "$(cat pid.1); wait $job");
    ck_assert_msg(outcome->status == 75, "%d: %s", outcome->status, outcome->err);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("survival");
    TCase *tests = shell_case(suite);
    tcase_add_loop_test(tests, a_signal_to_one_rank_stops_and_saves_the_run, 0, COUNT_OF(signals));
    tcase_add_test(tests, nohup_is_respected);
    tcase_add_test(tests, a_closed_pipe_does_not_cost_the_run);
    tcase_add_test(tests, a_signal_during_start_up_is_not_lost);
    tcase_add_test(tests, max_time_stops_the_run);
    tcase_add_test(tests, a_folder_is_refused_while_its_job_lives_and_no_longer);
    tcase_add_test(tests, a_finished_run_says_so);
#ifdef OPEN_MPI
    tcase_add_test(tests, a_limit_on_file_size_is_an_error_like_any_other);
#endif
    tcase_add_test(tests, a_frozen_rank_is_named_once_and_ends_the_job);
    tcase_add_test(tests, a_rank_that_stalls_alone_ends_too);
    tcase_add_test(tests, a_suspended_job_is_not_taken_for_stalled);
    return suite;
}
