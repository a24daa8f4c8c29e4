#include "engine/graph/graph.h"

#include "util/memory.h"

#include <stdlib.h>

rondo_status rondo_graph_create(rondo_graph **graph)
{
    REQUIRE(graph);
    return ALLOCATE(graph, 1);
}

static void node_destroy(struct node *node)
{
    node_free_tensors(node);
    free((char *)node->layer.name);
    layer_destroy(&node->layer);
}

void rondo_graph_destroy(rondo_graph *graph)
{
    if (!graph)
        return;
    for (int i = 0; i < graph->node_count; i++)
        node_destroy(&graph->nodes[i]);
    free(graph->nodes);
    free(graph->outputs);
    free(graph);
}

rondo_status rondo_graph_status(const rondo_graph *graph)
{
    REQUIRE(graph);
    return error_restore(&graph->error);
}

rondo_value graph_fail(rondo_graph *graph, rondo_status status)
{
    if (graph && graph->error.status == RONDO_OK)
        error_keep(&graph->error, status);
    return -1;
}

struct shape graph_shape(const rondo_graph *graph, rondo_value value)
{
    const bool exists = graph && value >= 0 && value < graph->node_count;
    return exists ? graph->nodes[value].layer.output : (struct shape){0};
}

int graph_dimensions(const rondo_graph *graph, rondo_value value)
{
    return graph_shape(graph, value).n ? graph->nodes[value].dimensions : 2;
}

/* Takes the node over if it was made, and destroys it otherwise. */
static rondo_value append(rondo_graph *graph, struct node *node, rondo_status made)
{
    const rondo_status status = made == RONDO_OK ? GROW(&graph->nodes, graph->node_count) : made;
    if (status != RONDO_OK) {
        node_destroy(node);
        return graph_fail(graph, status);
    }
    node->first_parameter = graph->parameter_count;
    graph->parameter_count += node->layer.parameter_count;
    graph->nodes[graph->node_count] = *node;
    return graph->node_count++;
}

static int least_dimensions(struct shape shape)
{
    return shape.d > 1 ? 3 : shape.h > 1 ? 2 : 1;
}

rondo_value graph_add_input_nd(rondo_graph *graph, struct shape sample, int dimensions)
{
    if (!graph || graph->error.status != RONDO_OK)
        return -1;
    rondo_status status = RONDO_OK;
    dimensions = dimensions ? dimensions : sample.d > 1 ? 3 : 2;
    if (!shape_is_possible(sample))
        status = REFUSE("an input cannot be %s", format_sample(sample).text);
    else if (dimensions < least_dimensions(sample) || dimensions > AXES)
        status = REFUSE("an input of %s cannot be %d-D", format_sample(sample).text, dimensions);
    sample.n = 1;
    return append(graph, &(struct node){.layer.output = sample, .dimensions = dimensions}, status);
}

rondo_value graph_add_input(rondo_graph *graph, struct shape sample)
{
    return graph_add_input_nd(graph, sample, 0);
}

static rondo_status check_name(const rondo_graph *graph, const struct layer_type *type,
                               const char *name)
{
    if (!name)
        return REFUSE("a %s layer needs a name", type->name);
    for (int i = 0; name[0] && i < graph->node_count; i++) {
        const struct layer *other = &graph->nodes[i].layer;
        if (other->type && strcmp(other->name, name) == 0)
            return REFUSE("two layers are named %s", name);
    }
    return RONDO_OK;
}

static rondo_status make_node(const rondo_graph *graph, const struct layer_type *type,
                              const void *config, const char *name, int input_count,
                              const rondo_value *inputs, struct node *node)
{
    struct layer *layer = &node->layer;
    TRY(check_name(graph, type, name));
    const rondo_status started = layer_init(layer, type, config);
    layer->name = NULL;
    TRY(started);
    TRY(format_text((char **)&layer->name, "%s", name));
    layer->activations = graph->activations;
    layer->input_count = input_count;
    for (int i = 0; i < input_count; i++) {
        node->inputs[i] = inputs[i];
        layer->inputs[i] = graph_shape(graph, inputs[i]);
        if (layer->inputs[i].n == 0)
            return REFUSE("the %s layer %s reads %d, which is not a value of this graph",
                          type->name, name, (int)inputs[i]);
        node->dimensions = (int)max64(node->dimensions, graph_dimensions(graph, inputs[i]));
    }
    TRY(layer_describe(layer));
    node->dimensions = (int)max64(node->dimensions, least_dimensions(layer->output));
    return RONDO_OK;
}

rondo_value graph_add_layer(rondo_graph *graph, const struct layer_type *type, const void *config,
                            const char *name, int input_count, const rondo_value *inputs)
{
    if (!graph || graph->error.status != RONDO_OK)
        return -1;
    struct node node = {0};
    return append(graph, &node, make_node(graph, type, config, name, input_count, inputs, &node));
}

static rondo_status mark_output(rondo_graph *graph, rondo_value value)
{
    if (graph_shape(graph, value).n == 0)
        return REFUSE("the output %d is not a value of this graph", (int)value);
    if (graph_shape(graph, value).type == DTYPE_I32)
        return REFUSE("labels cannot be an output");
    for (int i = 0; i < graph->output_count; i++) {
        if (graph->outputs[i] == value)
            return REFUSE("value %d is an output already", (int)value);
    }
    TRY(GROW(&graph->outputs, graph->output_count));
    graph->outputs[graph->output_count++] = value;
    return RONDO_OK;
}

rondo_value rondo_output(rondo_graph *graph, rondo_value value)
{
    if (!graph || graph->error.status != RONDO_OK)
        return -1;
    const rondo_status status = mark_output(graph, value);
    return status == RONDO_OK ? value : graph_fail(graph, status);
}

rondo_status graph_check(const rondo_graph *graph)
{
    TRY(rondo_graph_status(graph));
    if (graph->node_count == 0)
        return REFUSE("the graph is empty");
    bool *read = NULL;
    TRY(ALLOCATE(&read, graph->node_count));
    for (int i = 0; i < graph_output_count(graph); i++)
        read[graph_output(graph, i)] = true;
    rondo_value value = graph->node_count - 1;
    for (; value >= 0 && read[value]; value--) {
        for (int i = 0; i < graph->nodes[value].layer.input_count; i++)
            read[graph->nodes[value].inputs[i]] = true;
    }
    free(read);
    const struct layer *layer = &graph->nodes[value < 0 ? graph->node_count - 1 : value].layer;
    if (value >= 0 && layer->type)
        return REFUSE("nothing reads the %s layer %s (value %d of the graph)", layer->type->name,
                      layer->name, (int)value);
    if (value >= 0)
        return REFUSE("nothing reads the input that is value %d of the graph", (int)value);
    return layer->type ? RONDO_OK : REFUSE("the graph ends with an input, and not with a layer");
}
