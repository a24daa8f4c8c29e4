/* Whole steps on fused kernels: that fusion changes no result, that the sum of the kernels'
 * operands is what they really touch, and that ResNet-50's stays within its budget. */
#include "core/random.h"
#include "engine/model/model.h"
#include "engine/program/program.h"
#include "engine/trainer/trainer.h"
#include "tests/support/test.h"
#include "util/memory.h"
#include "util/numeric.h"

#include <dlfcn.h>
#include <math.h>
#include <rondo/measure.h>
#include <rondo/train.h>
#include <stdio.h>
#include <stdlib.h>

enum { SIDE = 24, BATCH = 4, CLASSES = 8 };
enum { STEPS = 5 }; /* enough to run directly, to capture, and to replay */

static const rondo_update_options sgd = RONDO_UPDATE_OPTIONS_INIT(0.1);

static rondo_context *open_context(rondo_device_kind kind, rondo_precision precision,
                                   const char *kernel)
{
    rondo_context_options options = RONDO_CONTEXT_OPTIONS_INIT;
    options.device = kind;
    options.precision = precision;
    options.threads = 1;
    options.kernel = kernel;
    rondo_context *context = NULL;
    ck_ok(rondo_context_open(&options, NULL, &context));
    return context;
}

/* A built-in network by name, or else `graph`. */
static rondo_model *open_model(rondo_context *context, const char *name, rondo_graph *graph,
                               rondo_dataset *data)
{
    const float mean[] = {0.5F, 0.4F, 0.3F}, std[] = {0.2F, 0.3F, 0.4F};
    rondo_model_options options = RONDO_MODEL_OPTIONS_INIT;
    options.name = name;
    options.graph = graph;
    options.data = data;
    options.mean = mean;
    options.std = std;
    options.mean_count = options.std_count = 3;
    rondo_model *model = NULL;
    ck_ok(rondo_model_create(context, &options, &model));
    return model;
}

static int64_t bytes_touched(void)
{
    void *module = dlopen(SIMULATED_MODULE, RTLD_NOW | RTLD_NOLOAD);
    ck_assert_ptr_nonnull(module);
    int64_t (*count)(void) = NULL;
    *(void **)&count = dlsym(module, "sim_bytes_touched");
    ck_assert(count != NULL);
    const int64_t bytes = count();
    dlclose(module);
    return bytes;
}

static rondo_value conv_norm(rondo_graph *graph, rondo_value x, int64_t channels, int kernel,
                             int stride)
{
    const rondo_conv_options conv = RONDO_CONV_OPTIONS_INIT(channels, kernel, stride, kernel / 2);
    char name[32];
    snprintf(name, sizeof name, "conv%d", graph->node_count);
    x = rondo_conv(graph, name, x, &conv);
    snprintf(name, sizeof name, "norm%d", graph->node_count);
    return rondo_batch_norm(graph, name, x);
}

static rondo_value bottleneck(rondo_graph *graph, rondo_value x, bool projects, int stride)
{
    const rondo_value shortcut = projects ? conv_norm(graph, x, 32, 1, stride) : x;
    x = rondo_relu(graph, conv_norm(graph, x, 8, 1, 1));
    x = rondo_relu(graph, conv_norm(graph, x, 8, 3, stride));
    return rondo_relu(graph, rondo_add(graph, conv_norm(graph, x, 32, 1, 1), shortcut));
}

/* ResNet-50's stem and its three kinds of block. */
static void build_resnet(rondo_graph *graph, rondo_value x)
{
    x = rondo_relu(graph, conv_norm(graph, x, 16, 7, 2));
    x = rondo_max_pool(graph, x, (rondo_window)RONDO_WINDOW(3, 2, 1));
    x = bottleneck(graph, bottleneck(graph, bottleneck(graph, x, true, 1), false, 1), true, 2);
    rondo_linear(graph, "fc", rondo_global_avg_pool(graph, x), CLASSES);
}

