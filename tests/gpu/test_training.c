/* Training on two GPUs, against the CPU. The "follows" case also runs on real GPUs. */
#include "core/numeric.h"
#include "engine/model/model.h"
#include "tests/gpu/patterns.h"
#include "tests/support/test.h"

#include <math.h>
#include <rondo/train.h>
#include <stdlib.h>
#include <unistd.h>

#include <rondo/mpi.h>

/* Enough steps to run directly, to capture with both input buffers, and then to replay. */
enum { STEPS = 4, SAMPLES = 21, SIDE = 6 };

struct setup {
    rondo_group *group;
    rondo_context_options context;
    rondo_train_options train;
};

struct session {
    rondo_context *context;
    rondo_dataset *data;
    rondo_model *model;
    rondo_trainer *trainer;
};

struct result {
    double losses[STEPS];
    rondo_scores scores;
    float *updates; /* the last values less the first: weights, then running statistics */
    int64_t weights, floats;
    const char *transport;
};

static rondo_status open_data(rondo_group *group, rondo_dataset **data)
{
    rondo_dataset_options options = RONDO_DATASET_OPTIONS_INIT;
    options.path = test_path("data.h5");
    const bool writes = rondo_group_rank(group) == 0 && access(options.path, F_OK) != 0;
    TRY(rondo_group_agree(group, writes ? patterns_write(options.path, SAMPLES, SIDE, SIDE, 1)
                                        : RONDO_OK));
    return rondo_dataset_open(&options, group, data);
}

/* Forcing a kernel skips the trial of all of them, which would be most of a simulated run. */
static struct setup on_gpu(rondo_precision precision)
{
    struct setup setup = {test_group(), RONDO_CONTEXT_OPTIONS_INIT, RONDO_TRAIN_OPTIONS_INIT};
    setup.context.device = RONDO_DEVICE_CUDA;
    setup.context.precision = precision;
    setup.context.threads = 1;
    setup.context.kernel = precision == RONDO_PRECISION_BF16 ? "mma_64x64" : "im2col";
    setup.train.steps = STEPS;
    setup.train.batch_size = 8;
    setup.train.lr = 0.01;
    setup.train.bucket_bytes = 80 << 10; /* four buckets */
    return setup;
}

static struct setup on_cpu(struct setup setup)
{
    setup.context.device = RONDO_DEVICE_CPU;
    setup.context.precision = setup.train.wire = RONDO_PRECISION_FP32;
    setup.context.kernel = NULL;
    setup.context.isa = "portable"; /* rounds alike on every host */
    return setup;
}

static rondo_status begin(const struct setup *setup, struct session *session)
{
    rondo_model_options model = RONDO_MODEL_OPTIONS_INIT;
    *session = (struct session){0};
    TRY(rondo_context_open(&setup->context, setup->group, &session->context));
    TRY(open_data(setup->group, &session->data));
    model.name = "resnet8";
    model.data = session->data;
    TRY(rondo_model_create(session->context, &model, &session->model));
    return rondo_trainer_create(session->model, session->data, &setup->train, &session->trainer);
}

static void end(struct session *session)
{
    rondo_trainer_destroy(session->trainer);
    rondo_model_destroy(session->model);
    rondo_dataset_close(session->data);
    rondo_context_close(session->context);
}

/* Leaves each step in flight while the next is queued, as a real run does. */
static rondo_status take_steps(rondo_trainer *trainer, double losses[STEPS])
{
    const rondo_progress *progress = rondo_trainer_progress(trainer);
    for (int step = 0; step <= STEPS; step++) {
        TRY(step < STEPS ? rondo_trainer_step(trainer) : rondo_trainer_wait(trainer));
        if (progress->step > 0)
            losses[progress->step - 1] = progress->loss;
    }
    return RONDO_OK;
}

static struct result train(struct setup setup)
{
    struct session session;
    struct result result = {0};
    float *first = NULL;
    ck_ok(begin(&setup, &session));
    const struct parameters *parameters = &session.model->parameters;
    ck_ok(parameters_download(parameters, &first));
    ck_ok(take_steps(session.trainer, result.losses));
    ck_ok(rondo_evaluate(session.model, session.data, 6, &result.scores));
    ck_ok(parameters_download(parameters, &result.updates));
    result.weights = parameters->region[PARAMETER_STATISTIC];
    result.floats = parameters->region[PARAMETER_TALLY];
    for (int64_t i = 0; i < result.floats; i++)
        result.updates[i] -= first[i];
    result.transport = rondo_trainer_describe(session.trainer)->transport;
    free(first);
    end(&session);
    return result;
}

