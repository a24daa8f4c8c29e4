/* Each story is a use of the public API. It is run again and again, with its first, second and each
 * later allocation failing in turn. It must then give a status and a message, or else do without,
 * and hold no memory at the end. */
#include "engine/context/context.h"
#include "tests/api/failing_memory.h"
#include "tests/api/fixture.h"
#include "tests/data/shard_writer.h"

#include <stdio.h>

/* Closed after every run. */
static struct handles {
    rondo_context *context;
    rondo_graph *graph;
    rondo_network *network;
    rondo_dataset *data, *held_out;
    rondo_model *model;
    rondo_trainer *trainer;
    rondo_evaluation *evaluation;
    rondo_predictor *predictor;
} handles;

static const char *weights, *shard, *output;

static rondo_status open_context(void)
{
    rondo_context_options options = test_context_options();
    options.kernel = on_gpu() ? "im2col" : NULL; /* trials would take most of the time */
    TRY(rondo_context_open(&options, NULL, &handles.context));
    memory_watch_device(handles.context->device);
    return RONDO_OK;
}

static rondo_value make_graph(void)
{
    rondo_graph *g = handles.graph;
    const rondo_value x =
        add_ripple(g, "ripple", rondo_input(g, ROW_SIDE, ROW_SIDE, 1), FAULT_NONE);
    return rondo_batch_norm(g, "bn", rondo_linear(g, "fc", x, ROW_SIDE));
}

static rondo_status network_story(void)
{
    TRY(open_context());
    TRY(rondo_graph_create(&handles.graph));
    rondo_graph *g = handles.graph;
    const rondo_value logits = make_graph();
    rondo_output(g, rondo_cross_entropy(g, logits, rondo_label_input(g)));
    TRY(rondo_network_create(handles.context, g,
                             &(rondo_network_options)RONDO_NETWORK_OPTIONS_INIT(2),
                             &handles.network));
    rondo_network *network = handles.network;
    float values[ROW_SIDE];
    const rondo_tensor in[] = {rondo_floats(*rows()->images, 2, ROW_SIDE, ROW_SIDE, 1),
                               rondo_labels(rows()->labels, 2)},
                       out = rondo_floats(values, 2, 1, 1, 1);
    TRY(rondo_network_forward(network, in, 2, &out, 1));
    TRY(rondo_network_backward(network, NULL, 0, NULL, 0));
    TRY(rondo_network_get_gradient(network, "fc.bias", values, ROW_SIDE));
    TRY(rondo_network_update(network, &(rondo_update_options)RONDO_UPDATE_OPTIONS_INIT(0.1)));
    TRY(rondo_network_infer(network, in, 2, &out, 1));
    if (on_gpu()) /* files are the host's work */
        return RONDO_OK;
    TRY(rondo_network_save(network, output));
    return rondo_network_load(network, output);
}

static rondo_status checker_story(void)
{
    rondo_check_options options = RONDO_CHECK_OPTIONS_INIT;
    options.probes = 0;
    TRY(open_context());
    TRY(rondo_graph_create(&handles.graph));
    add_ripple(handles.graph, "ripple", rondo_input(handles.graph, 1, 1, 2), FAULT_NONE);
    return rondo_check_gradients(handles.context, handles.graph, &options);
}

static rondo_status make_model(const char *from)
{
    const rondo_array_options arrays = rows_as_arrays();
    rondo_model_options options = RONDO_MODEL_OPTIONS_INIT;
    TRY(open_context());
    TRY(rondo_dataset_from_arrays(&arrays, NULL, &handles.data));
    TRY(rondo_graph_create(&handles.graph));
    make_graph();
    options.data = handles.data;
    options.graph = handles.graph;
    options.weights = from;
    return rondo_model_create(handles.context, &options, &handles.model);
}

static rondo_status make_trainer(void)
{
    rondo_train_options recipe = RONDO_TRAIN_OPTIONS_INIT;
    recipe.steps = 1;
    recipe.batch_size = 2;
    TRY(make_model(NULL));
    return rondo_trainer_create(handles.model, handles.data, &recipe, &handles.trainer);
}

static rondo_status trainer_story(void)
{
    TRY(make_trainer());
    TRY(rondo_trainer_step(handles.trainer));
    TRY(rondo_trainer_wait(handles.trainer));
    return on_gpu() ? RONDO_OK : rondo_model_save(handles.model, weights);
}

static rondo_status run_story(void)
{
    char folder[4096];
    static int runs;
    snprintf(folder, sizeof folder, "%s-run-%d", output, runs++);
    rondo_run_options options = RONDO_RUN_OPTIONS_INIT;
    options.folder = folder;
    TRY(make_trainer());
    return rondo_trainer_run(handles.trainer, &options);
}

