/* After an adaptive pool of a channels-last tensor, PyTorch's newer exporter restates the result's
 * strides. It writes that as_strided as Gather(Reshape(x, -1), Loop(...) + offset), with a loop
 * that lists every index. Here the Gather becomes AsStrided(x, sizes, strides, offset). */
#include "engine/onnx/import/import.h"
#include "util/memory.h"

#include <stdlib.h>

enum { X, SIZES, STRIDES, OFFSET, INPUTS };

/* The node that makes an input of `node`, if it is an `operation` of two inputs or more. */
static const Onnx__Node *maker_of(const Onnx__Graph *graph, const json_t *makers,
                                  const Onnx__Node *node, size_t input, const char *operation)
{
    const json_t *place =
        node && input < node->n_inputs ? json_object_get(makers, node->inputs[input]) : NULL;
    const Onnx__Node *maker = place ? graph->nodes[json_integer_value(place)] : NULL;
    return node_is(maker, operation) && maker->n_inputs >= 2 ? maker : NULL;
}

/* The list from which the loop's body gathers the variable of this name. */
static const char *list_behind(const Onnx__Graph *body, const char *variable)
{
    for (size_t i = 0; body && i < body->n_nodes; i++) {
        const Onnx__Node *node = body->nodes[i];
        if (node_is(node, "Gather") && node->n_inputs == 2 && node->n_outputs == 1 &&
            strncmp(node->outputs[0], variable, strlen(variable)) == 0)
            return node->inputs[0];
    }
    return NULL;
}

/* The file frees each of a node's strings, and the list of them. */
static rondo_status rewrite(Onnx__Node *node, const char *const names[INPUTS])
{
    char **inputs = NULL;
    TRY(ALLOCATE(&inputs, INPUTS));
    for (size_t i = 0; i < node->n_inputs; i++)
        free(node->inputs[i]);
    free(node->inputs);
    node->inputs = inputs;
    for (node->n_inputs = 0; node->n_inputs < INPUTS; node->n_inputs++)
        TRY(format_text(&inputs[node->n_inputs], "%s", names[node->n_inputs]));
    char *operation = NULL;
    TRY(format_text(&operation, "AsStrided"));
    free(node->operation);
    node->operation = operation;
    return RONDO_OK;
}

static rondo_status try_gather(struct import *im, const json_t *makers, Onnx__Node *gather)
{
    const Onnx__Graph *graph = im->file.model->graph;
    const Onnx__Node *flat = maker_of(graph, makers, gather, 0, "Reshape"),
                     *sum = maker_of(graph, makers, gather, 1, "Add"),
                     *loop = maker_of(graph, makers, sum, 0, "Loop"),
                     *offset = maker_of(graph, makers, sum, 1, "CastLike");
    const Onnx__Attribute *text = flat && loop && offset ? attribute_of(loop, "body") : NULL;
    if (!text)
        return RONDO_OK;
    TRY(import_spend(im, (int64_t)text->graph.len));
    Onnx__Graph *body = onnx_file_parse_graph(&im->file, text->graph);
    const char *const names[INPUTS] = {flat->inputs[0], list_behind(body, "size_dim_j"),
                                       list_behind(body, "stride_dim_j"), offset->inputs[0]};
    const rondo_status status = names[SIZES] && names[STRIDES] ? rewrite(gather, names) : RONDO_OK;
    onnx__graph__free_unpacked(body, NULL);
    return status;
}

rondo_status recognize_as_strided(struct import *im)
{
    const Onnx__Graph *graph = im->file.model->graph;
    json_auto_t *makers = json_object();
    for (size_t i = 0; i < graph->n_nodes; i++) {
        Onnx__Node *node = graph->nodes[i];
        if (node_is(node, "Gather"))
            TRY(try_gather(im, makers, node));
        for (size_t j = 0; j < node->n_outputs; j++) {
            if (json_object_set_new_nocheck(makers, node->outputs[j], json_integer((json_int_t)i)))
                return OUT_OF_MEMORY();
        }
    }
    return RONDO_OK;
}

rondo_status import_as_strided(struct import *im, struct value *y)
{
    struct dims sizes, strides;
    TRY(constant_as_dims(im, &im->in[SIZES], &sizes));
    TRY(constant_as_dims(im, &im->in[STRIDES], &strides));
    TRY(dims_check(&sizes));
    bool in_order = sizes.rank == strides.rank && constant_is(im, &im->in[OFFSET], 0);
    for (int i = 0; in_order && i < sizes.rank; i++)
        in_order = sizes.at[i] == 1 || strides.at[i] == dims_product(&sizes, i + 1, sizes.rank);
    return in_order ? reshape(im, y, sizes) : REFUSE("rondo takes as_strided only as a reshape");
}
