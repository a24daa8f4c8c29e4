/* Nulls, wrong shapes and calls out of order give a status and a message, and break nothing. */
#include "tests/api/fixture.h"

#include <math.h>

#include <rondo/mpi.h>

#define ck_refused(call, part) ck_fails(call, RONDO_ERROR_INPUT, part)
#define ck_null(call) ck_refused(call, "NULL")

static float numbers[64];

/* Inputs of 1x1x3 and 1x1x2; outputs of 1x1x1, the loss, and 1x1x2. */
static rondo_graph *small_graph(void)
{
    rondo_graph *g = new_graph();
    const rondo_value y =
        rondo_batch_norm(g, "bn", rondo_linear(g, "fc", rondo_input(g, 1, 1, 3), 2));
    rondo_output(g, rondo_mse_loss(g, y, rondo_input(g, 1, 1, 2)));
    rondo_output(g, y);
    return g;
}

static rondo_tensor flat(int64_t batch, int64_t channels)
{
    return rondo_floats(numbers, batch, 1, 1, channels);
}

#define PAIR(...) (rondo_tensor[2]){__VA_ARGS__}, 2
#define INPUTS PAIR(flat(2, 3), flat(2, 2))
#define NONE PAIR({0})
#define LOSS_GRADIENT PAIR(flat(2, 1))
#define SGD (&(rondo_update_options)RONDO_UPDATE_OPTIONS_INIT(0.1))

START_TEST(nulls_around_networks)
{
    rondo_graph *g = small_graph();
    const rondo_network_options options = RONDO_NETWORK_OPTIONS_INIT(2);
    const rondo_check_options check = RONDO_CHECK_OPTIONS_INIT;
    rondo_network *network = NULL;
    ck_null(rondo_graph_create(NULL));
    ck_null(rondo_graph_status(NULL));
    ck_null(rondo_network_create(NULL, g, &options, &network));
    ck_null(rondo_network_create(context, NULL, &options, &network));
    ck_null(rondo_network_create(context, g, NULL, &network));
    ck_null(rondo_network_create(context, g, &options, NULL));
    ck_null(rondo_check_gradients(NULL, g, &check));
    ck_null(rondo_check_gradients(context, NULL, &check));
    ck_null(rondo_check_gradients(context, g, NULL));
    ck_null(rondo_layer_declare(NULL, "w", 1, (int64_t[]){1}, RONDO_INIT_NORMAL, 1));
    ck_null(rondo_context_set_stream(NULL, NULL));
    ck_null(rondo_all_reduce(NULL, numbers, 1));
    ck_null(rondo_all_reduce(context, NULL, 1));
    ck_null(rondo_network_forward(NULL, INPUTS, NONE));
    ck_null(rondo_network_infer(NULL, INPUTS, NONE));
    ck_null(rondo_network_backward(NULL, NULL, 0, NULL, 0));
    ck_null(rondo_network_seek(NULL, 0, 0));
    ck_null(rondo_network_update(NULL, SGD));
    ck_null(rondo_network_all_reduce(NULL, NULL));
    ck_null(rondo_network_clear(NULL));
    ck_null(rondo_network_get(NULL, "fc.bias", numbers, 2));
    ck_null(rondo_network_save(NULL, "path"));
    ck_null(rondo_network_load(NULL, "path"));
    ck_assert(!rondo_network_input(NULL, 0) && !rondo_network_output(NULL, 0) &&
              !rondo_network_parameter(NULL, 0));
    ck_assert_int_lt(rondo_output(NULL, rondo_dropout(NULL, rondo_label_input(NULL), 0.5)), 0);
    ck_assert_int_lt(rondo_resnet(NULL, "resnet8", rondo_global_avg_pool(NULL, 0), 2), 0);
    rondo_network_destroy(NULL);
    rondo_graph_destroy(NULL);

    network = new_network(context, g, 2);
    ck_null(rondo_network_forward(network, NULL, 2, NONE));
    ck_null(rondo_network_forward(network, INPUTS, NULL, 2));
    ck_null(rondo_network_forward(network, PAIR(flat(2, 3)), NONE));
    ck_null(rondo_network_infer(network, PAIR(flat(2, 3)), PAIR(flat(2, 1))));
    ck_null(rondo_network_infer(network, NONE, NONE));
    ck_null(rondo_network_update(network, NULL));
    ck_null(rondo_network_set(network, NULL, numbers, 2));
    ck_null(rondo_network_get_gradient(network, "fc.bias", NULL, 2));
    ck_null(rondo_network_set_gradient(network, "fc.bias", NULL, 2));
    ck_null(rondo_network_save(network, NULL));
    ck_null(rondo_network_load(network, NULL));
    ck_assert(!rondo_network_input(network, 2) && !rondo_network_output(network, -1));
    rondo_network_destroy(network);
}
END_TEST

