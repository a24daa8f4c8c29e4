#include "tests/run/job.h"

#include "core/random.h"
#include "tests/data/shard_writer.h"
#include "util/status.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include <rondo/mpi.h>

enum { SIDE = 4, CHANNELS = 3, CLASSES = 4, SAMPLE_BYTES = SIDE * SIDE * CHANNELS };

static bool is_root(void)
{
    return rondo_group_rank(test_group()) == 0;
}

void job_write_shard(const char *path, int64_t first, int64_t count, int64_t changed, bool label)
{
    uint8_t images[JOB_SAMPLES * SAMPLE_BYTES];
    int32_t labels[JOB_SAMPLES];
    for (int64_t i = 0; i < count; i++) {
        labels[i] = (int32_t)((first + i + (label && first + i == changed)) % CLASSES);
        for (int64_t j = 0; j < SAMPLE_BYTES; j++)
            images[i * SAMPLE_BYTES + j] = (uint8_t)random_mix((uint64_t)((first + i) * 1000 + j));
        images[i * SAMPLE_BYTES + 17] ^= !label && first + i == changed;
    }
    const struct test_shard shard = {count,           SIDE, SIDE, CHANNELS, .images = images,
                                     .labels = labels};
    ck_ok(rondo_group_agree(test_group(), is_root() ? test_shard_write(path, &shard) : RONDO_OK));
}

rondo_device_kind job_device(void)
{
    const char *device = getenv("RONDO_TEST_DEVICE");
    return device && strcmp(device, "cuda") == 0 ? RONDO_DEVICE_CUDA : RONDO_DEVICE_CPU;
}

struct job job_new(void)
{
    static int serial;
    struct job job = {.ranks = 1,
                      .data = test_path("train.h5"),
                      .validation = test_path("val.h5"),
                      .model = "tiny",
                      .train = RONDO_TRAIN_OPTIONS_INIT,
                      .run = RONDO_RUN_OPTIONS_INIT};
    if (serial++ == 0) {
        job_write_shard(job.data, 0, JOB_SAMPLES, -1, false);
        job_write_shard(job.validation, 100, 7, -1, false);
    }
    job.device = job_device();
    job.train.steps = JOB_STEPS;
    job.train.batch_size = JOB_SAMPLES / JOB_EPOCH;
    job.train.warmup_steps = 2;
    job.train.augment = RONDO_AUGMENT_FLIP | RONDO_AUGMENT_ERASE;
    job.run.folder = test_path("run-%d", serial);
    job.run.log_every = 1;
    job.run.resume = true;
    test_take_log();
    return job;
}

struct handles {
    rondo_dataset *data, *validation;
    rondo_context *context;
    rondo_graph *graph;
    rondo_model *model;
    rondo_trainer *trainer;
};

static rondo_status open_data(const char *path, rondo_group *group, rondo_dataset **data)
{
    rondo_dataset_options options = RONDO_DATASET_OPTIONS_INIT;
    options.path = path;
    return path ? rondo_dataset_open(&options, group, data) : RONDO_OK;
}

static rondo_graph *tiny_network(void)
{
    rondo_graph *graph = NULL;
    ck_ok(rondo_graph_create(&graph));
    rondo_value x = rondo_input(graph, SIDE, SIDE, CHANNELS);
    x = rondo_conv(graph, "conv", x, &(rondo_conv_options)RONDO_CONV_OPTIONS_INIT(8, 3, 1, 1));
    x = rondo_relu(graph, rondo_batch_norm(graph, "bn", x));
    rondo_linear(graph, "fc", rondo_global_avg_pool(graph, x), CLASSES);
    return graph;
}

static rondo_status train(const struct job *job, rondo_group *group, struct handles *held)
{
    TRY(open_data(job->data, group, &held->data));
    TRY(open_data(job->validation, group, &held->validation));
    rondo_context_options where = RONDO_CONTEXT_OPTIONS_INIT;
    where.device = job->device;
    where.precision = RONDO_PRECISION_FP32;
    where.threads = 1;
    TRY(rondo_context_open(&where, group, &held->context));

    float mean[CHANNELS], std[CHANNELS];
    int64_t micro_batch = 0;
    TRY(rondo_run_recall(job->run.folder, group, CHANNELS, mean, std, &micro_batch));
    rondo_model_options model = RONDO_MODEL_OPTIONS_INIT;
    model.name = job->model;
    model.graph = held->graph = tiny_network();
    model.weights = job->init;
    model.data = held->data;
    model.mean = job->mean ? job->mean : micro_batch ? mean : NULL;
    model.mean_count = job->mean ? 1 : CHANNELS;
    model.std = micro_batch ? std : NULL;
    model.std_count = CHANNELS;
    TRY(rondo_model_create(held->context, &model, &held->model));

    rondo_train_options options = job->train;
    options.micro_batch = options.micro_batch ? options.micro_batch : micro_batch;
    TRY(rondo_trainer_create(held->model, held->data, &options, &held->trainer));
    rondo_run_options run = job->run;
    run.validation = held->validation;
    return rondo_trainer_run(held->trainer, &run);
}

