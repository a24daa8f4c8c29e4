/* How the command sets NCCL up, and how it ends when NCCL hangs. Here ./rondo is rondo-sim. */
#include "tests/cli/shell.h"

#include <stdio.h>
#include <stdlib.h>

#define SWEEP RONDO "bench allreduce --device cuda --max-bytes 4K --seconds 0.01 "
/* Unlike train, bench step has no watchdog that would end a hang by force. */
#define STEPS                                                                              \
    RONDO "bench step --device cuda --shape 4x4x3 --classes 4 --batch-size 4 --threads 1 " \
          "--precision fp32 --kernel im2col --steps 2 --warmup-steps 2 --timeout 2 "

static const struct outcome *log_sweep(const char *environment, const char *conf_file)
{
    FILE *file = fopen("nccl.conf", "w");
    ck_assert(file && fputs(conf_file, file) >= 0 && fclose(file) == 0);
    return succeeds(shell("env -u NCCL_ALGO NCCL_DEBUG=INFO NCCL_CONF_FILE=nccl.conf %s " MPIRUN
                          "-n 2 " SWEEP,
                          environment));
}

static const struct {
    const char *environment, *conf_file, *logged;
} algorithms[] = {
    {"", "#NCCL_ALGO=Tree\nNCCL_ALGORITHM=Tree\n", "NCCL_ALGO is ring"},
    {"", "NCCL_PROTO=Simple\nNCCL_ALGO=Tree\n", "NCCL_ALGO is Tree"},
    {"NCCL_ALGO=NVLS", "NCCL_ALGO=Tree\n", "NCCL_ALGO is NVLS"},
};

START_TEST(the_ring_gives_way_to_the_user_and_the_site)
{
    ck_contains(log_sweep(algorithms[_i].environment, algorithms[_i].conf_file)->out,
                algorithms[_i].logged);
}
END_TEST

START_TEST(a_sweep_has_one_communicator_and_one_thread_for_each_size)
{
    const char *log = log_sweep("", "NCCL_MAX_NCHANNELS=12\n")->out;
    ck_assert_int_eq(occurrences(log, "NCCL_ALGO is"), 1);
    ck_contains(log, "INFO 3 all-reduces took a thread");
    if (strstr(log, "maxCTAs")) /* from NCCL 2.17 */
        ck_contains(log, "maxCTAs is 12");
}
END_TEST

START_TEST(the_user_may_ask_for_a_non_blocking_communicator)
{
    ck_contains(log_sweep("NCCL_COMM_BLOCKING=0", "")->out,
                "every sum over NCCL on 2 ranks was right");
}
END_TEST

/* Each would queue far more than the launches allowed behind the sum that never ends. */
static const char *const long_queues[] = {
    STEPS "--model resnet56 --sync-bn",
    STEPS "--model resnet56 --no-cuda-graphs",
    STEPS "--model resnet8 --bucket-bytes 1024",
};

START_TEST(a_full_launch_queue_does_not_hide_the_deadline)
{
    setenv("RONDO_SIM_PENDING_LAUNCHES", "400", 1);
    check_failure(shell("RONDO_SIM_NCCL_STALLS_AT=1 " MPIRUN "-n 2 %s", long_queues[_i]), 1,
                  "within --timeout 2 s");
}
END_TEST

static const struct {
    const char *faults, *command, *message;
} hangs[] = {
    {"RONDO_SIM_NCCL_INIT_HANGS=1", SWEEP "--timeout 2", "while connecting the GPUs"},
    {"RONDO_SIM_NCCL_CONNECT_HANGS=1", SWEEP "--timeout 2", "within --timeout 2 s"},
    {"RONDO_SIM_NCCL_ABORT_HANGS=1 RONDO_SIM_NCCL_STALLS_AT=1", SWEEP "--timeout 2",
     "within --timeout 2 s"},
    {"RONDO_SIM_NCCL_ABORT_HANGS=1 RONDO_SIM_NCCL_FAILS_AT=1",
     RONDO "train --device cuda --data train --val val.h5 --model resnet8 --batch-size 4 --steps 2 "
           "--threads 1 --precision fp32 --kernel im2col --timeout 30 --out run",
     "remote process exited"},
};

START_TEST(a_call_that_hangs_does_not_hide_the_failure)
{
    check_failure(shell("%s " MPIRUN "-n 2 %s", hangs[_i].faults, hangs[_i].command), 1,
                  hangs[_i].message);
}
END_TEST

START_TEST(finished_work_outlasts_a_communicator_that_will_not_close)
{
    succeeds(shell("RONDO_SIM_NCCL_DESTROY_HANGS=1 " MPIRUN "-n 2 " SWEEP "--timeout 3"));
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("communicator");
    TCase *tests = shell_case(suite);
    tcase_add_loop_test(tests, the_ring_gives_way_to_the_user_and_the_site, 0,
                        COUNT_OF(algorithms));
    tcase_add_test(tests, a_sweep_has_one_communicator_and_one_thread_for_each_size);
    tcase_add_test(tests, the_user_may_ask_for_a_non_blocking_communicator);
    tcase_add_loop_test(tests, a_full_launch_queue_does_not_hide_the_deadline, 0,
                        COUNT_OF(long_queues));
    tcase_add_loop_test(tests, a_call_that_hangs_does_not_hide_the_failure, 0, COUNT_OF(hangs));
    tcase_add_test(tests, finished_work_outlasts_a_communicator_that_will_not_close);
    return suite;
}