START_TEST(nulls_around_data)
{
    const rondo_context_options where = RONDO_CONTEXT_OPTIONS_INIT;
    const rondo_array_options arrays = rows_as_arrays();
    const rondo_draw_options draw = RONDO_DRAW_OPTIONS_INIT;
    rondo_context *other = NULL;
    rondo_dataset *data = NULL, *part = NULL;
    rondo_group *group = NULL;
    double seconds = 0;
    ck_null(rondo_group_open_mpi(MPI_COMM_WORLD, NULL));
    ck_refused(rondo_group_open_mpi(MPI_COMM_WORLD, &group), "MPI_Init");
    ck_null(rondo_group_check_same(NULL, NULL));
    ck_null(rondo_context_open(NULL, NULL, &other));
    ck_null(rondo_context_open(&where, NULL, NULL));
    ck_null(rondo_dataset_open(NULL, NULL, &data));
    ck_null(rondo_dataset_open(&(rondo_dataset_options)RONDO_DATASET_OPTIONS_INIT, NULL, NULL));
    ck_null(rondo_dataset_synthetic(1, 1, 1, 1, 1, NULL));
    ck_null(rondo_dataset_from_arrays(NULL, NULL, &data));
    ck_null(rondo_dataset_from_arrays(&arrays, NULL, NULL));
    ck_null(rondo_dataset_from_arrays(&(rondo_array_options)RONDO_ARRAY_OPTIONS_INIT, NULL, &data));
    ck_null(rondo_pack(NULL, NULL));
    ck_ok(rondo_dataset_from_arrays(&arrays, NULL, &data));
    ck_null(rondo_dataset_split(NULL, 0.5, 0, &part));
    ck_null(rondo_dataset_split(data, 0.5, 0, NULL));
    ck_null(rondo_dataset_measure(NULL, numbers, numbers));
    ck_null(rondo_dataset_measure(data, NULL, numbers));
    ck_null(rondo_dataset_measure(data, numbers, NULL));
    ck_null(rondo_dataset_write_sheet(NULL, &draw, "path"));
    ck_null(rondo_dataset_write_sheet(data, NULL, "path"));
    ck_null(rondo_dataset_write_sheet(data, &draw, NULL));
    ck_null(rondo_dataset_time_loader(NULL, &draw, &seconds));
    ck_null(rondo_dataset_time_loader(data, NULL, &seconds));
    ck_null(rondo_dataset_time_loader(data, &draw, NULL));
    ck_assert(!rondo_dataset_describe(NULL) && !rondo_context_settings(NULL) &&
              !rondo_context_placement(NULL, 0));
    rondo_dataset_close(data);
    rondo_dataset_close(NULL);
    rondo_context_close(NULL);
    rondo_group_close(NULL);
}
END_TEST

