#include "tests/recipes/trial.h"

#include "core/random.h"
#include "tests/data/shard_writer.h"
#include "util/memory.h"

#include <rondo/mpi.h>
#include <stdlib.h>

uint8_t trial_images[SAMPLES][PIXELS];
int32_t trial_labels[SAMPLES];

bool on_gpu(void)
{
    return getenv("RONDO_TEST_DEVICE");
}

bool is_first_rank(void)
{
    return rondo_group_rank(test_group()) == 0;
}

/* Images differ in brightness, so that micro-batches have statistics of their own. */
static const char *data_path(void)
{
    static const char *path;
    if (path)
        return path;
    struct random random = {11};
    for (int n = 0; n < SAMPLES; n++) {
        const int64_t floor = random_below(&random, 128);
        for (int i = 0; i < PIXELS; i++)
            trial_images[n][i] = (uint8_t)(floor + random_below(&random, 128));
        trial_labels[n] = n % CLASSES;
    }
    const struct test_shard shard = {.samples = SAMPLES,
                                     .height = HEIGHT,
                                     .width = WIDTH,
                                     .channels = CHANNELS,
                                     .images = trial_images,
                                     .labels = trial_labels};
    path = test_path("data.h5");
    ck_ok(rondo_group_agree(test_group(),
                            is_first_rank() ? test_shard_write(path, &shard) : RONDO_OK));
    return path;
}

struct setup setup_for(int64_t steps, int64_t batch, int64_t micro_batch)
{
    struct setup setup = {1, RESIDUAL, false, RONDO_CONTEXT_OPTIONS_INIT, RONDO_TRAIN_OPTIONS_INIT};
    setup.context.device = on_gpu() ? RONDO_DEVICE_CUDA : RONDO_DEVICE_CPU;
    setup.context.precision = RONDO_PRECISION_FP32;
    setup.context.kernel = on_gpu() ? "im2col" : NULL; /* trying all would take most of the time */
    setup.context.threads = 1;
    setup.train.steps = steps;
    setup.train.batch_size = batch;
    setup.train.micro_batch = micro_batch;
    setup.train.last_batch = RONDO_LAST_BATCH_KEEP;
    setup.train.lr = 0.05;
    setup.train.bucket_bytes = 2048;
    return setup;
}

static void build_network(rondo_graph *graph, enum network network)
{
    const rondo_conv_options conv = RONDO_CONV_OPTIONS_INIT(8, 3, 1, 1);
    rondo_value x = rondo_input(graph, HEIGHT, WIDTH, CHANNELS);
    if (network == RESIDUAL) {
        x = rondo_relu(graph, rondo_batch_norm(graph, "bn1", rondo_conv(graph, "conv1", x, &conv)));
        const rondo_value branch =
            rondo_batch_norm(graph, "bn2", rondo_conv(graph, "conv2", x, &conv));
        x = rondo_global_avg_pool(graph, rondo_relu(graph, rondo_add(graph, branch, x)));
    }
    rondo_linear(graph, "fc", x, CLASSES);
}

static void open_model(const struct setup *setup, struct trial *trial)
{
    rondo_graph *graph = NULL;
    ck_ok(rondo_graph_create(&graph));
    build_network(graph, setup->network);
    rondo_model_options options = RONDO_MODEL_OPTIONS_INIT;
    options.name = setup->network == RESNET8 ? "resnet8" : NULL;
    options.graph = options.name ? NULL : graph;
    options.data = trial->data;
    options.mean = &(const float){0.5F};
    options.std = &(const float){0.25F};
    options.mean_count = options.std_count = 1;
    options.zero_init_residual = setup->zero_init_residual;
    ck_ok(rondo_model_create(trial->context, &options, &trial->model));
    rondo_graph_destroy(graph);
}

bool trial_try(const struct setup *setup, struct trial *trial, rondo_status *status)
{
    rondo_dataset_options data = RONDO_DATASET_OPTIONS_INIT;
    data.path = data_path();
    *trial = (struct trial){0};
    *status = RONDO_OK;
    const bool takes_part = rondo_group_rank(test_group()) < setup->ranks;
    MPI_Comm communicator;
    MPI_Comm_split(MPI_COMM_WORLD, takes_part, 0, &communicator);
    if (takes_part)
        ck_ok(rondo_group_open_mpi(communicator, &trial->group));
    MPI_Comm_free(&communicator);
    if (!takes_part)
        return false;
    ck_ok(rondo_context_open(&setup->context, trial->group, &trial->context));
    ck_ok(rondo_dataset_open(&data, trial->group, &trial->data));
    open_model(setup, trial);
    *status = rondo_trainer_create(trial->model, trial->data, &setup->train, &trial->trainer);
    return true;
}