/* Wide enough for the Hopper kernels, of which the 3x3 layer takes hopper_halo. */
static void build_wide(rondo_graph *graph, rondo_value x)
{
    const rondo_value skip = rondo_relu(graph, conv_norm(graph, x, 64, 3, 3));
    x = rondo_relu(graph, conv_norm(graph, skip, 64, 3, 1));
    x = rondo_relu(graph, rondo_add(graph, conv_norm(graph, x, 64, 1, 1), skip));
    x = rondo_relu(graph, conv_norm(graph, x, 128, 1, 2));
    rondo_linear(graph, "fc", rondo_global_avg_pool(graph, x), CLASSES);
}

static void build_other_layers(rondo_graph *graph, rondo_value x)
{
    rondo_conv_options conv = RONDO_CONV_OPTIONS_INIT(8, 3, 2, 1);
    conv.bias = true;
    x = rondo_conv(graph, "stem", x, &conv);
    conv.groups = 8;
    x = rondo_relu(graph, rondo_conv(graph, "depthwise", x, &conv));
    x = rondo_concatenate(graph, rondo_add(graph, rondo_silu(graph, x), x),
                          rondo_dropout(graph, rondo_sigmoid(graph, x), 0.5));
    rondo_linear(graph, "fc", rondo_flatten(graph, x), CLASSES);
}

static void build_dense_layers(rondo_graph *graph, rondo_value x)
{
    static const int border[] = {0, 1, 1};
    const rondo_conv_options conv = RONDO_CONV_OPTIONS_INIT(16, 3, 2, 1);
    x = rondo_gelu(graph,
                   rondo_group_norm(graph, "group", rondo_conv(graph, "stem", x, &conv), 4, NULL));
    x = rondo_multiply(graph, x, rondo_global_avg_pool(graph, x));
    x = rondo_pad(graph, rondo_layer_norm(graph, "layer", x, NULL), RONDO_PAD_REFLECT, border,
                  border);
    x = rondo_resize(graph, rondo_broadcast_add(graph, x, rondo_global_avg_pool(graph, x)),
                     RONDO_RESIZE_LINEAR, 1, 12, 12);
    rondo_linear(graph, "fc", rondo_global_avg_pool(graph, x), CLASSES);
}

static void build_mobile_block(rondo_graph *graph, rondo_value x)
{
    rondo_conv_options conv = RONDO_CONV_OPTIONS_INIT(32, 3, 1, 1);
    x = rondo_relu(graph, conv_norm(graph, x, 32, 3, 1));
    conv.groups = 8;
    x = rondo_relu(graph, rondo_batch_norm(graph, "first", rondo_conv(graph, "grouped", x, &conv)));
    conv.groups = 32;
    x = rondo_silu(graph,
                   rondo_batch_norm(graph, "second", rondo_conv(graph, "depthwise", x, &conv)));
    x = rondo_multiply(graph, x, rondo_sigmoid(graph, rondo_global_avg_pool(graph, x)));
    rondo_linear(graph, "fc", rondo_global_avg_pool(graph, x), CLASSES);
}

/* The sums leave out a few small tables, and col2im skips the patches' padding, which is large
 * where a depthwise layer is forced onto im2col. */
static const struct small_case {
    void (*build)(rondo_graph *, rondo_value);
    rondo_precision precision;
    const char *kernel;
    bool sync_bn; /* and the options that have kernels of their own */
    bool float_pixels;
    double tolerance;
} small_cases[] = {
    {build_resnet, RONDO_PRECISION_BF16, "mma_128x32", false, false, 0.002},
    {build_resnet, RONDO_PRECISION_BF16, "mma_128x32", true, true, 0.002},
    {build_resnet, RONDO_PRECISION_FP32, "cublas", true, false, 0.01},
    {build_resnet, RONDO_PRECISION_BF16, "cublas", false, false, 0.01},
    {build_dense_layers, RONDO_PRECISION_BF16, "mma_128x32", false, false, 0.002},
    {build_other_layers, RONDO_PRECISION_BF16, "depthwise", false, false, 0.002},
    {build_mobile_block, RONDO_PRECISION_BF16, "mma_128x32", false, false, 0.04},
    {build_mobile_block, RONDO_PRECISION_BF16, "depthwise", false, false, 0.01},
    {build_wide, RONDO_PRECISION_BF16, "hopper", false, false, 0.002},
};

