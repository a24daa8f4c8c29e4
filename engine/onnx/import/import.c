/* An import from start to end: the file, its input, each operator in turn, and the warnings. */
#include "engine/onnx/import/import.h"

#include "core/scoped.h"
#include "engine/onnx/onnx.h"

#include <inttypes.h>

enum {
    FIRST_OPSET = 11,
    LAST_OPSET = 25,
    BASE_BUDGET = 128 << 20,
    OPEN_BATCH = 7, /* stands in for a batch size that the file leaves open */
};

static rondo_status read_versions(struct import *im)
{
    const Onnx__Model *model = im->file.model;
    for (size_t i = 0; i < model->n_operator_sets; i++) {
        if (is_standard_domain(model->operator_sets[i]->domain))
            im->opset = model->operator_sets[i]->version;
    }
    im->from_pytorch = model->producer_name && strcmp(model->producer_name, "pytorch") == 0;
    if (im->opset == 0)
        return REFUSE("it names no opset, so it may be cut off; copy or export it again");
    if (im->opset < FIRST_OPSET || im->opset > LAST_OPSET)
        return REFUSE("it has opset %" PRId64 ", but rondo reads %d to %d; export it with "
                      "opset_version=20",
                      im->opset, FIRST_OPSET, LAST_OPSET);
    return RONDO_OK;
}

/* Old files list their initialisers among the inputs. */
static rondo_status find_input(const struct import *im, const Onnx__Port **input)
{
    const Onnx__Graph *graph = im->file.model->graph;
    struct mentions inputs = {0};
    for (size_t i = 0; i < graph->n_inputs; i++) {
        const char *name = graph->inputs[i]->name;
        if (!import_find(im, name) && json_object_get(im->readers, name)) {
            *input = graph->inputs[i];
            mention(&inputs, name);
        }
    }
    if (inputs.count != 1)
        return REFUSE("a network takes one input, but its output depends on %d%s%s", inputs.count,
                      inputs.count ? ": " : "", inputs.names.text);
    const Onnx__TensorType *type = (*input)->type ? (*input)->type->tensor : NULL;
    if (!type || !element_is_real(type->element) || !type->shape || type->shape->n_dims < 2 ||
        type->shape->n_dims > 5)
        return REFUSE("its input %.200s must be floats of [N,C], [N,C,L], [N,C,H,W] or [N,C,D,H,W]",
                      (*input)->name);
    return RONDO_OK;
}

/* 0 for a size that the file leaves open. */
static struct dims declared_dims(const Onnx__Shape *shape)
{
    struct dims dims = {.rank = (int)shape->n_dims};
    for (int i = 0; i < dims.rank; i++)
        dims.at[i] = max64(shape->dims[i]->size, 0);
    dims.at[0] = dims.at[0] ? dims.at[0] : OPEN_BATCH;
    return dims;
}

static struct short_text format_declared(const struct dims *dims)
{
    struct short_text text = {"[N"};
    for (int i = 1; i < dims->rank; i++)
        text_append(&text, ",%s", dims->at[i] ? format_short("%" PRId64, dims->at[i]).text : "any");
    text_append(&text, "]");
    return text;
}

/* An exporter works sizes into the graph, so only those that it left open can follow the data. */
static rondo_status fit_dims(struct shape given, struct dims *dims)
{
    const struct dims declared = *dims;
    const int64_t sizes[] = {given.d, given.h, given.w, given.c};
    bool fits = true;
    for (int axis = 1; axis < dims->rank; axis++) {
        dims->at[axis] =
            dims->rank == 2 ? shape_sample_elements(given) : sizes[layer_axis(dims->rank, 1, axis)];
        fits &= declared.at[axis] == 0 || declared.at[axis] == dims->at[axis];
    }
    if (!fits || dims_product(dims, 1, dims->rank) != shape_sample_elements(given))
        return REFUSE("it takes %s, channels first, but the data is %s, channels last; export it "
                      "with an example of the data's shape, or choose the shape with --size",
                      format_declared(&declared).text, format_sample(given).text);
    return RONDO_OK;
}

static rondo_status declared_shape(const struct dims *dims, struct shape *shape)
{
    int64_t sizes[] = {1, 1, 1, 1};
    for (int axis = 1; axis < dims->rank; axis++)
        sizes[layer_axis(dims->rank, 1, axis)] = dims->at[axis];
    if (dims_count(dims) == 0)
        return REFUSE("its input is %s, so only data can give it a size; export it with only the "
                      "batch's axis dynamic",
                      format_declared(dims).text);
    *shape = (struct shape){DTYPE_F32, 1, sizes[0], sizes[1], sizes[2], sizes[3]};
    return RONDO_OK;
}

