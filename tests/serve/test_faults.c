/* Workers that stall, fail or die leave no request hanging. See faulty_predictor.c. */
#include "tests/serve/served.h"
#include "util/numeric.h"

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

enum { HANG_0, HANG_1, FAIL_0, FAIL_1, KILL_1, HEALTHY };
static const char *const marks[] = {"hang0", "hang1", "fail0", "fail1", "kill1", NULL};

static void start(int ranks, const char *flags)
{
    served_prepare(false, marks);
    served_start(ranks, flags);
}

/* Under round-robin, one of two requests reaches each rank. */
static void check_on_both(int image)
{
    served_check((struct question){.first = image, .count = 1});
    served_check((struct question){.first = image, .count = 1});
}

static int ask(int image)
{
    const int socket = client_connect(served.port);
    served_ask(socket, (struct question){.first = image, .count = 1});
    return socket;
}

START_TEST(the_other_worker_takes_over)
{
    static const char *const workers[] = {"worker=\"0\"", "worker=\"1\""};
    start(2, "--dispatch round-robin");
    for (int rank = 0; rank < 2; rank++) {
        check_on_both(HANG_0 + rank);
        served_await("worker_up", workers[rank], 0);
        check_on_both(HEALTHY);
        succeeds(shell("touch release"));
        served_await("worker_up", workers[rank], 1);
        succeeds(shell("rm release"));
    }
    check_on_both(FAIL_1);
    check_on_both(HEALTHY);
    ck_contains(served_log(), "rank 1 has not answered");
    ck_contains(served_log(), "rank 1 has failed, and gets no more work: the GPU fell off the bus");

    check_error(client_receive(ask(FAIL_0)), 503, "no worker answers");
    ck_assert_int_eq(served_end(0), 1);
    ck_contains(served_log(), "stopping (every worker has failed)");
}
END_TEST

START_TEST(with_no_worker_requests_are_refused_and_a_stop_still_ends_it)
{
    start(1, "--queue-timeout 0.2");
    check_error(client_receive(ask(HANG_0)), 503, "no worker answers");
    check_error(served_fetch("GET", "/v2/health/ready", ""), 400, "no worker answers");
    ck_assert(json_is_false(json_object_get(served_fetch("GET", "/ready", "")->json, "ready")));
    ck_assert_int_eq(served_fetch("GET", "/v2/health/live", "")->status, 200);
    check_error(client_receive(ask(HEALTHY)), 503, "no worker answers");
    ck_assert_int_eq(served_end(SIGUSR1), 1);
    ck_contains(served_log(), "the worker of rank 0 did not end");
}
END_TEST

START_TEST(a_rank_on_another_host_works_until_it_dies_and_ends_the_job)
{
    setenv("NO_BELLS", "1", 1);
    start(2, "--dispatch round-robin --max-batch 50");
    for (int i = 0; i < 4; i++)
        served_check((struct question){.first = HEALTHY, .count = 50});
    ck_assert_double_gt(served_metric("worker_images_total", "worker=\"1\""), 0);
    const int sockets[] = {ask(KILL_1), ask(KILL_1)};
    for (int i = 0; i < COUNT_OF(sockets); i++) {
        const int status = client_receive(sockets[i])->status;
        ck_assert(status == 200 || status == 0);
    }
    ck_assert_int_ne(served_end(0), 0);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("faults");
    TCase *tests = shell_case(suite);
    tcase_add_test(tests, the_other_worker_takes_over);
    tcase_add_test(tests, with_no_worker_requests_are_refused_and_a_stop_still_ends_it);
    tcase_add_test(tests, a_rank_on_another_host_works_until_it_dies_and_ends_the_job);
    return suite;
}
