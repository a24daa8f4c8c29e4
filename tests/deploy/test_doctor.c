/* Checkups of a real job of three ranks, in which one rank at a time has something wrong. */
#include "diagnostics/allreduce_probe.h"
#include "diagnostics/doctor/checkup.h"
#include "tests/deploy/fixture.h"

#include <stdlib.h>

static rondo_checkup *checkup;

static int own_rank(void)
{
    return rondo_group_rank(test_group());
}

static void examine(const char *path)
{
    const rondo_context_options context = context_options();
    rondo_dataset_options data = RONDO_DATASET_OPTIONS_INIT;
    data.path = path;
    rondo_checkup_options options = RONDO_CHECKUP_OPTIONS_INIT;
    options.context = &context;
    options.data = path ? &data : NULL;
    options.bytes = 1 << 20;
    options.seconds = 1e-3;
    ck_ok(rondo_checkup_open(&options, test_group(), &checkup));
}

static void discharge(void)
{
    rondo_checkup_close(checkup);
    checkup = NULL;
    unsetenv("RONDO_SIM_GPUS");
}

static const rondo_finding *finding_of(const char *code)
{
    const rondo_finding *finding = NULL;
    for (int i = 0; (finding = rondo_checkup_finding(checkup, i)); i++) {
        if (strcmp(finding->code, code) == 0)
            return finding;
    }
    ck_abort_msg("no finding %s", code);
    return NULL;
}

START_TEST(a_sound_job_passes)
{
    examine(write_images("sound.h5", (struct images){9, 4, 4, 1, 3}));
    ck_assert_ptr_null(rondo_checkup_network(checkup));
    ck_ok(rondo_checkup_test_network(checkup));
    ck_ok(rondo_checkup_verdict(checkup));

    const rondo_network_health *network = rondo_checkup_network(checkup);
    ck_assert(network->verified && network->latency_seconds > 0);
    ck_assert_str_eq(network->transport, on_gpu() ? "NCCL" : "MPI");
    ck_assert_double_eq_tol(network->bus_gb_per_second * network->seconds * 1e9,
                            (1 << 20) * 4.0 / 3, 1e-3);
    const double slowest = rondo_checkup_rank(checkup, rondo_checkup_slowest_rank(checkup))->gflops;
    for (int rank = 0; rank < 3; rank++) {
        const rondo_rank_health *health = rondo_checkup_rank(checkup, rank);
        ck_assert(health->data_readable && health->images_per_second > 0);
        ck_assert(slowest > 0 && health->gflops >= slowest && health->memory_bytes > 0);
        ck_assert(*health->binding && *health->mpi && *health->hdf5);
        ck_assert_int_eq(*health->driver && *health->cublas && *health->nccl, on_gpu());
        ck_assert_str_eq(health->cudnn, on_gpu() ? "9.19.0" : "");
    }
    ck_assert_ptr_null(rondo_checkup_rank(checkup, 3));
}
END_TEST

START_TEST(bad_data_is_pinned_on_its_rank)
{
    const char *paths[] = {write_images("a.h5", (struct images){9, 4, 4, 1, 3}),
                           test_path("unmounted.h5"),
                           write_images("stale.h5", (struct images){8, 4, 4, 1, 3})};
    examine(paths[own_rank()]);
    ck_assert_str_eq(finding_of("data-unreadable")->ranks, "1");
    ck_assert_str_eq(finding_of("data-differs")->ranks, "2");
    ck_assert(!rondo_checkup_rank(checkup, 1)->data_readable);
    ck_fails(rondo_checkup_verdict(checkup), RONDO_ERROR_INPUT, "unmounted.h5");
}
END_TEST

START_TEST(a_missing_gpu_is_pinned_on_its_rank)
{
    if (own_rank() == 2)
        setenv("RONDO_SIM_GPUS", "0", 1);
    examine(NULL);
    ck_assert_str_eq(finding_of("gpu-missing")->ranks, "2");
    ck_ok(rondo_checkup_test_network(checkup));
    ck_assert(rondo_checkup_network(checkup)->verified);
    ck_fails(rondo_checkup_verdict(checkup), RONDO_ERROR_UNAVAILABLE, "GPU");
}
END_TEST

START_TEST(ranks_that_share_a_gpu_are_named)
{
    setenv("RONDO_SIM_GPUS", "2", 1);
    examine(NULL);
    ck_ok(rondo_checkup_test_network(checkup));
    ck_assert_str_eq(finding_of("gpu-shared")->ranks, "0,2");
    ck_assert_str_eq(rondo_checkup_network(checkup)->transport, "MPI");
    ck_assert(rondo_checkup_network(checkup)->verified);
}
END_TEST

static struct collective_ops faulty;

static rondo_status start_short(struct collective *collective, struct bucket bucket)
{
    bucket.count--;
    return mpi_collective.start(collective, bucket);
}

static rondo_status open_faulty(const struct collective_options *options,
                                struct collective **collective)
{
    TRY(mpi_collective.open(options, collective));
    (*collective)->ops = &faulty;
    return RONDO_OK;
}

START_TEST(one_wrong_element_is_noticed)
{
    faulty = mpi_collective;
    faulty.open = open_faulty;
    faulty.start = start_short;
    const rondo_context_options options = context_options();
    rondo_context *context = NULL;
    ck_ok(rondo_context_open(&options, test_group(), &context));
    struct allreduce_result result;
    ck_ok(probe_allreduce(context, &(struct allreduce_probe){&faulty, 1000, 1e-4, 60, false},
                          &result));
    ck_assert_int_eq(result.wrong, 1);
    rondo_context_close(context);
}
END_TEST

START_TEST(bad_options_are_refused)
{
    rondo_checkup_options options = RONDO_CHECKUP_OPTIONS_INIT;
    options.bytes = own_rank() == 1 ? 0 : 4;
    ck_fails(rondo_checkup_open(&options, test_group(), &checkup), RONDO_ERROR_INPUT, "--bytes");
    options.bytes = 4 + own_rank();
    ck_fails(rondo_checkup_open(&options, test_group(), &checkup), RONDO_ERROR_INPUT, "--bytes 5");
    ck_fails(rondo_checkup_open(NULL, test_group(), &checkup), RONDO_ERROR_INPUT, "NULL");
    ck_fails(rondo_checkup_test_network(checkup), RONDO_ERROR_INPUT, "NULL");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("doctor");
    TCase *tests = test_case(suite, "job");
    tcase_add_checked_fixture(tests, NULL, discharge);
    tcase_add_test(tests, a_sound_job_passes);
    tcase_add_test(tests, one_wrong_element_is_noticed);
    tcase_add_test(tests, bad_options_are_refused);
    if (on_gpu()) {
        tcase_add_test(tests, a_missing_gpu_is_pinned_on_its_rank);
        tcase_add_test(tests, ranks_that_share_a_gpu_are_named);
    } else {
        tcase_add_test(tests, bad_data_is_pinned_on_its_rank);
    }
    return suite;
}