rondo_status job_run_on(const struct job *job, rondo_group *group)
{
    static struct handles stuck[8]; /* what MPI may still write to */
    static int stuck_count;
    struct handles held = {0};
    const rondo_status status = train(job, group, &held);
    if (status == RONDO_ERROR_COMM) {
        *(volatile struct handles *)&stuck[stuck_count++] = held;
        return status;
    }
    rondo_trainer_destroy(held.trainer);
    rondo_model_destroy(held.model);
    rondo_graph_destroy(held.graph);
    rondo_context_close(held.context);
    rondo_dataset_close(held.validation);
    rondo_dataset_close(held.data);
    return status;
}

rondo_status job_run(const struct job *job)
{
    const int rank = rondo_group_rank(test_group());
    MPI_Comm part = MPI_COMM_NULL;
    MPI_Comm_split(MPI_COMM_WORLD, rank < job->ranks ? 0 : MPI_UNDEFINED, rank, &part);
    rondo_status status = RONDO_OK;
    if (rank < job->ranks) {
        rondo_group *group = NULL;
        ck_ok(rondo_group_open_mpi(part, &group));
        status = job_run_on(job, group);
        ck_assert_msg(status != RONDO_ERROR_COMM, "%s", rondo_error_message());
        const rondo_status own = status;
        ck_assert_int_eq(rondo_group_agree(group, own), own); /* every rank ends the same way */
        rondo_group_close(group);
        MPI_Comm_free(&part);
    }
    return rondo_group_agree(test_group(), status);
}

bool job_shell(const struct job *job, const char *format, ...)
{
    char command[4096];
    const int used = snprintf(command, sizeof command, "cd '%s' && ", job->run.folder);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(command + used, sizeof command - (size_t)used, format, arguments);
    va_end(arguments);
    MPI_Barrier(MPI_COMM_WORLD);
    int result = is_root() ? system(command) : 0; // NOLINT(cert-env33-c): the test's own text
    MPI_Bcast(&result, 1, MPI_INT, 0, MPI_COMM_WORLD);
    return result == 0;
}

void job_check_status(const struct job *job, const char *state, int64_t step, const char *reason)
{
    if (!is_root())
        return;
    char path[4096];
    snprintf(path, sizeof path, "%s/status.json", job->run.folder);
    json_t *status = json_load_file(path, 0, NULL);
    ck_assert_pstr_eq(json_string_value(json_object_get(status, "state")), state);
    if (step >= 0)
        ck_assert_int_eq(json_integer_value(json_object_get(status, "step")), step);
    const char *given = json_string_value(json_object_get(status, "reason"));
    ck_assert_int_eq(given != NULL, reason != NULL);
    if (given && reason)
        ck_contains(given, reason);
    json_decref(status);
}

static FILE *open_records(const struct job *job)
{
    char path[4096];
    snprintf(path, sizeof path, "%s/metrics.jsonl", job->run.folder);
    FILE *file = fopen(path, "r");
    ck_assert_ptr_nonnull(file);
    return file;
}

static void check_same_record(const char *a, const char *b, double bound)
{
    json_t *first = json_loads(a, 0, NULL), *second = json_loads(b, 0, NULL);
    ck_assert_msg(first && second, "not JSON: %s or %s", a, b);
    static const char *const exact[] = {"event", "step", "epoch", "lr", "samples"};
    static const char *const losses[] = {"loss", "ema_loss"};
    for (size_t i = 0; i < sizeof exact / sizeof *exact; i++) {
        const json_t *x = json_object_get(first, exact[i]), *y = json_object_get(second, exact[i]);
        ck_assert_msg((!x && !y) || json_equal(x, y), "%s differs from %s", a, b);
    }
    for (size_t i = 0; i < sizeof losses / sizeof *losses; i++) {
        const json_t *x = json_object_get(first, losses[i]),
                     *y = json_object_get(second, losses[i]);
        ck_assert_msg(!x == !y && fabs(json_number_value(x) - json_number_value(y)) <= bound,
                      "%s differs from %s", a, b);
    }
    json_decref(first);
    json_decref(second);
}

void job_check_same(const struct job *a, const struct job *b, double bound)
{
    if (is_root()) {
        FILE *first = open_records(a), *second = open_records(b);
        char line[1024], other[1024];
        int count = 0;
        for (; fgets(line, sizeof line, first); count++) {
            ck_assert_msg(fgets(other, sizeof other, second), "one run lacks %s", line);
            check_same_record(line, other, bound);
        }
        ck_assert_msg(!fgets(other, sizeof other, second), "one run lacks %s", other);
        ck_assert_int_ge(count, a->train.steps);
        fclose(first);
        fclose(second);
    }
    if (bound == 0)
        ck_shell(a, "for f in *.safetensors checkpoints/*12.h5; do cmp $f '%s'/$f || exit 1; done",
                 b->run.folder);
}

void job_check_log(const char *part)
{
    const char *log = test_take_log();
    if (is_root())
        ck_contains(log, part);
}