START_TEST(nulls_around_models)
{
    const rondo_array_options arrays = rows_as_arrays();
    rondo_model_options options = RONDO_MODEL_OPTIONS_INIT;
    rondo_train_options recipe = RONDO_TRAIN_OPTIONS_INIT;
    rondo_model *model = NULL;
    rondo_trainer *trainer = NULL;
    rondo_checkup *checkup = NULL;
    rondo_scores scores;
    int64_t size = 0;
    options.name = "resnet8";
    ck_refused(rondo_model_create(context, &options, &model), "data");
    ck_ok(rondo_dataset_from_arrays(&arrays, NULL, &options.data));
    ck_null(rondo_model_create(NULL, &options, &model));
    ck_null(rondo_model_create(context, NULL, &model));
    ck_null(rondo_model_create(context, &options, NULL));
    ck_ok(rondo_model_create(context, &options, &model));
    ck_null(rondo_model_save(NULL, "path"));
    ck_null(rondo_model_save(model, NULL));
    ck_null(rondo_weights_input_size(NULL, &size, &size, &size));
    ck_null(rondo_weights_input_size("path", &size, NULL, &size));
    ck_null(rondo_evaluate(NULL, options.data, 0, &scores));
    ck_null(rondo_evaluate(model, NULL, 0, &scores));
    ck_null(rondo_evaluate(model, options.data, 0, NULL));
    ck_null(rondo_model_export(NULL, "path"));
    ck_null(rondo_model_export(model, NULL));
    ck_null(rondo_evaluate_classes(model, options.data, 0, NULL));
    ck_null(rondo_evaluate_classes(NULL, options.data, 0, &(rondo_evaluation *){0}));
    ck_null(rondo_predict(model, NULL, &(rondo_predict_options)RONDO_PREDICT_OPTIONS_INIT));
    ck_null(rondo_predict(model, options.data, NULL));
    ck_null(rondo_predictor_create(NULL, 1, &(rondo_predictor *){0}));
    ck_null(rondo_predictor_create(model, 1, NULL));
    ck_null(rondo_predictor_run(NULL, numbers, 1, numbers));
    ck_null(rondo_dataset_open_photos(NULL, 1, 0, 0, 1, NULL, &(rondo_dataset *){0}));
    ck_null(rondo_trainer_create(NULL, options.data, &recipe, &trainer));
    ck_null(rondo_trainer_create(model, NULL, &recipe, &trainer));
    ck_null(rondo_trainer_create(model, options.data, NULL, &trainer));
    ck_null(rondo_trainer_create(model, options.data, &recipe, NULL));
    ck_null(rondo_trainer_step(NULL));
    ck_null(rondo_trainer_wait(NULL));
    ck_null(rondo_trainer_run(NULL, &(rondo_run_options)RONDO_RUN_OPTIONS_INIT));
    ck_null(rondo_checkup_open(NULL, NULL, &checkup));
    ck_null(rondo_checkup_open(&(rondo_checkup_options)RONDO_CHECKUP_OPTIONS_INIT, NULL, NULL));
    ck_null(rondo_checkup_test_network(NULL));
    ck_null(rondo_checkup_verdict(NULL));
    ck_assert(!rondo_model_describe(NULL) && !rondo_trainer_describe(NULL) &&
              !rondo_trainer_progress(NULL));

    recipe.steps = 1;
    recipe.batch_size = 4;
    ck_ok(rondo_trainer_create(model, options.data, &recipe, &trainer));
    ck_null(rondo_trainer_run(trainer, NULL));
    ck_ok(rondo_trainer_step(trainer));
    ck_refused(rondo_trainer_step(trainer), "all of its 1 steps");
    rondo_trainer_destroy(trainer);
    rondo_model_destroy(model);
    rondo_dataset_close(options.data);
    rondo_trainer_destroy(NULL);
    rondo_model_destroy(NULL);
    rondo_checkup_close(NULL);
}
END_TEST

START_TEST(wrong_shapes_and_values)
{
    rondo_network *network = new_network(context, small_graph(), 2);
    ck_refused(rondo_network_forward(network, (rondo_tensor[]){flat(2, 3)}, 1, NONE),
               "inputs is 1, but the network has 2");
    ck_refused(rondo_network_forward(network, PAIR(flat(2, 2), flat(2, 3)), NONE),
               "input 0 is 1x1x2 of floats, but the network's is 1x1x3");
    ck_refused(
        rondo_network_forward(network, PAIR(flat(2, 3), rondo_labels((int32_t[2]){0}, 2)), NONE),
        "of labels");
    ck_refused(rondo_network_forward(network, PAIR(flat(3, 3), flat(3, 2)), NONE),
               "made for 1 to 2");
    ck_refused(rondo_network_forward(network, PAIR(flat(0, 3), flat(0, 2)), NONE), "has 0 samples");
    ck_refused(rondo_network_forward(network, INPUTS, PAIR(flat(1, 1))),
               "output 0 has 1 samples, but the batch has 2");
    ck_refused(rondo_network_forward(network, PAIR(flat(1, 3), flat(1, 2)), NONE),
               "batch norm bn would see one value");
    ck_ok(rondo_network_forward(network, INPUTS, NONE));
    ck_refused(rondo_network_backward(network, NULL, 0, NULL, 0), "it is no loss");
    ck_refused(rondo_network_backward(network, PAIR(flat(1, 1)), NULL, 0),
               "output gradient 0 has 1 samples");
    ck_refused(rondo_network_backward(network, LOSS_GRADIENT, PAIR(flat(2, 2))),
               "input gradient 0 is 1x1x2");
    ck_ok(rondo_network_backward(network, LOSS_GRADIENT, NULL, 0));
    ck_refused(rondo_network_get(network, "fc", numbers, 2), "no parameter fc;");
    ck_refused(rondo_network_set(network, "fc.weight", numbers, 5), "has 6 numbers, not 5");
    ck_refused(rondo_network_get_gradient(network, "bn.running_var", numbers, 2), "no gradient");
    ck_refused(rondo_network_seek(network, -1, 0), "no step -1");
    ck_refused(rondo_network_update(network, &(rondo_update_options)RONDO_UPDATE_OPTIONS_INIT(NAN)),
               "lr");
    ck_refused(rondo_network_update(network, &(rondo_update_options){.lr = 0.1}), "_INIT");
    ck_ok(rondo_network_update(network, SGD));
    rondo_update_options other = *SGD;
    other.optimizer = RONDO_OPTIMIZER_ADAMW;
    ck_refused(rondo_network_update(network, &other), "keeps the optimizer");
    ck_refused(rondo_all_reduce(context, numbers, -1), "negative");
    ck_refused(rondo_context_set_stream(context, numbers), "on the CPU");
    rondo_network_destroy(network);

    rondo_graph *g = small_graph();
    ck_refused(rondo_network_create(
                   context, g, &(rondo_network_options)RONDO_NETWORK_OPTIONS_INIT(0), &network),
               "batch must be");
    rondo_output(g, rondo_relu(g, rondo_input(g, 1000, 1000, 10)));
    ck_fails(rondo_network_create(
                 context, g, &(rondo_network_options)RONDO_NETWORK_OPTIONS_INIT(1 << 20), &network),
             RONDO_ERROR_MEMORY, "smaller batch");
    ck_assert_ptr_null(network);
    rondo_graph_destroy(g);

    rondo_array_options arrays = rows_as_arrays();
    rondo_dataset *data = NULL;
    arrays.classes = 3;
    ck_refused(rondo_dataset_from_arrays(&arrays, NULL, &data),
               "sample 3 of the arrays has the label 3");
    arrays.samples = 1;
    arrays.images = (float[ROW_SIDE * ROW_SIDE]){0, NAN};
    ck_refused(rondo_dataset_from_arrays(&arrays, NULL, &data), "NaN");
}
END_TEST

