/* Training on two GPUs, against the CPU. The "follows" case also runs on real GPUs. */
#include "comm/nccl_settings.h"
#include "engine/model/model.h"
#include "tests/gpu/training_result.h"
#include "tests/support/test.h"
#include "util/numeric.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

#include <rondo/mpi.h>

/* Forcing a kernel skips the trial of all of them, which would be most of a simulated run. */
static struct setup on_gpu(rondo_precision precision)
{
    struct setup setup = setup_case(&patterns_case, test_path("data.h5"), test_group());
    setup.context.device = RONDO_DEVICE_CUDA;
    setup.context.precision = precision;
    setup.context.kernel = precision == RONDO_PRECISION_BF16 ? "mma_64x64" : "im2col";
    return setup;
}

static const struct tolerance fp32_tolerance = {1e-4, 1e-4, 1e-3};
static const struct tolerance bf16_wire_tolerance = {2e-2, 1e-2, 5e-2};

static void check_follows_cpu(struct setup setup, struct tolerance tolerance)
{
    const struct result gpu = train(setup), cpu = train(on_cpu(setup));
    check_close(&gpu, &cpu, tolerance);
    free(gpu.updates);
    free(cpu.updates);
}

START_TEST(fp32_follows_the_cpu)
{
    check_follows_cpu(on_gpu(RONDO_PRECISION_FP32), fp32_tolerance);
}
END_TEST

START_TEST(bf16_follows_the_cpu_as_closely_as_pytorchs_does)
{
    const struct setup setup = on_gpu(RONDO_PRECISION_BF16);
    const struct result gpu = train(setup), cpu = train(on_cpu(setup));
    check_close(&gpu, &cpu, bf16_tolerance(setup.subject, &cpu));
    free(gpu.updates);
    free(cpu.updates);
}
END_TEST

/* Steps of 3 + 3 and 2 samples, and an epoch's tail of 3 and 2. */
START_TEST(uneven_micro_batches_follow_the_cpu)
{
    struct setup setup = on_gpu(RONDO_PRECISION_FP32);
    setup.train.micro_batch = 3;
    setup.train.last_batch = RONDO_LAST_BATCH_KEEP;
    check_follows_cpu(setup, fp32_tolerance);
}
END_TEST

/* Each size of micro-batch needs plans of its own, which cannot be built in a capture. */
START_TEST(cudnn_follows_the_cpu)
{
    struct setup setup = on_gpu(RONDO_PRECISION_FP32);
    setup.context.kernel = "cudnn";
    setup.train.micro_batch = 3;
    setup.train.last_batch = RONDO_LAST_BATCH_KEEP;
    check_follows_cpu(setup, fp32_tolerance);
}
END_TEST

START_TEST(a_rank_without_samples_follows_the_cpu)
{
    struct setup setup = on_gpu(RONDO_PRECISION_FP32);
    setup.train.micro_batch = setup.train.batch_size;
    check_follows_cpu(setup, fp32_tolerance);
}
END_TEST

START_TEST(bf16_on_the_wire_follows_the_cpu)
{
    struct setup setup = on_gpu(RONDO_PRECISION_FP32);
    setup.train.wire = RONDO_PRECISION_BF16;
    check_follows_cpu(setup, bf16_wire_tolerance);
}
END_TEST

static void check_same_bits(const struct result *wanted, struct setup setup, const char *transport)
{
    const struct result got = train(setup);
    ck_assert_str_eq(got.transport, transport);
    check_close(&got, wanted, (struct tolerance){0});
    free(got.updates);
}

/* A sum of two has only one order. */
START_TEST(graphs_and_transports_change_no_bit)
{
    struct setup setup = on_gpu(RONDO_PRECISION_FP32);
    const struct result wanted = train(setup);
    ck_assert_str_eq(wanted.transport, "NCCL");
    setenv("RONDO_SIM_GPUS", "1", 1);
    check_same_bits(&wanted, setup, "MPI");
    unsetenv("RONDO_SIM_GPUS");
    setup.context.cuda_graphs = false;
    check_same_bits(&wanted, setup, "NCCL");
    free(wanted.updates);
}
END_TEST

static void check_transport(const char *transport)
{
    const struct setup setup = on_gpu(RONDO_PRECISION_FP32);
    struct training training;
    ck_ok(training_begin(&setup, &training));
    ck_assert_str_eq(rondo_trainer_describe(training.trainer)->transport, transport);
    training_end(&training);
}

START_TEST(gpus_are_told_apart_by_uuid)
{
    setenv("RONDO_SIM_GPUS", "1", 1); /* as Slurm shows each task its own GPU, as number 0 */
    setenv("RONDO_SIM_FIRST_GPU", rondo_group_rank(test_group()) ? "1" : "0", 1);
    check_transport("NCCL");
    setenv("RONDO_SIM_MIG", "1", 1);
    check_transport("MPI");
    unsetenv("RONDO_SIM_MIG");
    unsetenv("RONDO_SIM_FIRST_GPU");
    unsetenv("RONDO_SIM_GPUS");
}
END_TEST

START_TEST(ranks_that_pose_as_two_hosts_share_a_gpu_through_nccl)
{
    setenv("RONDO_SIM_GPUS", "1", 1);
    setenv("NCCL_HOSTID", "same", 1);
    check_transport("MPI");
    setenv("NCCL_HOSTID", rondo_group_rank(test_group()) ? "second" : "first", 1);
    check_transport("NCCL");
    unsetenv("NCCL_HOSTID");
    unsetenv("RONDO_SIM_GPUS");
}
END_TEST

