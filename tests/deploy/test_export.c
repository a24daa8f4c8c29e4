#include "engine/model/model.h"
#include "layers/activation/activation.h"
#include "tests/deploy/fixture.h"
#include "tests/deploy/onnx_runner.h"
#include "util/numeric.h"

#include <stdlib.h>
#include <unistd.h>

enum { SAMPLES = 2, HEIGHT = 9, WIDTH = 7, CHANNELS = 2, CLASSES = 4 };
enum { PIXELS = HEIGHT * WIDTH, IMAGE_VALUES = PIXELS * CHANNELS };

static struct bench bench;

static void set_up(void)
{
    bench_open(&bench, NULL, RONDO_PRECISION_FP32,
               write_images("data.h5", (struct images){4, HEIGHT, WIDTH, CHANNELS, CLASSES}));
}

static void tear_down(void)
{
    bench_close(&bench);
}

/* The layers of a classifier, with windows that differ between the axes, and with values that turn
 * from images into matrices and back. */
static void add_classifier_layers(rondo_graph *graph, rondo_value x)
{
    rondo_conv_options conv = RONDO_CONV_OPTIONS_INIT(4, 3, 1, 1);
    conv.window = (rondo_window){{3, 2}, {1, 2}, {2, 1}};
    conv.dilation[0] = conv.groups = 2;
    conv.bias = true;
    x = rondo_silu(graph, rondo_batch_norm(graph, "bn", rondo_conv(graph, "conv", x, &conv)));
    const rondo_window window = {{3, 2}, {2, 1}, {1, 0}};
    x = rondo_concatenate(graph, rondo_max_pool(graph, x, window),
                          rondo_avg_pool(graph, x, window));
    const rondo_value pooled = rondo_global_avg_pool(graph, rondo_relu(graph, x));
    const rondo_value flat = rondo_linear(graph, "wide", rondo_flatten(graph, x), 8);
    const rondo_value sum = rondo_add(graph, pooled, rondo_sigmoid(graph, flat));
    x = rondo_concatenate(graph, rondo_mse_loss(graph, sum, flat),
                          rondo_linear(graph, "fc", sum, 3));
    rondo_dropout(graph, rondo_batch_norm(graph, "last", x), 0.5);
}

static void add_activations(rondo_graph *graph, rondo_value x)
{
    rondo_value all = rondo_concatenate(graph, rondo_gelu(graph, x), rondo_gelu_tanh(graph, x));
    all =
        rondo_concatenate(graph, all, rondo_leaky_relu(graph, rondo_clip(graph, x, -0.25, 1), 0.2));
    all = rondo_concatenate(graph, all,
                            rondo_hard_swish(graph, rondo_add(graph, x, rondo_add(graph, x, x))));
    const rondo_value gate = rondo_tanh(graph, rondo_linear(graph, "gate", all, 8));
    all = rondo_broadcast_add(graph, rondo_linear(graph, "shift", x, 1),
                              rondo_multiply(graph, all, gate));
    rondo_linear(graph, "fc", rondo_multiply(graph, all, all), CLASSES);
}

static void add_norms_and_resampling(rondo_graph *graph, rondo_value x)
{
    static const int one[] = {0, 1, 2}, two[] = {0, 2, 0};
    const rondo_conv_options conv = RONDO_CONV_OPTIONS_INIT(6, 3, 2, 0);
    rondo_norm_options norm = RONDO_NORM_OPTIONS_INIT;
    norm.epsilon = 0.1;
    x = rondo_group_norm(graph, "group", rondo_conv(graph, "conv", x, &conv), 2, &norm);
    x = rondo_resize(graph, x, RONDO_RESIZE_NEAREST, 1, 8, 6);
    x = rondo_resize(graph, rondo_pad(graph, x, RONDO_PAD_REFLECT, one, two), RONDO_RESIZE_LINEAR,
                     1, 5, 9);
    x = rondo_layer_norm(graph, "layer", rondo_pad(graph, x, RONDO_PAD_CIRCULAR, two, one), &norm);
    x = rondo_resize(graph, rondo_pad(graph, x, RONDO_PAD_ZEROS, one, two), RONDO_RESIZE_NEAREST, 1,
                     13, 7);
    rondo_linear(graph, "fc", rondo_instance_norm(graph, NULL, x, NULL), CLASSES);
}