struct small_run {
    rondo_context *context;
    rondo_dataset *data;
    rondo_graph *graph;
    rondo_model *model;
    rondo_trainer *trainer;
};

static rondo_dataset *open_data(bool float_pixels)
{
    enum { SAMPLES = STEPS * BATCH };
    rondo_dataset *data = NULL;
    if (!float_pixels) {
        ck_ok(rondo_dataset_synthetic(SAMPLES, SIDE, SIDE, 3, CLASSES, &data));
        return data;
    }
    static float images[SAMPLES * SIDE * SIDE * 3];
    int32_t labels[SAMPLES];
    struct random random = {1};
    for (int i = 0; i < COUNT_OF(images); i++)
        images[i] = (float)random_uniform(&random);
    for (int i = 0; i < SAMPLES; i++)
        labels[i] = i % CLASSES;
    const rondo_array_options options = {sizeof options, images, labels, RONDO_PIXEL_FLOAT, SAMPLES,
                                         SIDE,           SIDE,   3,      .classes = CLASSES};
    ck_ok(rondo_dataset_from_arrays(&options, NULL, &data));
    return data;
}

static struct small_run open_run(const struct small_case *row, bool unfused)
{
    struct small_run run = {.context =
                                open_context(RONDO_DEVICE_CUDA, row->precision, row->kernel)};
    run.context->device->unfused_norms = unfused;
    run.data = open_data(row->float_pixels);
    ck_ok(rondo_graph_create(&run.graph));
    row->build(run.graph, rondo_input(run.graph, SIDE, SIDE, 3));
    run.model = open_model(run.context, NULL, run.graph, run.data);

    rondo_train_options options = RONDO_TRAIN_OPTIONS_INIT;
    options.steps = STEPS;
    options.batch_size = BATCH;
    options.weight_decay = 0;
    if (row->sync_bn) {
        options.micro_batch = BATCH / 2;
        options.reproducible = options.sync_bn = true;
        options.clip_norm = 1;
        options.ema = 0.9;
    }
    ck_ok(rondo_trainer_create(run.model, run.data, &options, &run.trainer));
    return run;
}

/* Returns the bytes that it reports for each image. */
static double take_step(const struct small_run *run)
{
    ck_ok(rondo_trainer_step(run->trainer));
    ck_ok(rondo_trainer_wait(run->trainer));
    return rondo_trainer_describe(run->trainer)->bytes_moved_per_image;
}

static void close_run(struct small_run *run)
{
    rondo_trainer_destroy(run->trainer);
    rondo_model_destroy(run->model);
    rondo_graph_destroy(run->graph);
    rondo_dataset_close(run->data);
    rondo_context_close(run->context);
}

/* Forward has the same bits. Backward adds in another order, and does not round the gradient
 * between the pool and its norm. That shows most in the norm's bias, whose terms nearly cancel. */
START_TEST(fusion_saves_bytes_and_changes_no_update)
{
    struct small_run fused = open_run(&small_cases[_i], false);
    struct small_run apart = open_run(&small_cases[_i], true);
    const struct parameters *parameters = &apart.model->parameters;
    const double most = small_cases[_i].precision == RONDO_PRECISION_BF16 ? 0.03 : 1e-5;
    float *first = NULL, *got = NULL, *wanted = NULL;
    ck_ok(parameters_download(parameters, &first));
    ck_assert_double_lt(take_step(&fused), 0.97 * take_step(&apart));
    ck_assert_double_eq(rondo_trainer_progress(fused.trainer)->loss,
                        rondo_trainer_progress(apart.trainer)->loss);
    ck_ok(parameters_download(&fused.model->parameters, &got));
    ck_ok(parameters_download(parameters, &wanted));
    for (int i = 0; i < parameters->item_count; i++) {
        const struct parameter *item = &parameters->items[i];
        if (item->spec.role > PARAMETER_STATISTIC)
            continue;
        double error = 0, update = 0;
        for (int64_t at = item->offset; at < item->offset + parameter_elements(&item->spec); at++) {
            error += pow((double)got[at] - wanted[at], 2);
            update += pow((double)wanted[at] - first[at], 2);
        }
        ck_assert_msg(sqrt(error / update) <= most, "%s is off by %g of its update", item->name,
                      sqrt(error / update));
    }
    free(first);
    free(got);
    free(wanted);
    close_run(&fused);
    close_run(&apart);
}
END_TEST

