/* Graphs, the built-in networks, and what compiling makes of them. */
#include "engine/model/model.h"
#include "engine/program/program.h"
#include "layers/activation/activation.h"
#include "layers/add/add.h"
#include "layers/batch_norm/batch_norm.h"
#include "tests/engine/fixture.h"
#include "tests/support/test.h"
#include "util/numeric.h"

#include <math.h>
#include <stdlib.h>

static void open_model(const char *name, int64_t side)
{
    const float mean = 0, std = 1;
    ck_ok(rondo_dataset_synthetic(4, side, side, 3, 10, &data));
    rondo_model_options options = RONDO_MODEL_OPTIONS_INIT;
    options.name = name;
    options.data = data;
    options.mean = &mean;
    options.std = &std;
    options.mean_count = options.std_count = 1;
    ck_ok(rondo_model_create(context, &options, &model));
}

/* For RGB input; those with 1,000 classes are torchvision's. */
static const struct {
    const char *name;
    int64_t classes, parameters;
} sizes[] = {
    {"resnet8", 10, 78042},       {"resnet14", 10, 175258},      {"resnet20", 10, 272474},
    {"resnet32", 10, 466906},     {"resnet44", 10, 661338},      {"resnet56", 10, 855770},
    {"resnet110", 10, 1730714},   {"resnet18", 1000, 11689512},  {"resnet34", 1000, 21797672},
    {"resnet50", 1000, 25557032}, {"resnet101", 1000, 44549160}, {"resnet152", 1000, 60192808},
};

START_TEST(every_network_has_its_published_size)
{
    ck_assert_str_eq(rondo_resnet_name(_i), sizes[_i].name);
    ck_assert_ptr_null(rondo_resnet_name(COUNT_OF(sizes)));
    rondo_resnet(graph, sizes[_i].name, rondo_input(graph, 40, 24, 3), sizes[_i].classes);
    ck_ok(rondo_graph_status(graph));
    int64_t parameters = 0;
    for (int node = 0; node < graph->node_count; node++) {
        const struct layer *layer = &graph->nodes[node].layer;
        for (int i = 0; i < layer->parameter_count; i++)
            parameters += layer->parameters[i].role == PARAMETER_TRAINED
                              ? parameter_elements(&layer->parameters[i])
                              : 0;
    }
    ck_assert_int_eq(parameters, sizes[_i].parameters);
}
END_TEST

static double root_mean_square(const float *host, const char *name)
{
    const struct parameter *item = model->parameters.items;
    while (strcmp(item->name, name) != 0)
        item++;
    double squares = 0;
    for (int64_t i = 0; i < parameter_elements(&item->spec); i++)
        squares += pow(host[item->offset + i], 2);
    return sqrt(squares / (double)parameter_elements(&item->spec));
}

START_TEST(initial_values_are_torchvisions)
{
    open_model("resnet8", 8);
    float *host = NULL;
    ck_ok(parameters_download(&model->parameters, &host));
    ck_assert_double_eq_tol(root_mean_square(host, "layer3.0.conv1.weight"), sqrt(2.0 / (64 * 9)),
                            1e-3);
    ck_assert_double_eq_tol(root_mean_square(host, "fc.weight"), 1 / sqrt(3.0 * 64), 4e-3);
    ck_assert_double_eq(root_mean_square(host, "bn1.weight"), 1);
    ck_assert_double_eq(root_mean_square(host, "bn1.bias"), 0);
    ck_assert_double_eq(root_mean_square(host, "bn1.running_mean"), 0);
    ck_assert_double_eq(root_mean_square(host, "bn1.running_var"), 1);
    free(host);
}
END_TEST

static int count_layers(const struct program *program, const struct layer_type *type)
{
    int count = 0;
    for (int i = 0; i < program->operation_count; i++)
        count += program->operations[i].layer.type == type;
    return count;
}

static void compile(bool training, int64_t batch, struct program *program)
{
    const struct program_options options = {
        .training = training, .batch = batch, .pixels = DTYPE_U8};
    ck_ok(program_compile(context, model->graph, &model->parameters, options, program));
}

START_TEST(a_resnet_keeps_no_add_or_relu_and_folds_its_norms_for_inference)
{
    open_model("resnet20", 8);
    struct program program;
    compile(_i, 2, &program);
    ck_assert_int_eq(count_layers(&program, &add_layer) + count_layers(&program, &relu_layer), 0);
    ck_assert_int_eq(count_layers(&program, &batch_norm_layer), _i ? 21 : 0);
    program_destroy(&program);
}
END_TEST

START_TEST(sums_are_finished_in_the_order_that_they_lie)
{
    open_model("resnet20", 8);
    struct program program;
    compile(true, 2, &program);
    int64_t finished = 0, rises = 0;
    for (int i = program.backward_begin; i < program.pass_count; i++) {
        ck_assert_int_ge(program.passes[i].gradients_ready, finished);
        rises += program.passes[i].gradients_ready > finished;
        finished = program.passes[i].gradients_ready;
    }
    ck_assert_int_eq(rises, 21 + 21 + 1); /* each convolution, each norm and the head */
    ck_assert_int_eq(finished, model->parameters.region[PARAMETER_CONSTANT]);
    program_destroy(&program);
}
END_TEST

START_TEST(tensors_past_two_to_the_31_elements_are_planned_in_full)
{
    open_model("resnet8", 1024);
    const int64_t batch = 200, tensor_bytes = batch * 1024 * 1024 * 16 * 4;
    struct program program;
    compile(true, batch, &program);
    /* Backward reads 5 tensors of this size, 4 of a half and 4 of a quarter. */
    ck_assert_int_gt(program.arena_bytes, tensor_bytes * 8);
    ck_assert_int_lt(program.arena_bytes, tensor_bytes * 10);
    program_destroy(&program);
}
END_TEST

START_TEST(a_graph_keeps_its_first_error)
{
    const rondo_conv_options wide = RONDO_CONV_OPTIONS_INIT(3, 7, 1, 1);
    const rondo_value x = rondo_input(graph, 4, 4, 2), y = rondo_conv(graph, "wide", x, &wide);
    ck_assert_int_lt(y, 0);
    ck_assert_int_lt(rondo_add(graph, x, rondo_relu(graph, y)), 0);
    ck_fails(rondo_graph_status(graph), RONDO_ERROR_INPUT,
             "conv layer wide: a kernel of 7 exceeds");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("models");
    TCase *tests = test_case(suite, "models");
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_loop_test(tests, every_network_has_its_published_size, 0, COUNT_OF(sizes));
    tcase_add_test(tests, initial_values_are_torchvisions);
    tcase_add_loop_test(tests, a_resnet_keeps_no_add_or_relu_and_folds_its_norms_for_inference, 0,
                        2);
    tcase_add_test(tests, sums_are_finished_in_the_order_that_they_lie);
    tcase_add_test(tests, tensors_past_two_to_the_31_elements_are_planned_in_full);
    tcase_add_test(tests, a_graph_keeps_its_first_error);
    return suite;
}
