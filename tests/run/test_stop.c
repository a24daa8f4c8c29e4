/* Requests to stop, limits on time, and stalls. Needs 2 ranks. */
#include "tests/run/job.h"
#include "util/clock.h"

#include <stdatomic.h>
#include <stdio.h>

#include <rondo/mpi.h>

/* What happens to one rank as it hears of a step, or of the scores after it. */
struct mishap {
    int rank;
    int64_t step;
    bool at_scores;
    bool stalls; /* until its watchdog speaks, and for a while after */
    atomic_bool happened, noticed;
    char alarm[512];
};

static void strike(const rondo_progress *progress, const rondo_scores *scores, void *user)
{
    struct mishap *mishap = user;
    if (progress->step != mishap->step || (scores != NULL) != mishap->at_scores ||
        rondo_group_rank(test_group()) != mishap->rank)
        return;
    mishap->happened = true;
    while (mishap->stalls && !mishap->noticed)
        clock_sleep(0.01);
    if (mishap->stalls)
        MPI_Recv(NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static const char *ask_to_stop(void *user)
{
    const struct mishap *mishap = user;
    return mishap->happened && !mishap->stalls ? "the fire alarm" : NULL;
}

static void notice(const char *message, void *user)
{
    struct mishap *mishap = user;
    snprintf(mishap->alarm, sizeof mishap->alarm, "%s", message);
    mishap->noticed = true;
}

static struct job job_with(struct mishap *mishap)
{
    struct job job = job_new();
    job.ranks = 2;
    job.run.report = strike;
    job.run.stop_reason = ask_to_stop;
    job.run.stalled = notice;
    job.run.user = mishap;
    return job;
}

/* A GPU's host hears of a step while the next one runs, and of the request a step later again. */
static const struct {
    int rank, step;
    bool at_scores;
    int stops_on_cpu, stops_on_gpu;
} requests[] = {{1, 0, false, 0, 0}, {1, 5, false, 6, 8}, {0, 1, false, 2, 4}, {1, 4, true, 4, 4}};

START_TEST(all_ranks_stop_at_one_step_when_one_is_asked)
{
    struct mishap mishap = {requests[_i].rank, requests[_i].step,
                            .at_scores = requests[_i].at_scores};
    mishap.happened = mishap.step == 0 && rondo_group_rank(test_group()) == mishap.rank;
    struct job job = job_with(&mishap);
    job.run.checkpoint_every = 100;
    const int step =
        job.device == RONDO_DEVICE_CPU ? requests[_i].stops_on_cpu : requests[_i].stops_on_gpu;
    ck_fails(job_run(&job), RONDO_INTERRUPTED, "stopped by the fire alarm");
    job_check_status(&job, "stopped", step, "the fire alarm");
    ck_shell(&job, "test -s model.safetensors -a $(ls checkpoints) = step-%08d.h5", step);

    static struct job whole;
    if (!whole.ranks) {
        whole = job_new();
        whole.ranks = 2;
        ck_ok(job_run(&whole));
    }
    job.run.stop_reason = NULL;
    ck_ok(job_run(&job));
    job_check_same(&whole, &job, 0);
}
END_TEST

START_TEST(a_request_after_the_last_step_changes_nothing)
{
    struct mishap mishap = {1, JOB_STEPS, .at_scores = true};
    const struct job job = job_with(&mishap);
    ck_ok(job_run(&job));
    job_check_status(&job, "done", JOB_STEPS, NULL);
}
END_TEST

START_TEST(one_ranks_time_limit_stops_all)
{
    struct job job = job_new();
    job.ranks = 2;
    job.train.steps = 1000000000;
    job.run.max_seconds = rondo_group_rank(test_group()) == 1 ? 0.5 : 0;
    ck_fails(job_run(&job), RONDO_INTERRUPTED, "--max-time");
    job_check_status(&job, "stopped", -1, "--max-time");
}
END_TEST

/* Rank 0 waits for gradients in the first case, and in one of the small exchanges in the second. */
START_TEST(a_stalled_rank_is_named)
{
    static rondo_group *spent[2];
    static struct mishap mishaps[] = {{1, 1, .stalls = true}, {1, 4, true, .stalls = true}};
    struct mishap *mishap = &mishaps[_i];
    struct job job = job_with(mishap);
    job.train.timeout = 1.5;
    ck_ok(rondo_group_open_mpi(MPI_COMM_WORLD, &spent[_i]));
    char host[MPI_MAX_PROCESSOR_NAME], part[2 * MPI_MAX_PROCESSOR_NAME];
    int length = 0;
    MPI_Get_processor_name(host, &length);
    snprintf(part, sizeof part, "rank 1 on %s did not answer within --timeout 1.5 s", host);

    ck_assert_int_eq(job_run_on(&job, spent[_i]), RONDO_ERROR_COMM);
    if (rondo_group_rank(test_group()) == 0) {
        ck_contains(rondo_error_message(), part);
        ck_contains(rondo_error_message(), _i ? "after step 4: " : "step ");
        job_check_status(&job, "failed", -1, part);
        ck_assert(!mishap->noticed);
        MPI_Send(NULL, 0, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
    } else {
        ck_contains(mishap->alarm, "rank 1 on ");
        ck_contains(mishap->alarm,
                    _i ? "stalled while evaluating after step 4" : "stalled in step");
    }
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("stop");
    TCase *tests = test_case(suite, "requests");
    tcase_add_loop_test(tests, all_ranks_stop_at_one_step_when_one_is_asked, 0,
                        sizeof requests / sizeof *requests);
    tcase_add_test(tests, a_request_after_the_last_step_changes_nothing);
    tcase_add_test(tests, one_ranks_time_limit_stops_all);
    tests = test_case(suite, "stalls");
    tcase_add_loop_test(tests, a_stalled_rank_is_named, 0,
                        job_device() == RONDO_DEVICE_CPU ? 2 : 1);
    return suite;
}
