/* One network from both of PyTorch's exporters, against what PyTorch computes with it. */
#include "engine/weights/state_dict.h"
#include "tests/onnx/fixture.h"

enum { CLASSES = 4, STEPS = 3, LAYERS = 25, KEEPING_FILES = 3 };

static const char *const files[] = {FILES "torchscript.onnx", FILES "dynamo.onnx",
                                    FILES "torchscript-13.onnx", FILES "torchscript-default.onnx",
                                    FILES "dynamo-default.onnx"};

static void check_logits(rondo_network *network, const char *key)
{
    json_auto_t *record = json_load_file(FILES "recorded.json", 0, NULL);
    const json_t *list = json_object_get(record, key);
    float logits[SAMPLES * CLASSES];
    ck_assert_int_eq(json_array_size(list), COUNT_OF(logits));
    for (int i = 0; i < COUNT_OF(logits); i++)
        logits[i] = (float)json_number_value(json_array_get(list, (size_t)i));
    check_same_output(infer(network), rondo_floats(logits, SAMPLES, 1, 1, CLASSES), 1e-5);
}

START_TEST(forward_matches_and_folding_is_told)
{
    test_take_log();
    rondo_graph *graph = import_file(files[_i]);
    if (_i < KEEPING_FILES) {
        ck_assert_str_eq(test_take_log(), "");
        ck_assert_int_eq(rondo_graph_size(graph), LAYERS);
    } else {
        ck_contains(test_take_log(), "folded batch norm");
    }
    ck_assert_int_eq(count_layers(graph, "permute"), 1); /* the channel shuffle */
    rondo_network *network = network_of(graph, false);
    check_logits(network, "before");
    rondo_network_destroy(network);
}
END_TEST

static void train(rondo_network *network)
{
    static const int32_t labels[SAMPLES] = {0, 1, 2, 3};
    const rondo_tensor inputs[] = {inputs_for(network), rondo_labels(labels, SAMPLES)};
    const rondo_tensor outputs[2] = {{0}};
    for (int step = 0; step < STEPS; step++) {
        ck_ok(rondo_network_forward(network, inputs, 2, outputs, 2));
        ck_ok(rondo_network_backward(network, NULL, 0, NULL, 0));
        ck_ok(rondo_network_update(network, &(rondo_update_options)RONDO_UPDATE_OPTIONS_INIT(0.1)));
    }
    free(inputs[0].data);
}

static void check_state_dict(const char *path)
{
    json_auto_t *record = json_load_file(FILES "recorded.json", 0, NULL);
    json_t *shapes = json_object_get(record, "shapes"), *shape = NULL;
    struct safetensors file;
    ck_ok(safetensors_open(path, &file));
    ck_assert_int_eq(file.count, json_object_size(shapes));
    const char *name = NULL;
    json_object_foreach(shapes, name, shape)
    {
        const struct stored_tensor *tensor = state_dict_find(&file, name);
        ck_assert_msg(tensor && tensor->rank == (int)json_array_size(shape), "%s", name);
        for (int i = 0; i < tensor->rank; i++)
            ck_assert_int_eq(tensor->dims[i], json_integer_value(json_array_get(shape, (size_t)i)));
    }
    safetensors_close(&file);
}

START_TEST(training_matches_and_the_weights_stand_alone)
{
    rondo_graph *graph = import_file(files[_i]);
    const rondo_value logits = rondo_output(graph, rondo_graph_size(graph) - 1);
    rondo_output(graph, rondo_cross_entropy(graph, logits, rondo_label_input(graph)));
    rondo_network *network = network_of(graph, true);
    train(network);
    check_logits(network, "after");
    const char *path = test_path("trained.safetensors");
    ck_ok(rondo_network_save(network, path));
    rondo_network_destroy(network);
    check_state_dict(path);

    ck_ok(rondo_graph_load(path, &graph));
    network = network_of(graph, false);
    ck_ok(rondo_network_load(network, path));
    check_logits(network, "after");
    rondo_network_destroy(network);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("exported networks");
    TCase *tests = test_case(suite, "recorded");
    tcase_add_loop_test(tests, forward_matches_and_folding_is_told, 0, COUNT_OF(files));
    tcase_add_loop_test(tests, training_matches_and_the_weights_stand_alone, 0, KEEPING_FILES);
    return suite;
}