bool trial_open(const struct setup *setup, struct trial *trial)
{
    rondo_status status;
    const bool takes_part = trial_try(setup, trial, &status);
    ck_ok(status);
    return takes_part;
}

static void note_loss(struct trial *trial)
{
    const rondo_progress *progress = rondo_trainer_progress(trial->trainer);
    if (progress->images > 0)
        trial->losses[progress->step] = progress->loss;
}

void trial_step(struct trial *trial)
{
    ck_ok(rondo_trainer_step(trial->trainer));
    note_loss(trial);
}

void trial_reach(struct trial *trial, int64_t step)
{
    while (trial->trainer->started < step)
        trial_step(trial);
    ck_ok(rondo_trainer_wait(trial->trainer));
    note_loss(trial);
}

void trial_resume(struct trial *trial, struct outcome from)
{
    rondo_trainer *trainer = trial->trainer;
    const int64_t bytes = parameters_floats(&trial->model->parameters) * (int64_t)sizeof(float);
    float *host = NULL;
    ck_ok(allocate_zeroed((void **)&host, bytes, 1));
    struct state_array arrays[MAX_STATE_ARRAYS];
    for (int i = -1, count = updater_state(&trainer->step.updater, arrays) - 1; i < count; i++) {
        if (is_first_rank())
            memcpy(host, i < 0 ? from.values : from.states[i], (size_t)bytes);
        ck_ok(group_broadcast(trial->group, host, bytes, 0));
        ck_ok(i < 0 ? parameters_upload(&trial->model->parameters, host)
                    : device_copy_now(trainer->device, arrays[i + 1].values, host,
                                      arrays[i + 1].floats * (int64_t)sizeof(float)));
    }
    free(host);
    ck_ok(group_broadcast(trial->group, &from.steps, sizeof from.steps, 0));
    ck_ok(trainer_seek(trainer, from.steps));
    memcpy(trial->losses, from.losses, sizeof trial->losses);
}

void trial_close(struct trial *trial)
{
    rondo_trainer_destroy(trial->trainer);
    rondo_model_destroy(trial->model);
    rondo_dataset_close(trial->data);
    rondo_context_close(trial->context);
    rondo_group_close(trial->group);
}

struct outcome trial_finish(struct trial *trial)
{
    struct outcome outcome = {0};
    const rondo_trainer *trainer = trial->trainer;
    if (trainer && is_first_rank()) {
        memcpy(outcome.losses, trial->losses, sizeof outcome.losses);
        outcome.steps = trainer->progress.step;
        outcome.floats = parameters_floats(&trial->model->parameters);
        ck_ok(parameters_download(&trial->model->parameters, &outcome.values));
        struct state_array arrays[MAX_STATE_ARRAYS];
        for (int i = 0, count = updater_state(&trainer->step.updater, arrays) - 1; i < count; i++) {
            ck_ok(ALLOCATE(&outcome.states[i], outcome.floats));
            ck_ok(device_copy_now(trainer->device, outcome.states[i], arrays[i + 1].values,
                                  arrays[i + 1].floats * (int64_t)sizeof(float)));
        }
    }
    trial_close(trial);
    return outcome;
}

struct outcome train(struct setup setup)
{
    struct trial trial;
    if (trial_open(&setup, &trial))
        trial_reach(&trial, setup.train.steps);
    return trial_finish(&trial);
}

static void check_floats(const char *what, const float *got, const float *wanted, int64_t count,
                         double bound)
{
    for (int64_t i = 0; i < count; i++) {
        if (!(fabs((double)got[i] - wanted[i]) <= bound * (1 + fabsf(wanted[i]))) ||
            (bound == 0 && signbit(got[i]) != signbit(wanted[i])))
            ck_abort_msg("%s %d is %.9g, not %.9g", what, (int)i, got[i], wanted[i]);
    }
}

void check_outcome(struct outcome got, struct outcome wanted, double bound)
{
    ck_assert_int_eq(got.steps, wanted.steps);
    for (int64_t step = 1; step <= wanted.steps; step++)
        ck_assert_msg(
            wanted.losses[step] > 0 && fabs(got.losses[step] - wanted.losses[step]) <= bound,
            "step %d's loss is %.17g, not %.17g", (int)step, got.losses[step], wanted.losses[step]);
    check_floats("value", got.values, wanted.values, wanted.floats, bound);
    for (int i = 0; i < MAX_STATE_ARRAYS && wanted.states[i]; i++)
        check_floats("state", got.states[i], wanted.states[i], wanted.floats, bound);
    outcome_free(got);
}

void outcome_free(struct outcome outcome)
{
    free(outcome.values);
    for (int i = 0; i < MAX_STATE_ARRAYS; i++)
        free(outcome.states[i]);
}