static void add_resnet(rondo_graph *graph, rondo_value x)
{
    rondo_resnet(graph, "resnet8", x, CLASSES);
}

/* The last is too slow for the simulator. */
static void (*const networks[])(rondo_graph *, rondo_value) = {
    add_classifier_layers, add_activations, add_norms_and_resampling, add_resnet};

/* Batch norm starts as the identity, which would hide a mistake in its operands. */
static void create_model(void)
{
    static const float mean[] = {0.25F, 0.5F};
    rondo_model_options options = bench_model_options(&bench);
    options.mean = mean;
    options.mean_count = CHANNELS;
    ck_ok(rondo_model_create(bench.context, &options, &bench.model));
    struct parameters *parameters = &bench.model->parameters;
    float *host = NULL;
    ck_ok(parameters_download(parameters, &host));
    for (int i = 0; i < parameters->item_count; i++) {
        const struct parameter *parameter = &parameters->items[i];
        for (int64_t j = 0; parameter_is_saved(parameter) && parameter->spec.rank == 1 &&
                            j < parameter->spec.dims[0];
             j++)
            host[parameter->offset + j] += (float)pixel_at(parameter->offset + j) / 512;
    }
    ck_ok(parameters_upload(parameters, host));
    free(host);
}

START_TEST(the_file_computes_the_models_logits)
{
    networks[_i](bench.graph, rondo_input(bench.graph, HEIGHT, WIDTH, CHANNELS));
    create_model();
    const char *path = test_path("model.onnx");
    ck_ok(rondo_model_export(bench.model, path));
    struct field file = {0};
    uint8_t *bytes = read_file(path, &file.value);
    file.bytes = bytes;
    ck_assert_int_eq(field_at(file, 1, 0).value, 7);
    ck_assert_int_eq(field_at(field_at(file, 8, 0), 2, 0).value, 13);
    ck_assert(field_is(field_at(field_at(file, 14, 6), 1, 0), "class_names"));

    float *expected = logits_of(bench.model, SAMPLES, SAMPLES);
    for (int sample = 0; sample < SAMPLES; sample++) {
        double image[IMAGE_VALUES], logits[CLASSES];
        for (int i = 0; i < IMAGE_VALUES; i++)
            image[i % CHANNELS * PIXELS + i / CHANNELS] =
                pixel_at(sample * IMAGE_VALUES + i) / 255.0;
        onnx_run(file, image, CLASSES, logits);
        for (int k = 0; k < CLASSES; k++)
            ck_near(logits[k], expected[sample * CLASSES + k], 1e-4);
    }
    free(expected);
    free(bytes);
}
END_TEST

START_TEST(an_unknown_layer_is_refused_by_name)
{
    static struct layer_type unknown;
    unknown = relu_layer;
    unknown.name = "odd";
    rondo_value x = rondo_input(bench.graph, HEIGHT, WIDTH, CHANNELS);
    x = graph_add_layer(bench.graph, &unknown, NULL, "act", 1, &x);
    rondo_linear(bench.graph, "fc", x, CLASSES);
    create_model();
    const char *path = test_path("refused.onnx");
    ck_fails(rondo_model_export(bench.model, path), RONDO_ERROR_INPUT, "the odd layer act");
    ck_assert_int_ne(access(path, F_OK), 0);
    ck_fails(rondo_model_export(bench.model, test_path(".")), RONDO_ERROR_INPUT, "not a file");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("export");
    TCase *tests = test_case(suite, "onnx");
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_loop_test(tests, the_file_computes_the_models_logits, 0,
                        COUNT_OF(networks) - on_gpu());
    tcase_add_test(tests, an_unknown_layer_is_refused_by_name);
    return suite;
}