static rondo_status deployment_story(void)
{
    rondo_scores scores;
    TRY(make_model(weights));
    TRY(rondo_evaluate(handles.model, handles.data, 0, &scores));
    TRY(rondo_evaluate_classes(handles.model, handles.data, 0, &handles.evaluation));
    TRY(rondo_predictor_create(handles.model, 1, &handles.predictor));
    TRY(rondo_predictor_run(handles.predictor, rows()->images, 1, (float[ROW_SIDE]){0}));
    rondo_latency_curve *curve = NULL;
    TRY(rondo_predictor_measure(handles.predictor, 0, &curve));
    rondo_latency_curve_destroy(curve);
    return rondo_predict(handles.model, handles.data,
                         &(rondo_predict_options)RONDO_PREDICT_OPTIONS_INIT);
}

static rondo_status export_story(void)
{
    rondo_model_options options = RONDO_MODEL_OPTIONS_INIT;
    TRY(open_context());
    TRY(rondo_dataset_synthetic(2, 2, 2, 1, 2, &handles.data));
    TRY(rondo_graph_create(&handles.graph));
    rondo_linear(handles.graph, "fc", rondo_input(handles.graph, 2, 2, 1), 2);
    options.data = handles.data;
    options.graph = handles.graph;
    TRY(rondo_model_create(handles.context, &options, &handles.model));
    const rondo_status status = rondo_model_export(handles.model, output);
    return status == RONDO_ERROR_UNAVAILABLE ? RONDO_OK : status; /* without protobuf-c */
}

static rondo_status data_story(void)
{
    rondo_dataset_options options = RONDO_DATASET_OPTIONS_INIT;
    rondo_draw_options draw = RONDO_DRAW_OPTIONS_INIT;
    options.path = shard;
    draw.samples = draw.batch_size = 2;
    draw.augment = RONDO_AUGMENT_RESIZED_CROP;
    float mean = 0, std = 0;
    double seconds = 0;
    TRY(rondo_dataset_open(&options, NULL, &handles.data));
    TRY(rondo_dataset_split(handles.data, 0.5, 0, &handles.held_out));
    TRY(rondo_dataset_measure(handles.data, &mean, &std));
    return rondo_dataset_time_loader(handles.data, &draw, &seconds);
}

static rondo_status packing_story(void)
{
    char folder[4096];
    snprintf(folder, sizeof folder, "%s-packed", output);
    rondo_pack_options options = RONDO_PACK_OPTIONS_INIT;
    options.inputs = &shard;
    options.input_count = 1;
    options.out = folder;
    options.overwrite = true;
    return rondo_pack(&options, NULL);
}

static rondo_status tell(rondo_status (*story)(void))
{
    rondo_fail(RONDO_OK, "no message");
    const rondo_status status = story();
    rondo_evaluation_destroy(handles.evaluation);
    rondo_predictor_destroy(handles.predictor);
    rondo_trainer_destroy(handles.trainer);
    rondo_model_destroy(handles.model);
    rondo_network_destroy(handles.network);
    rondo_graph_destroy(handles.graph);
    rondo_dataset_close(handles.held_out);
    rondo_dataset_close(handles.data);
    rondo_context_close(handles.context);
    handles = (struct handles){0};
    return status;
}

/* The first two also run on a GPU. */
static rondo_status (*const stories[])(void) = {network_story,    trainer_story, checker_story,
                                                deployment_story, export_story,  run_story,
                                                data_story,       packing_story};

START_TEST(every_allocation_fails_in_turn)
{
    weights = test_path("weights.safetensors");
    output = test_path("output");
    shard = test_path("shard.h5");
    ck_ok(test_shard_write(shard,
                           &(struct test_shard){ROW_SAMPLES, ROW_SIDE, ROW_SIDE, 1,
                                                RONDO_PIXEL_FLOAT, rows()->images, rows()->labels,
                                                ROW_SIDE, (const char *[]){"a", "b", "c", "d"}}));
    ck_ok(tell(trainer_story)); /* which leaves the weights */
    int64_t failing = 0;
    for (bool reached = true; reached; failing++) {
        memory_watch(failing);
        const rondo_status status = tell(stories[_i]);
        const struct memory_report report = memory_unwatch();
        reached = report.failed;
        const bool explained =
            reached && status == RONDO_ERROR_MEMORY && strstr(rondo_error_message(), "memory");
        ck_assert_msg(report.held == 0 && (status == RONDO_OK || explained),
                      "allocation %lld: %lld blocks were leaked, with status %d: %s",
                      (long long)failing, (long long)report.held, status, rondo_error_message());
    }
    ck_assert_int_gt(failing, 20);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("allocation");
    tcase_add_loop_test(test_case(suite, "stories"), every_allocation_fails_in_turn, 0,
                        on_gpu() ? 2 : COUNT_OF(stories));
    return suite;
}