static const struct bad_sum {
    enum parameter_role role;
    float on_rank[2];
    double clip_norm; /* whose pass over the gradients then does their check */
} bad_sums[] = {
    {PARAMETER_TRAINED, {0, INFINITY}, 0},
    {PARAMETER_TRAINED, {FLT_MAX, FLT_MAX}, 0}, /* finite until the all-reduce */
    {PARAMETER_TRAINED, {FLT_MAX, FLT_MAX}, 1},
    {PARAMETER_STATISTIC, {NAN, 0}, 1},
};

/* The host hears of it a step late, when the next update is already queued. */
START_TEST(a_step_that_is_not_finite_changes_no_weight)
{
    const struct bad_sum *bad = &bad_sums[_i];
    struct setup setup = on_gpu(RONDO_PRECISION_FP32);
    setup.train.clip_norm = bad->clip_norm;
    struct training training;
    float *before = NULL, *after = NULL;
    ck_ok(training_begin(&setup, &training));
    const struct parameters *parameters = &training.model->parameters;
    ck_ok(parameters_download(parameters, &before));
    ck_ok(device_copy_now(parameters->device,
                          &parameters->gradients[parameters->region[bad->role] + 7],
                          &bad->on_rank[rondo_group_rank(test_group())], sizeof(float)));
    ck_fails(take_steps(training.trainer, (double[STEPS]){0}), RONDO_ERROR_DIVERGED,
             "a gradient is not finite at step 1");
    ck_ok(parameters_download(parameters, &after));
    ck_assert(memcmp((void *)before, (void *)after, (size_t)parameters_floats(parameters) * 4) ==
              0);
    free(before);
    free(after);
    training_end(&training);
}
END_TEST

/* With one bucket a step, the stall is met while the next step is queued, or at the run's end. */
START_TEST(a_stalled_rank_ends_the_run_at_the_deadline)
{
    struct setup setup = on_gpu(RONDO_PRECISION_FP32);
    struct training training;
    setup.train.batch_size = 4;
    setup.train.bucket_bytes = 0;
    setup.train.timeout = 1;
    static rondo_group *spent[2]; /* a group is of no more use after a timeout */
    ck_ok(rondo_group_open_mpi(MPI_COMM_WORLD, &spent[_i]));
    setup.group = spent[_i];
    if (rondo_group_rank(test_group()) == 1)
        setenv("RONDO_SIM_NCCL_STALLS_AT", _i ? "4" : "1", 1);
    ck_ok(training_begin(&setup, &training));
    ck_fails(take_steps(training.trainer, (double[STEPS]){0}), RONDO_ERROR_COMM, "--timeout");
    training_end(&training);
    unsetenv("RONDO_SIM_NCCL_STALLS_AT");
}
END_TEST

static int blocks_left_by(const struct setup *setup)
{
    struct training training;
    ck_ok(training_begin(setup, &training));
    const int blocks = training.context->device->collective_blocks;
    training_end(&training);
    return blocks;
}

START_TEST(backward_leaves_room_for_an_all_reduce_that_overlaps_it)
{
    struct setup setup = on_gpu(RONDO_PRECISION_FP32);
    setenv("NCCL_MAX_CTAS", "2", 1);
    ck_assert_int_eq(blocks_left_by(&setup), 2);
    setup.train.sync_bn = true;
    ck_assert_int_eq(blocks_left_by(&setup), 0);
    setup.train.sync_bn = false;
    setup.group = NULL;
    ck_assert_int_eq(blocks_left_by(&setup), 0);

    setup.train.reproducible = true;
    setup.train.micro_batch = 4;
    ck_assert_int_eq(blocks_left_by(&setup), NCCL_USUAL_BLOCKS);
    setup.group = test_group();
    ck_assert_int_eq(blocks_left_by(&setup), NCCL_USUAL_BLOCKS);
    unsetenv("NCCL_MAX_CTAS");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("gpu training");
    TCase *tests = test_case(suite, "follows");
    tcase_add_test(tests, fp32_follows_the_cpu);
    tcase_add_test(tests, bf16_follows_the_cpu_as_closely_as_pytorchs_does);
    tcase_add_test(tests, uneven_micro_batches_follow_the_cpu);
    tcase_add_test(tests, cudnn_follows_the_cpu);
    tcase_add_test(tests, a_rank_without_samples_follows_the_cpu);
    tcase_add_loop_test(tests, a_step_that_is_not_finite_changes_no_weight, 0, COUNT_OF(bad_sums));

    tests = test_case(suite, "transports");
    tcase_add_test(tests, bf16_on_the_wire_follows_the_cpu);
    tcase_add_test(tests, graphs_and_transports_change_no_bit);
    tcase_add_test(tests, gpus_are_told_apart_by_uuid);
    tcase_add_test(tests, ranks_that_pose_as_two_hosts_share_a_gpu_through_nccl);
    tcase_add_test(tests, backward_leaves_room_for_an_all_reduce_that_overlaps_it);
    tcase_add_loop_test(tests, a_stalled_rank_ends_the_run_at_the_deadline, 0, 2);
    return suite;
}
