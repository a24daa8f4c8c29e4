/* Damaged and hostile ONNX files and stored graphs. RONDO_FUZZ_ROUNDS lengthens the fuzzing. */
#include "core/random.h"
#include "engine/graph/stored.h"
#include "tests/onnx/fixture.h"
#include "util/memory.h"

#include <onnx.pb-c.h>
#include <sys/resource.h>
#include <unistd.h>

enum { MEMORY_CAP = 1 << 30, ROUNDS = 1500, SMALL_GRAPH = 1 << 16 };

static struct random draws;

/* ASan reserves terabytes of addresses, and watches the allocations itself. */
static void cap_memory(void)
{
#ifndef __SANITIZE_ADDRESS__
    ck_assert_int_eq(setrlimit(RLIMIT_DATA, &(struct rlimit){MEMORY_CAP, MEMORY_CAP}), 0);
#endif
    int64_t bytes = 0;
    uint8_t *data = read_file(FILES "dynamo.data", &bytes);
    write_file(test_path("folder/dynamo.data"), data, (size_t)bytes);
    write_file(test_path("outside.data"), data, (size_t)bytes);
    free(data);
}

static int64_t rounds(void)
{
    const char *given = getenv("RONDO_FUZZ_ROUNDS");
    return given ? strtoll(given, NULL, 10) : ROUNDS;
}

/* A graph that was accepted must also run, if it is small. Destroys it. */
static void run_if_small(rondo_graph *graph)
{
    int64_t largest = 0;
    for (rondo_value value = 0; value < graph->node_count; value++) {
        const struct layer *layer = &graph->nodes[value].layer;
        largest = max64(largest, shape_sample_elements(layer->output));
        largest = max64(largest, layer->multiply_adds > SMALL_GRAPH ? INT64_MAX : 0);
    }
    const rondo_context_options settings = context_options();
    const rondo_network_options options = RONDO_NETWORK_OPTIONS_INIT(SAMPLES);
    rondo_context *context = NULL;
    rondo_network *network = NULL;
    ck_ok(rondo_context_open(&settings, NULL, &context));
    if (largest <= SMALL_GRAPH &&
        rondo_network_create(context, graph, &options, &network) == RONDO_OK &&
        !rondo_network_input(network, 1) && !rondo_network_output(network, 1))
        free(infer(network).data);
    rondo_network_destroy(network);
    rondo_context_close(context);
    rondo_graph_destroy(graph);
}

static rondo_status import_bytes(const void *bytes, size_t count)
{
    static const char *path;
    path = path ? path : test_path("folder/net.onnx");
    write_file(path, bytes, count);
    rondo_graph *graph = NULL;
    ck_ok(rondo_graph_create(&graph));
    rondo_onnx(graph, path, RONDO_NEW_INPUT);
    const rondo_status status = rondo_graph_status(graph);
    ck_assert(status == RONDO_OK || status == RONDO_ERROR_INPUT);
    if (status == RONDO_OK)
        run_if_small(graph);
    else
        rondo_graph_destroy(graph);
    test_take_log();
    return status;
}

static Onnx__Model *parsed(const char *path)
{
    int64_t count = 0;
    uint8_t *bytes = read_file(path, &count);
    Onnx__Model *model = onnx__model__unpack(NULL, (size_t)count, bytes);
    ck_assert_ptr_nonnull(model);
    free(bytes);
    return model;
}

/* Releases the model. */
static rondo_status import_model(Onnx__Model *model)
{
    uint8_t *bytes = NULL;
    ck_ok(ALLOCATE(&bytes, (int64_t)onnx__model__get_packed_size(model)));
    const rondo_status status = import_bytes(bytes, onnx__model__pack(model, bytes));
    onnx__model__free_unpacked(model, NULL);
    free(bytes);
    return status;
}

static void replace(char **field, const char *text)
{
    char *copy = strdup(text);
    free(*field);
    *field = copy;
}

static Onnx__Node *node_called(const Onnx__Model *model, const char *operation)
{
    Onnx__Node **node = model->graph->nodes;
    while (strcmp((*node)->operation, operation) != 0)
        node++;
    return *node;
}

static Onnx__Tensor *external_tensor(const Onnx__Model *model)
{
    Onnx__Tensor **tensor = model->graph->initializers;
    while (!(*tensor)->is_external)
        tensor++;
    return *tensor;
}