START_TEST(the_sum_of_operands_is_what_the_kernels_touch)
{
    struct small_run run = open_run(&small_cases[_i], false);
    for (int step = 0; step < STEPS; step++) {
        const int64_t before = bytes_touched();
        const double reported = take_step(&run);
        const double touched = (double)(bytes_touched() - before) / BATCH;
        ck_assert_double_eq_tol(reported, touched, small_cases[_i].tolerance * touched);
    }
    close_run(&run);
}
END_TEST

/* Scores the model, which must then have run on its present weights. */
static void check_rounded_weights(const struct small_run *run)
{
    const struct parameters *parameters = &run->model->parameters;
    const int64_t count = parameters_trained_floats(parameters);
    float *values = NULL;
    uint16_t *bf16_copy = NULL;
    ck_ok(rondo_evaluate(run->model, run->data, STEPS * (int64_t)BATCH, &(rondo_scores){0}));
    ck_ok(parameters_download(parameters, &values));
    ck_ok(ALLOCATE(&bf16_copy, count));
    ck_ok(device_copy_now(parameters->device, bf16_copy, parameters->bf16_copy, 2 * count));
    int64_t stale = 0;
    for (int64_t i = 0; i < count; i++)
        stale += bf16_copy[i] != bf16_from_float(values[i]);
    ck_assert_int_eq(stale, 0);
    free(values);
    free(bf16_copy);
}

START_TEST(every_change_of_the_weights_reaches_their_bf16_copy)
{
    struct small_run run = open_run(&small_cases[1], false);
    struct parameters *parameters = &run.model->parameters;
    const struct updater *updater = &run.trainer->step.updater;
    float *first = NULL;
    ck_ok(parameters_download(parameters, &first));
    take_step(&run);
    take_step(&run);
    ck_assert_int_eq(parameters->bf16_version, parameters->version); /* so no pass follows */
    check_rounded_weights(&run);
    ck_ok(rondo_trainer_swap_average(run.trainer));
    check_rounded_weights(&run);

    /* As a resumed run loads weights; then an update that is blocked, and so writes no copy. */
    ck_ok(parameters_upload(parameters, first));
    ck_ok(device_copy_now(parameters->device, updater->found_inf, &(int32_t){1}, sizeof(int32_t)));
    ck_ok(updater_step(updater, &sgd, 3, BATCH));
    check_rounded_weights(&run);
    free(first);
    close_run(&run);
}
END_TEST

/* The rest of a step's bytes are the optimiser's, which reads and writes its arrays a few times. */
START_TEST(a_profile_shares_the_bytes_out_among_the_layers)
{
    struct small_run run = open_run(&small_cases[0], false);
    const rondo_profile_options options = {sizeof options, .skip = 1, .steps = 2};
    ck_ok(rondo_trainer_profile(run.trainer, &options));
    double step = 0, layers = 0;
    for (int i = 0; i < 3; i++)
        step = take_step(&run) * BATCH;
    const rondo_layer_time *layer = NULL;
    for (int i = 0; (layer = rondo_trainer_layer_time(run.trainer, i)); i++)
        layers += layer->forward_bytes + layer->backward_bytes;
    const double array = (double)parameters_floats(&run.model->parameters) * sizeof(float);
    ck_assert_double_lt(layers, step);
    ck_assert_double_gt(layers, step - 8 * array);
    close_run(&run);
}
END_TEST