START_TEST(calls_out_of_order)
{
    rondo_network *network = new_network(context, small_graph(), 2);
    const char *needs_forward = "needs a rondo_network_forward";
    ck_refused(rondo_network_update(network, SGD), "nothing to update from");
    ck_ok(rondo_network_infer(network, INPUTS, NONE));
    ck_refused(rondo_network_backward(network, LOSS_GRADIENT, NULL, 0), needs_forward);
    ck_ok(rondo_network_forward(network, INPUTS, NONE));
    ck_ok(rondo_network_set(network, "fc.bias", numbers, 2));
    ck_refused(rondo_network_backward(network, LOSS_GRADIENT, NULL, 0), needs_forward);
    ck_ok(rondo_network_forward(network, INPUTS, NONE));
    ck_ok(rondo_network_backward(network, LOSS_GRADIENT, NULL, 0));
    ck_refused(rondo_network_backward(network, LOSS_GRADIENT, NULL, 0), needs_forward);
    ck_ok(rondo_network_all_reduce(network, NULL));
    ck_refused(rondo_network_forward(network, INPUTS, NONE), "no more batches");
    ck_refused(rondo_network_update(network, SGD), "statistics of 4 samples, but 2");
    ck_ok(rondo_network_forward(network, INPUTS, NONE));
    ck_ok(rondo_network_backward(network, LOSS_GRADIENT, NULL, 0));
    ck_ok(rondo_network_update(network, SGD));
    rondo_network_destroy(network);

    rondo_graph *g = small_graph();
    rondo_network_options options = RONDO_NETWORK_OPTIONS_INIT(2);
    ck_ok(rondo_network_create(context, g, &options, &network));
    ck_ok(rondo_network_forward(network, INPUTS, NONE));
    ck_refused(rondo_network_backward(network, LOSS_GRADIENT, INPUTS), "without `input_gradients`");
    rondo_network_destroy(network);
    options.training = false;
    ck_ok(rondo_network_create(context, g, &options, &network));
    ck_refused(rondo_network_forward(network, INPUTS, NONE), "without `training`");
    ck_refused(rondo_network_backward(network, LOSS_GRADIENT, NULL, 0), "without `training`");
    ck_refused(rondo_network_update(network, SGD), "without `training`");
    ck_ok(rondo_network_infer(network, INPUTS, NONE));
    rondo_network_destroy(network);
    rondo_graph_destroy(g);
}
END_TEST

