/* A look at the whole graph before any of it runs: what matters, and what rondo lacks. */
#include "engine/onnx/import/import.h"
#include "util/memory.h"

enum { MOST_NODES = 1 << 16, MOST_CONNECTIONS = 1 << 19, MOST_ATTRIBUTES = 32 };

static rondo_status count_up(json_t *counts, const char *name, int64_t by)
{
    const int64_t count = json_integer_value(json_object_get(counts, name)) + by;
    return json_object_set_new_nocheck(counts, name, json_integer(count)) == 0 ? RONDO_OK
                                                                               : OUT_OF_MEMORY();
}

static rondo_status check_size(const Onnx__Graph *graph)
{
    size_t connections = 0;
    bool within = graph->n_nodes <= MOST_NODES && graph->n_initializers <= MOST_NODES;
    for (size_t i = 0; within && i < graph->n_nodes; i++) {
        connections += graph->nodes[i]->n_inputs + graph->nodes[i]->n_outputs;
        within =
            connections <= MOST_CONNECTIONS && graph->nodes[i]->n_attributes <= MOST_ATTRIBUTES;
    }
    return within ? RONDO_OK
                  : REFUSE("it is past the limits of %d operators, as many tensors, %d connections "
                           "and %d attributes an operator",
                           MOST_NODES, MOST_CONNECTIONS, MOST_ATTRIBUTES);
}

bool node_matters(const struct import *im, const Onnx__Node *node)
{
    for (size_t i = 0; i < node->n_outputs; i++) {
        if (node->outputs[i][0] && json_object_get(im->readers, node->outputs[i]))
            return true;
    }
    return false;
}

static rondo_status count_readers(struct import *im, const Onnx__Graph *graph)
{
    TRY(count_up(im->readers, graph->outputs[0]->name, 1));
    for (size_t i = graph->n_nodes; i-- > 0;) {
        const Onnx__Node *node = graph->nodes[i];
        const bool matters = node_matters(im, node);
        for (size_t j = 0; matters && j < node->n_inputs; j++)
            TRY(count_up(im->readers, node->inputs[j], operator_reads(node, j)));
    }
    return RONDO_OK;
}

/* What rondo lacks of an operator: NULL, or words to put after its name. `data` is a set. */
static const char *lack_of(const Onnx__Node *node, const json_t *data, bool *gives_data)
{
    const struct operator_row *row = operator_named(node);
    const char *lack = row ? NULL : "";
    for (size_t i = 0; i < node->n_inputs; i++) {
        if (!operator_reads(node, i) || !json_object_get(data, node->inputs[i]))
            continue;
        *gives_data = true;
        if (row && row->operands == ON_CONSTANTS)
            lack = " (on data)";
        else if (row && row->operands != ON_ANY && i > 0)
            lack = " (with data past its first input)";
    }
    return lack;
}

static rondo_status refuse_lacking(json_t *lacking)
{
    enum { ROOM = MESSAGE_BYTES - 512 };
    char list[ROOM] = "";
    size_t used = 0;
    const char *name = NULL;
    json_t *count = NULL;
    json_object_foreach(lacking, name, count)
    {
        if (used < ROOM)
            used += (size_t)snprintf(list + used, ROOM - used, "%s%s", used ? ", " : "", name);
    }
    return REFUSE("rondo lacks %zu of its operators: %s%s; docs/reference/onnx.md lists those that "
                  "it has",
                  json_object_size(lacking), list, used < ROOM ? "" : "...");
}

static rondo_status check_operators(const struct import *im, const Onnx__Graph *graph)
{
    json_auto_t *data = json_object(), *lacking = json_object();
    for (size_t i = 0; i < graph->n_inputs; i++) {
        if (!import_find(im, graph->inputs[i]->name))
            TRY(count_up(data, graph->inputs[i]->name, 1));
    }
    for (size_t i = 0; i < graph->n_nodes; i++) {
        const Onnx__Node *node = graph->nodes[i];
        bool gives_data = false;
        const char *lack = lack_of(node, data, &gives_data);
        const char *domain = is_standard_domain(node->domain) ? "" : node->domain;
        if (lack && node_matters(im, node))
            TRY(count_up(
                lacking,
                format_short("%.64s%s%.64s%s", domain, *domain ? "::" : "", node->operation, lack)
                    .text,
                1));
        for (size_t j = 0; gives_data && j < node->n_outputs; j++) {
            if (node->outputs[j][0])
                TRY(count_up(data, node->outputs[j], 1));
        }
    }
    return json_object_size(lacking) ? refuse_lacking(lacking) : RONDO_OK;
}

rondo_status survey(struct import *im)
{
    const Onnx__Graph *graph = im->file.model->graph;
    if (graph->n_outputs == 0)
        return REFUSE("its graph has no output");
    TRY(check_size(graph));
    TRY(recognize_as_strided(im));
    TRY(define_initializers(im));
    TRY(count_readers(im, graph));
    return check_operators(im, graph);
}