static rondo_status define_input(struct import *im, const rondo_graph *graph, rondo_value x)
{
    const Onnx__Port *port = NULL;
    TRY(find_input(im, &port));
    struct value input = {
        .kind = DATA, declared_dims(port->type->tensor->shape), port->type->tensor->element};
    struct shape shape = graph_shape(graph, x);
    TRY(dims_check(&input.dims));
    if (x != RONDO_NEW_INPUT && (shape.n == 0 || shape.type == DTYPE_I32))
        return REFUSE("its input would be %d, which is not a value of floats", (int)x);
    TRY(x == RONDO_NEW_INPUT ? declared_shape(&input.dims, &shape) : fit_dims(shape, &input.dims));
    TRY(dims_check(&input.dims));
    TRY(GROW(&im->notes, 0));
    graph_add_input_nd(im->draft, shape, input.dims.rank - 2);
    TRY(rondo_graph_status(im->draft));
    input.view = view_channels_first(shape);
    return import_define(im, port->name, &input);
}

/* Only the operators that make these kinds of value can take them further. */
static bool takes_kind(const Onnx__Node *node, size_t input, enum value_kind kind)
{
    if (kind == SEQUENCE)
        return input == 0 && node_is(node, "SequenceAt");
    if (kind == PIXELS_FIRST)
        return input == 0 && (node_is(node, "GatherND") || node_is(node, "Transpose"));
    return kind != ABSENT;
}

static rondo_status fetch_input(struct import *im, size_t index)
{
    const char *name = im->node->inputs[index];
    if (!name[0] && (int)index >= im->row->least_inputs && im->row->operands != ON_ANY)
        return RONDO_OK;
    const struct value *value = name[0] ? import_find(im, name) : NULL;
    if (!value)
        return REFUSE("it reads \"%.200s\", which nothing before it makes; the graph is damaged or "
                      "has a cycle",
                      name);
    if (value->kind == PIXELS_FIRST && !takes_kind(im->node, index, value->kind))
        return REFUSE("it reads %.200s, whose first axis is no longer the batch", name);
    if (!takes_kind(im->node, index, value->kind))
        return REFUSE("it reads %.200s, which rondo does not compute as a tensor", name);
    im->in[index] = *value;
    im->in[index].shared |= json_integer_value(json_object_get(im->readers, name)) > 1;
    return RONDO_OK;
}

static rondo_status call_operator(struct import *im, struct value *y)
{
    bool noisy = false;
    for (size_t i = 0; i < im->node->n_inputs; i++) {
        TRY(fetch_input(im, i));
        noisy |= im->in[i].kind == NOISE && operator_reads(im->node, i);
    }
    *y = im->in[0];
    if (noisy)
        return import_on_noise(im, y);
    if (im->row->operands == ON_DATA && y->kind != DATA)
        return REFUSE("its first input must depend on the network's input%s",
                      y->learned || y->computed_from
                          ? "; rondo cannot train a weight that is computed, as by weight "
                            "standardisation"
                          : "");
    TRY(im->row->call(im, y));
    return dims_check(&y->dims);
}

/* Outputs that rondo does not compute are ABSENT, which fails only if something reads them. */
static rondo_status define_outputs(struct import *im, struct value y)
{
    const Onnx__Node *node = im->node;
    const bool copies =
        node_is(node, "Identity") || node_is(node, "Cast") || node_is(node, "CastLike");
    y.producer = copies ? im->in[0].producer : node;
    for (size_t i = 0; i < node->n_outputs; i++) {
        struct value output = i == 0 ? y : (struct value){0};
        if (node_is(node, "Split") && y.kind == SEQUENCE) {
            output = (int64_t)i < y.dims.at[0] ? y.items[i] : (struct value){0};
            output.producer = node;
        }
        if (node->outputs[i][0])
            TRY(import_define(im, node->outputs[i], &output));
    }
    return RONDO_OK;
}

static rondo_status run_node(struct import *im, const Onnx__Node *node)
{
    im->node = node;
    im->row = operator_named(node);
    im->in_count = (int)node->n_inputs;
    if (im->in_count < im->row->least_inputs)
        return REFUSE("it needs %d inputs, but has %d", im->row->least_inputs, im->in_count);
    TRY(import_spend(im, im->in_count * (int64_t)sizeof *im->in));
    SCOPED struct value *inputs = NULL;
    TRY(ALLOCATE(&inputs, max64(im->in_count, MOST_OPTIONAL_INPUTS)));
    im->in = inputs;
    struct value y;
    TRY(call_operator(im, &y));
    return define_outputs(im, y);
}