static double relative_error(const float *got, const float *wanted, int64_t first, int64_t last)
{
    double error = 0, size = 0;
    for (int64_t i = first; i < last; i++) {
        error += pow((double)got[i] - wanted[i], 2);
        size += pow(wanted[i], 2);
    }
    return sqrt(error / size);
}

/* Rounding flips ReLUs, so updates differ by far more than losses do. */
struct tolerance {
    double loss, statistics, weights;
};
static const struct tolerance fp32_tolerance = {1e-4, 1e-4, 1e-3};
static const struct tolerance bf16_wire_tolerance = {2e-2, 1e-2, 5e-2};
static const struct tolerance bf16_tolerance = {2e-2, 1e-2, 0.25};

static void check_close(const struct result *got, const struct result *wanted,
                        struct tolerance most)
{
    for (int step = 0; step < STEPS; step++)
        ck_assert_double_le(fabs(got->losses[step] / wanted->losses[step] - 1), most.loss);
    ck_assert_int_eq(got->scores.samples, SAMPLES);
    ck_assert_double_le(fabs(got->scores.loss / wanted->scores.loss - 1), most.loss);
    ck_assert_double_le(relative_error(got->updates, wanted->updates, 0, got->weights),
                        most.weights);
    ck_assert_double_le(relative_error(got->updates, wanted->updates, got->weights, got->floats),
                        most.statistics);
}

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

START_TEST(bf16_follows_the_cpu)
{
    check_follows_cpu(on_gpu(RONDO_PRECISION_BF16), bf16_tolerance);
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
    struct session session;
    ck_ok(begin(&setup, &session));
    ck_assert_str_eq(rondo_trainer_describe(session.trainer)->transport, transport);
    end(&session);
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

/* The host hears of it a step late, when the next update is already queued. */
START_TEST(a_step_that_is_not_finite_changes_no_weight)
{
    const struct setup setup = on_gpu(RONDO_PRECISION_FP32);
    struct session session;
    float *before = NULL, *after = NULL;
    ck_ok(begin(&setup, &session));
    const struct parameters *parameters = &session.model->parameters;
    ck_ok(parameters_download(parameters, &before));
    if (rondo_group_rank(test_group()) == 1)
        ck_ok(device_copy_now(parameters->device, &parameters->sums[7], &(float){INFINITY},
                              sizeof(float)));
    ck_fails(take_steps(session.trainer, (double[STEPS]){0}), RONDO_ERROR_DIVERGED,
             "a gradient is not finite at step 1");
    ck_ok(parameters_download(parameters, &after));
    ck_assert(memcmp((void *)before, (void *)after, (size_t)parameters_floats(parameters) * 4) ==
              0);
    free(before);
    free(after);
    end(&session);
}
END_TEST

/* With one bucket a step, the stall is met while the next step is queued, or at the run's end. */
START_TEST(a_stalled_rank_ends_the_run_at_the_deadline)
{
    struct setup setup = on_gpu(RONDO_PRECISION_FP32);
    struct session session;
    setup.train.batch_size = 4;
    setup.train.bucket_bytes = 0;
    setup.train.timeout = 1;
    static rondo_group *spent[2]; /* a group is of no more use after a timeout */
    ck_ok(rondo_group_open_mpi(MPI_COMM_WORLD, &spent[_i]));
    setup.group = spent[_i];
    if (rondo_group_rank(test_group()) == 1)
        setenv("RONDO_SIM_NCCL_STALLS_AT", _i ? "4" : "1", 1);
    ck_ok(begin(&setup, &session));
    ck_fails(take_steps(session.trainer, (double[STEPS]){0}), RONDO_ERROR_COMM, "--timeout");
    end(&session);
    unsetenv("RONDO_SIM_NCCL_STALLS_AT");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("gpu training");
    TCase *tests = test_case(suite, "follows");
    tcase_add_test(tests, fp32_follows_the_cpu);
    tcase_add_test(tests, bf16_follows_the_cpu);
    tcase_add_test(tests, uneven_micro_batches_follow_the_cpu);
    tcase_add_test(tests, a_rank_without_samples_follows_the_cpu);
    tcase_add_test(tests, a_step_that_is_not_finite_changes_no_weight);

    tests = test_case(suite, "transports");
    tcase_add_test(tests, bf16_on_the_wire_follows_the_cpu);
    tcase_add_test(tests, graphs_and_transports_change_no_bit);
    tcase_add_test(tests, gpus_are_told_apart_by_uuid);
    tcase_add_loop_test(tests, a_stalled_rank_ends_the_run_at_the_deadline, 0, 2);
    return suite;
}