/* Under the sanitizers, a handle that died too early or never would show. */
START_TEST(handles_close_in_any_order)
{
    const rondo_context_options where = test_context_options();
    const rondo_array_options arrays = rows_as_arrays();
    rondo_model_options options = RONDO_MODEL_OPTIONS_INIT;
    rondo_train_options recipe = RONDO_TRAIN_OPTIONS_INIT;
    rondo_context *brief = NULL;
    rondo_model *model = NULL;
    rondo_trainer *trainer = NULL;
    options.name = "resnet8";
    recipe.batch_size = 4;
    ck_ok(rondo_context_open(&where, NULL, &brief));
    ck_ok(rondo_dataset_from_arrays(&arrays, NULL, &options.data));
    ck_ok(rondo_model_create(brief, &options, &model));
    ck_ok(rondo_trainer_create(model, options.data, &recipe, &trainer));
    rondo_network *network = new_network(brief, small_graph(), 2);
    rondo_context_close(brief);
    rondo_dataset_close(options.data);
    rondo_model_destroy(model);
    ck_ok(rondo_trainer_step(trainer));
    rondo_trainer_destroy(trainer);
    ck_ok(rondo_network_forward(network, INPUTS, NONE));
    rondo_network_destroy(network);
}
END_TEST

/* Each of these describes goes wrong in the way that its config says. */
static rondo_status describe_badly(rondo_layer *layer)
{
    const int way = *(const int *)layer->config;
    const int64_t size = way == 0 ? 0 : way == 1 ? layer->output.batch : 1;
    for (int i = 0; i < (way == 2 ? 9 : way == 3 ? 2 : 1); i++)
        rondo_layer_declare(layer, "w", way == 4 ? 5 : 1, &size, RONDO_INIT_NORMAL, 1);
    layer->output.channels *= way != 5;
    return RONDO_OK;
}

/* Returns part of the message that mistake number `way` must give, or NULL past the last. */
static const char *build_badly(rondo_graph *g, int way)
{
    static const char *const of_describes[] = {
        "cannot be 0",       "changed its answer",
        "more than the 8",   "two parameters are named own.w",
        "1 to 4 dimensions", "must not be empty"};
    rondo_layer_type type = ripple_type();
    const rondo_value x = rondo_input(g, 2, 2, 1);
    switch (way) {
    case 0:
        return "ends with an input";
    case 1:
        return rondo_relu(g, rondo_input(g, 1, 1, 1)), "nothing reads the input that is value 0";
    case 2:
        return rondo_silu(g, x), rondo_relu(g, x), "nothing reads the silu layer";
    case 3:
        return rondo_flatten(g, 7), "not a value of this graph";
    case 4:
        return rondo_output(g, 7), "not a value of this graph";
    case 5:
        return rondo_output(g, rondo_output(g, x)), "an output already";
    case 6:
        return rondo_dropout(g, x, 1), "below 1";
    case 7:
        return rondo_mse_loss(g, x, rondo_flatten(g, x)), "2x2x1 and 1x1x4";
    case 8:
        return rondo_concatenate(g, x, rondo_flatten(g, x)), "height or width";
    case 9:
        return rondo_sigmoid(g, rondo_label_input(g)), "cannot read labels";
    case 10:
        return rondo_cross_entropy(g, x, x), "rondo_label_input";
    case 11:
        return rondo_conv(g, "conv", x, NULL), "NULL";
    case 12:
        return rondo_linear(g, NULL, x, 1), "needs a name";
    case 13:
        return rondo_resnet(g, NULL, x, 2), "resnet18";
    case 14:
        return rondo_custom(g, "own", NULL, &way, &x, 1), "NULL";
    case 15:
        return rondo_custom(g, "own", &type, NULL, &x, 1), "config is NULL";
    case 16:
        return rondo_custom(g, "own", &type, &way, NULL, 1), "1 to 4 inputs";
    case 17:
        return rondo_custom(g, "own", &type, &way, (rondo_value[]){x, x}, 2), "twice";
    default:
        way -= 18;
        type.describe = describe_badly;
        rondo_custom(g, "own", &type, &way, &x, 1);
        return way < COUNT_OF(of_describes) ? of_describes[way] : NULL;
    }
}

START_TEST(bad_graphs)
{
    const rondo_network_options options = RONDO_NETWORK_OPTIONS_INIT(2);
    rondo_network *network = NULL;
    const char *message = "the graph is empty";
    rondo_graph *g = new_graph();
    for (int way = 0; message; way++) {
        ck_refused(rondo_network_create(context, g, &options, &network), message);
        rondo_graph_destroy(g);
        g = new_graph();
        message = build_badly(g, way);
    }
    rondo_graph_destroy(g);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("misuse");
    TCase *tests = api_case(suite, "misuse");
    tcase_add_test(tests, nulls_around_networks);
    tcase_add_test(tests, nulls_around_data);
    tcase_add_test(tests, nulls_around_models);
    tcase_add_test(tests, wrong_shapes_and_values);
    tcase_add_test(tests, calls_out_of_order);
    tcase_add_test(tests, handles_close_in_any_order);
    tcase_add_test(tests, bad_graphs);
    return suite;
}