static rondo_status run_nodes(struct import *im)
{
    const Onnx__Graph *graph = im->file.model->graph;
    for (size_t i = 0; i < graph->n_nodes; i++) {
        const Onnx__Node *node = graph->nodes[i];
        if (node_matters(im, node) && run_node(im, node) != RONDO_OK)
            return REFUSE("at the %s \"%.200s\": %s", node->operation,
                          node->name[0] ? node->name : node->outputs[0], rondo_error_message());
    }
    return RONDO_OK;
}

static rondo_status settle_output(struct import *im, struct value *output)
{
    const char *name = im->file.model->graph->outputs[0]->name;
    const struct value *found = import_find(im, name);
    if (!found || found->kind != DATA || found->dims.rank > 5)
        return REFUSE("its output %.200s is not a batch of up to 4 axes, computed from its input",
                      name);
    *output = *found;
    TRY(view_settle(im, output, 1));
    if (output->layer > 0)
        return RONDO_OK;
    return draft_apply(im, &affine_layer, &(struct activation_config){.a = 1}, &output->layer);
}

static void warn(const struct import *im, const struct value *output)
{
    const char *path = im->file.path;
    const Onnx__Graph *graph = im->file.model->graph;
    const bool folded = looks_folded(im);
    if (folded)
        rondo_log(RONDO_LOG_WARNING,
                  "%s looks as if its export folded batch norm into the convolutions, so it would "
                  "train without; to keep batch norm, use " KEEPING_EXPORT,
                  path);
    else if (im->unnamed.count)
        rondo_log(RONDO_LOG_WARNING,
                  "the export of %s renamed some parameters (%s), so they will not load back into "
                  "PyTorch; to keep their names, use " KEEPING_EXPORT,
                  path, im->unnamed.names.text);
    if (im->merged.count && !folded)
        rondo_log(RONDO_LOG_WARNING,
                  "in %s several layers have the same tensor (%s), and each will train its own "
                  "copy; if they are not tied on purpose, use " KEEPING_EXPORT,
                  path, im->merged.names.text);
    if (im->fixed.count)
        rondo_log(RONDO_LOG_WARNING,
                  "%s uses some tensors only through constants (%s), so those will not be trained",
                  path, im->fixed.names.text);
    if (graph->n_outputs > 1)
        rondo_log(RONDO_LOG_WARNING, "%s has %zu outputs, and only the first, %.200s, is used",
                  path, graph->n_outputs, graph->outputs[0]->name);
    if (node_is(output->producer, "Softmax"))
        rondo_log(RONDO_LOG_WARNING,
                  "%s ends with a softmax, but rondo's losses take logits; export it without",
                  path);
}

static void import_close(struct import *im)
{
    onnx_file_close(&im->file);
    json_decref(im->roles);
    json_decref(im->places);
    json_decref(im->readers);
    rondo_graph_destroy(im->draft);
    for (int64_t i = 0; i < im->block_count; i++)
        free(im->blocks[i]);
    free(im->blocks);
    free(im->values);
    free(im->notes);
}

static rondo_status import(rondo_graph *graph, const char *path, bool tells, rondo_value *x)
{
    SCOPED_BY(import_close)
    struct import im = {.places = json_object(), .readers = json_object(), .budget = BASE_BUDGET};
    TRY(onnx_file_open(path, &im.file));
    TRY(read_versions(&im));
    TRY(survey(&im));
    TRY(rondo_graph_create(&im.draft));
    TRY(define_input(&im, graph, *x));
    TRY(run_nodes(&im));
    struct value output;
    TRY(settle_output(&im, &output));
    if (*x == RONDO_NEW_INPUT)
        *x = graph_add_input_nd(graph, graph_shape(im.draft, 0), graph_dimensions(im.draft, 0));
    TRY(import_finish(&im, output.layer, graph, x));
    if (tells)
        warn(&im, &output);
    return RONDO_OK;
}

rondo_status onnx_import(rondo_graph *graph, const char *path, bool tells, rondo_value *x)
{
    if (import(graph, path, tells, x) != RONDO_OK)
        return REFUSE("cannot import %s: %s", path, rondo_error_message());
    return RONDO_OK;
}
