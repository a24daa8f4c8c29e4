/* The names, layouts and starting values that a file gives to a layer's parameters. */
#include "engine/graph/graph.h"
#include "util/json.h"
#include "util/memory.h"

#include <stdlib.h>

static bool has_elements(const struct given_tensor *tensor, int64_t elements)
{
    for (int i = 0; i < tensor->rank; elements /= tensor->dims[i++]) {
        if (tensor->dims[i] < 1 || elements % tensor->dims[i] != 0)
            return false;
    }
    return elements == 1;
}

static rondo_status check_tensor(const struct given_tensor *tensor,
                                 const struct parameter_spec *spec)
{
    const char *name = tensor->name;
    if (name && (!name[0] || strlen(name) > MOST_NAME_BYTES || !is_utf8(name) ||
                 strcmp(name, "__metadata__") == 0))
        return REFUSE("a tensor cannot be named \"%.80s\"; a name is 1 to %d bytes of UTF-8", name,
                      MOST_NAME_BYTES);
    if ((tensor->reshaped && !has_elements(tensor, parameter_elements(spec))) ||
        (tensor->transposed &&
         !(tensor->reshaped && tensor->rank == 2 && tensor->dims[1] == spec->dims[0])))
        return REFUSE("the tensor %s does not fit its layer", name ? name : spec->name);
    return RONDO_OK;
}

rondo_status graph_give_tensor(rondo_graph *graph, rondo_value value, int index,
                               struct given_tensor tensor)
{
    struct node *node = &graph->nodes[value];
    rondo_status status = check_tensor(&tensor, &node->layer.parameters[index]);
    if (status == RONDO_OK && !node->tensors)
        status = ALLOCATE(&node->tensors, node->layer.parameter_count);
    if (status == RONDO_OK && tensor.name)
        status = format_text(&tensor.name, "%s", tensor.name);
    if (status == RONDO_OK)
        node->tensors[index] = tensor;
    else
        free(tensor.values);
    return status;
}

void node_free_tensors(struct node *node)
{
    for (int i = 0; node->tensors && i < node->layer.parameter_count; i++) {
        free(node->tensors[i].name);
        free(node->tensors[i].values);
    }
    free(node->tensors);
}

void graph_drop_values(rondo_graph *graph)
{
    for (struct node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        for (int i = 0; node->tensors && i < node->layer.parameter_count; i++) {
            free(node->tensors[i].values);
            node->tensors[i].values = NULL;
        }
    }
}