/* Returns part of the message. */
static const char *spoil(Onnx__Model *model, int how)
{
    Onnx__Tensor *tensor = external_tensor(model);
    char **location = &tensor->external[0]->value;
    switch (how) {
    case 0:
        return replace(location, "../outside.data"), "outside the model's folder";
    case 1:
        return replace(location, test_path("outside.data")), "outside the model's folder";
    case 2:
        ck_assert_int_eq(symlink("..", test_path("folder/up")), 0);
        return replace(location, "up/outside.data"), "symbolic link";
    case 3:
        return replace(location, "absent.data"), "keep that file beside it";
    case 4:
        return replace(&tensor->external[1]->value, "99999"), "cut off";
    case 5:
        return tensor->dims[0] = INT64_MAX / 2, "no tensor can have the shape";
    case 6:
        replace(&node_called(model, "Conv")->inputs[0], node_called(model, "Tanh")->outputs[0]);
        replace(&node_called(model, "Concat")->inputs[0], model->graph->inputs[0]->name);
        return "cycle";
    case 7:
        replace(&node_called(model, "Tanh")->operation, "Cosh");
        replace(&node_called(model, "Resize")->operation, "GridSample");
        return "2 of its operators: GridSample, Cosh";
    case 8:
        model->graph->inputs[0]->type->tensor->shape->dims[2]->size = (int64_t)1 << 50;
        return "no tensor can have the shape";
    default:
        return model->operator_sets[0]->version = 99, "opset 99";
    }
}

START_TEST(each_fault_is_named)
{
    ck_ok(import_model(parsed(FILES "dynamo.onnx")));
    Onnx__Model *model = parsed(FILES "dynamo.onnx");
    const char *message = spoil(model, _i);
    ck_fails(import_model(model), RONDO_ERROR_INPUT, message);
}
END_TEST

START_TEST(a_cut_off_file_is_refused)
{
    int64_t count = 0;
    uint8_t *bytes = read_file(FILES "torchscript.onnx", &count);
    for (int64_t kept = count - 1; kept >= 0; kept -= kept > count - 16 ? 1 : 37)
        ck_assert_int_eq(import_bytes(bytes, (size_t)kept), RONDO_ERROR_INPUT);
    free(bytes);
}
END_TEST

/* Each pair of bytes is an empty node, for which a parser allocates a hundred times as many. */
START_TEST(a_file_of_empty_nodes_is_refused)
{
    enum { BYTES = 1 << 24 };
    static const uint8_t graph[] = {0x3a, 0x80, 0x80, 0x80, 0x08}; /* field 7, of that length */
    uint8_t *bytes = NULL;
    ck_ok(ALLOCATE(&bytes, (int64_t)sizeof graph + BYTES));
    memcpy(bytes, graph, sizeof graph);
    for (int i = 0; i < BYTES; i += 2)
        bytes[sizeof graph + (size_t)i] = 0x0a;
    ck_fails(import_bytes(bytes, sizeof graph + BYTES), RONDO_ERROR_INPUT, "needs more memory");
    free(bytes);
}
END_TEST

static size_t pick(size_t count)
{
    return (size_t)random_below(&draws, (int64_t)count);
}

static int64_t awkward_number(void)
{
    static const int64_t numbers[] = {
        -9,        -1,       0, 1, 2, 3, 4, 5, 8, 300, 1 << 24, INT32_MAX, (int64_t)1 << 40,
        INT64_MAX, INT64_MIN};
    return numbers[pick(COUNT_OF(numbers))];
}

static void mutate_tensor(Onnx__Tensor *tensor)
{
    const int64_t number = awkward_number();
    if (tensor->n_dims > 0 && pick(4) == 0)
        tensor->dims[pick(tensor->n_dims)] = number;
    else if (tensor->raw.len >= sizeof number)
        memcpy(tensor->raw.data + pick(tensor->raw.len / sizeof number) * sizeof number, &number,
               sizeof number);
}

static void mutate_attribute(Onnx__Attribute *attribute)
{
    attribute->integer = awkward_number();
    attribute->real = (float)awkward_number();
    if (attribute->n_integers > 0)
        attribute->integers[pick(attribute->n_integers)] = awkward_number();
    if (attribute->tensor)
        mutate_tensor(attribute->tensor);
}

