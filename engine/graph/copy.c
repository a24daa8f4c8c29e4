/* Copying a caller's graph into one that is made for a device. The caller's knows only fp32, so a
 * conversion goes wherever a value's type is not the one that its reader takes. */
#include "core/scoped.h"
#include "engine/graph/graph.h"
#include "layers/convert/convert.h"

static rondo_value converted(rondo_graph *graph, rondo_value x, enum dtype type)
{
    const enum dtype given = graph_shape(graph, x).type;
    if (given == type || given == DTYPE_I32)
        return x;
    return graph_add_layer(graph, &convert_layer, &(struct convert_config){type == DTYPE_F32}, "",
                           1, &x);
}

static rondo_status copy_tensors(rondo_graph *graph, rondo_value copy, const struct node *node)
{
    for (int i = 0; node->tensors && i < node->layer.parameter_count; i++) {
        struct given_tensor tensor = node->tensors[i];
        const int64_t count = parameter_elements(&node->layer.parameters[i]);
        if (tensor.values) {
            TRY(ALLOCATE(&tensor.values, count));
            memcpy(tensor.values, node->tensors[i].values, (size_t)count * sizeof(float));
        }
        TRY(graph_give_tensor(graph, copy, i, tensor));
    }
    return RONDO_OK;
}

static rondo_value copy_layer(rondo_graph *graph, const struct node *node,
                              const rondo_value *copies)
{
    struct layer layer = node->layer;
    layer.activations = graph->activations;
    rondo_value inputs[LAYER_MAX_INPUTS];
    for (int i = 0; i < layer.input_count; i++)
        inputs[i] = converted(graph, copies[node->inputs[i]], layer_input_type(&layer));
    const rondo_value copy =
        graph_add_layer(graph, layer.type, layer.config, layer.name, layer.input_count, inputs);
    const rondo_status status = copy < 0 ? RONDO_OK : copy_tensors(graph, copy, node);
    return status == RONDO_OK ? copy : graph_fail(graph, status);
}

/* Points *copies at a new array with the copy of each value. Unless `x` is negative, it stands for
 * the input. `needed` may be NULL for all. */
static rondo_status copy_nodes(rondo_graph *graph, const rondo_graph *other, rondo_value x,
                               const bool *needed, rondo_value **copies)
{
    TRY(ALLOCATE(copies, other->node_count));
    for (int i = 0; i < other->node_count; i++) {
        const struct node *node = &other->nodes[i];
        if (needed && !needed[i])
            continue;
        if (node->layer.type)
            (*copies)[i] = copy_layer(graph, node, *copies);
        else
            (*copies)[i] =
                x >= 0 ? x : graph_add_input_nd(graph, node->layer.output, node->dimensions);
    }
    return RONDO_OK;
}

static rondo_status check_fits(const rondo_graph *other, struct shape given)
{
    TRY(graph_check(other));
    int inputs = 0;
    for (int i = 0; i < other->node_count; i++)
        inputs += !other->nodes[i].layer.type;
    if (inputs != 1 || graph_output_count(other) != 1)
        return REFUSE("a model's graph needs one input and one output, but this has %d and %d",
                      inputs, graph_output_count(other));
    const struct shape own = other->nodes[0].layer.output;
    if (!shape_same_extents(own, given) || own.c != given.c)
        return REFUSE("the graph takes %s, but the data is %s; give that --size or --crop",
                      format_sample(own).text, format_sample(given).text);
    return RONDO_OK;
}

rondo_value graph_add_graph(rondo_graph *graph, const rondo_graph *other, rondo_value x)
{
    if (graph->error.status != RONDO_OK)
        return -1;
    SCOPED rondo_value *copies = NULL;
    rondo_status status = check_fits(other, graph_shape(graph, x));
    if (status == RONDO_OK)
        status = copy_nodes(graph, other, x, NULL, &copies);
    if (status != RONDO_OK)
        return graph_fail(graph, status);
    return converted(graph, copies[graph_output(other, 0)], graph->activations);
}

rondo_status graph_copy(const rondo_graph *other, enum dtype activations, rondo_graph **graph)
{
    TRY(graph_check(other));
    TRY(rondo_graph_create(graph));
    (*graph)->activations = activations;
    SCOPED rondo_value *copies = NULL;
    TRY(copy_nodes(*graph, other, -1, NULL, &copies));
    for (int i = 0; i < graph_output_count(other); i++)
        rondo_output(*graph, converted(*graph, copies[graph_output(other, i)], DTYPE_F32));
    return rondo_graph_status(*graph);
}

rondo_status graph_cut(const rondo_graph *other, rondo_value output, rondo_graph **graph)
{
    TRY(rondo_graph_create(graph));
    SCOPED bool *needed = NULL;
    SCOPED rondo_value *copies = NULL;
    TRY(graph_find_needed(other, output, &needed));
    TRY(copy_nodes(*graph, other, -1, needed, &copies));
    return graph_check(*graph);
}