/* Queues a step inside a capture that is never replayed, so its tensors need not exist. */
static int64_t bytes_of_step(struct program *program, const struct updater *updater)
{
    struct device *device = program->device;
    struct cuda_graph *cuda_graph = NULL;
    const int64_t before = device->bytes_moved;
    program->replays = false;
    program->arena = (char *)updater->found_inf;
    const struct batch batch = {{program->arena, program->arena}, .count = program->options.batch};
    ck_ok(device->ops->capture_begin(device));
    ck_ok(updater_step(updater, &sgd, 1, batch.count));
    ck_ok(program_run(program, program->forward_begin, program->pass_count, &batch));
    ck_ok(device->ops->capture_end(device, &cuda_graph));
    device->ops->cuda_graph_destroy(device, cuda_graph);
    program->arena = NULL;
    return device->bytes_moved - before;
}

static double megabytes_an_image(rondo_context *gpu, const rondo_model *model,
                                 const struct updater *updater)
{
    const struct program_options options = {
        .training = true, .batch = 256, .pixels = DTYPE_U8, .deterministic = true};
    struct program program;
    ck_ok(program_compile(gpu, model->graph, updater->parameters, options, &program));
    const double megabytes = (double)bytes_of_step(&program, updater) / 1e6 / (double)options.batch;
    printf("resnet50, %s, moves %.1f MB an image, and its arena is %.2f GB\n",
           gpu->device->unfused_norms ? "unfused" : "fused", megabytes,
           (double)program.arena_bytes / 1e9);
    program_destroy(&program);
    return megabytes;
}

/* The model stays on the CPU, since only its graph and its parameters' layout are needed. */
START_TEST(resnet50_moves_at_most_268_mb_an_image)
{
    setenv("RONDO_SIM_MULTIPROCESSORS", "132", 1); /* an H100's */
    rondo_context *cpu = open_context(RONDO_DEVICE_CPU, RONDO_PRECISION_FP32, NULL);
    rondo_context *gpu = open_context(RONDO_DEVICE_CUDA, RONDO_PRECISION_BF16, NULL);
    rondo_dataset *data = NULL;
    ck_ok(rondo_dataset_synthetic(1, 224, 224, 3, 1000, &data));
    rondo_model *model = open_model(cpu, "resnet50", NULL, data);
    struct parameters parameters = model->parameters;
    parameters.device = gpu->device;
    ck_ok(gpu->device->ops->allocate(gpu->device, MEMORY_DEVICE,
                                     parameters_floats(&parameters) * (int64_t)sizeof(float),
                                     (void **)&parameters.gradients));
    parameters.bf16_copy =
        (uint16_t *)parameters.gradients; /* current, as after any earlier step */
    parameters.bf16_version = parameters.version;
    struct updater updater;
    ck_ok(updater_open(&parameters, 0, &updater));
    ck_ok(updater_set_optimizer(&updater, &sgd));

    /* With no room for a benchmark, each pass keeps the algorithm that its shape suggests. */
    setenv("RONDO_SIM_MEMORY_MIB", "0", 1);
    ck_assert_double_le(megabytes_an_image(gpu, model, &updater), 268);
    gpu->device->unfused_norms = true;
    ck_assert_double_gt(megabytes_an_image(gpu, model, &updater), 268);

    updater_close(&updater);
    gpu->device->ops->release(gpu->device, MEMORY_DEVICE, parameters.gradients);
    rondo_model_destroy(model);
    rondo_dataset_close(data);
    rondo_context_close(gpu);
    rondo_context_close(cpu);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("GPU fusion");
    TCase *tests = test_case(suite, "fusion");
    tcase_add_loop_test(tests, fusion_saves_bytes_and_changes_no_update, 0, 3);
    tcase_add_loop_test(tests, the_sum_of_operands_is_what_the_kernels_touch, 0,
                        COUNT_OF(small_cases));
    tcase_add_test(tests, every_change_of_the_weights_reaches_their_bf16_copy);
    tcase_add_test(tests, a_profile_shares_the_bytes_out_among_the_layers);
    tcase_add_test(tests, resnet50_moves_at_most_268_mb_an_image);
    return suite;
}