static void mutate(Onnx__Graph *graph)
{
    static const char *const operations[] = {"Conv",
                                             "ConvTranspose",
                                             "Gemm",
                                             "MatMul",
                                             "MaxPool",
                                             "AveragePool",
                                             "ReduceMax",
                                             "ReduceL2",
                                             "Softmax",
                                             "GroupNormalization",
                                             "LayerNormalization",
                                             "InstanceNormalization",
                                             "Dropout",
                                             "RandomUniformLike",
                                             "PRelu",
                                             "Pow",
                                             "Clip",
                                             "Add",
                                             "Sub",
                                             "Div",
                                             "Max",
                                             "Where",
                                             "Reshape",
                                             "Flatten",
                                             "Squeeze",
                                             "Unsqueeze",
                                             "Transpose",
                                             "DepthToSpace",
                                             "Expand",
                                             "Concat",
                                             "Slice",
                                             "Split",
                                             "SplitToSequence",
                                             "SequenceAt",
                                             "Gather",
                                             "GatherND",
                                             "Pad",
                                             "Resize",
                                             "Shape",
                                             "ConstantOfShape",
                                             "Range",
                                             "Mod",
                                             "Less"};
    Onnx__Node *node = graph->nodes[pick(graph->n_nodes)];
    const Onnx__Node *other = graph->nodes[pick(graph->n_nodes)];
    const size_t kind = pick(5);
    if (kind == 0)
        replace(&node->operation, operations[pick(COUNT_OF(operations))]);
    else if (kind == 1 && node->n_inputs > 0)
        replace(&node->inputs[pick(node->n_inputs)], other->outputs[0]);
    else if (kind == 2)
        mutate_tensor(graph->initializers[pick(graph->n_initializers)]);
    else if (node->n_attributes > 0)
        mutate_attribute(node->attributes[pick(node->n_attributes)]);
}

static const char *const seeds[] = {FILES "torchscript-13.onnx", FILES "dynamo.onnx"};

START_TEST(changed_graphs_are_imported_or_refused)
{
    int64_t accepted = 0;
    for (int64_t round = 0; round < rounds(); round++) {
        draws = random_stream(18, RANDOM_WEIGHTS, (uint64_t)_i, (uint64_t)round);
        Onnx__Model *model = parsed(seeds[_i]);
        if (pick(2)) { /* an earlier output lets a changed shape reach it */
            const Onnx__Node *last = model->graph->nodes[pick(model->graph->n_nodes)];
            replace(&model->graph->outputs[0]->name, last->outputs[0]);
        }
        for (size_t changes = 1 + pick(4); changes > 0; changes--)
            mutate(model->graph);
        accepted += import_model(model) == RONDO_OK;
    }
    ck_assert(accepted > rounds() / 20 && accepted < rounds());
}
END_TEST

START_TEST(changed_bytes_are_imported_or_refused)
{
    int64_t count = 0, accepted = 0;
    uint8_t *bytes = read_file(seeds[_i], &count);
    draws = random_stream(18, RANDOM_WEIGHTS, (uint64_t)_i, 0);
    for (int64_t round = 0; round < rounds(); round++) {
        const size_t at = pick((size_t)count);
        const uint8_t before = bytes[at];
        bytes[at] = (uint8_t)pick(256);
        accepted += import_bytes(bytes, (size_t)count) == RONDO_OK;
        bytes[at] = before;
    }
    ck_assert(accepted > 0 && accepted < rounds());
    free(bytes);
}
END_TEST

/* Replaces a number in the text, or else any character. Release the result with free. */
static char *changed_text(const char *text)
{
    const char *at = text + pick(strlen(text)), *digits = at + strcspn(at, "0123456789");
    char *changed = NULL;
    if (pick(8))
        ck_ok(format_text(&changed, "%.*s%lld%s", (int)(digits - text), text,
                          (long long)awkward_number(), digits + strspn(digits, "0123456789")));
    else
        ck_ok(
            format_text(&changed, "%.*s%c%s", (int)(at - text), text, ' ' + (int)pick(95), at + 1));
    return changed;
}

START_TEST(changed_stored_graphs_are_read_or_refused)
{
    rondo_graph *graph = import_file(seeds[0]);
    char *text = NULL;
    ck_ok(graph_to_text(graph, &text));
    rondo_graph_destroy(graph);
    int64_t accepted = 0;
    draws = random_stream(18, RANDOM_WEIGHTS, 2, 0);
    for (int64_t round = 0; round < 2 * rounds(); round++) {
        char *changed = changed_text(text);
        const rondo_status status = graph_from_text(changed, "weights", 0, &graph);
        ck_assert(status == RONDO_OK || status == RONDO_ERROR_INPUT);
        accepted += status == RONDO_OK;
        (status == RONDO_OK ? run_if_small : rondo_graph_destroy)(graph);
        free(changed);
    }
    ck_assert(accepted > 0 && accepted < rounds());
    free(text);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("bad networks");
    TCase *tests = test_case(suite, "files");
    tcase_add_checked_fixture(tests, cap_memory, NULL);
    tcase_add_loop_test(tests, each_fault_is_named, 0, 10);
    tcase_add_test(tests, a_cut_off_file_is_refused);
    tcase_add_test(tests, a_file_of_empty_nodes_is_refused);
    tcase_add_loop_test(tests, changed_graphs_are_imported_or_refused, 0, COUNT_OF(seeds));
    tcase_add_loop_test(tests, changed_bytes_are_imported_or_refused, 0, COUNT_OF(seeds));
    tcase_add_test(tests, changed_stored_graphs_are_read_or_refused);
    return suite;
}
