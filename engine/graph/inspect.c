/* Reading a graph back. */
#include "core/scoped.h"
#include "engine/graph/graph.h"
#include "engine/graph/layer_table.h"
#include "layers/convert/convert.h"
#include "layers/cross_entropy/cross_entropy.h"
#include "layers/elementwise_loss/elementwise_loss.h"

#include <rondo/onnx.h>

int32_t rondo_graph_size(const rondo_graph *graph)
{
    return graph ? graph->node_count : 0;
}

static rondo_status check_value(const rondo_graph *graph, rondo_value value)
{
    TRY(rondo_graph_status(graph));
    return graph_shape(graph, value).n ? RONDO_OK
                                       : REFUSE("%d is not a value of this graph", (int)value);
}

/* Fills as much of a size-prefixed struct as the caller's header knows of. */
static rondo_status hand_over(void *to, const void *from, size_t bytes, const char *type)
{
    const size_t room = to ? *(const size_t *)to : 0;
    if (room <= sizeof room)
        return REFUSE("a %s is NULL, or its size is not set", type);
    memcpy((size_t *)to + 1, (const size_t *)from + 1, (room < bytes ? room : bytes) - sizeof room);
    return RONDO_OK;
}

rondo_status rondo_value_shape(const rondo_graph *graph, rondo_value value, rondo_shape *shape)
{
    TRY(check_value(graph, value));
    const struct shape own = graph_shape(graph, value);
    const rondo_shape all = RONDO_SHAPE_INIT(own.d, own.h, own.w, own.c);
    return hand_over(shape, &all, sizeof all, "rondo_shape");
}

rondo_status rondo_graph_layer(const rondo_graph *graph, rondo_value value, rondo_layer_info *info)
{
    TRY(check_value(graph, value));
    const struct node *node = &graph->nodes[value];
    const struct layer *layer = &node->layer;
    const struct layer_row *row = layer_row_of(layer->type);
    rondo_layer_info all = {
        .type = row           ? layer_row_name(row)
                : layer->type ? layer->type->name
                              : "input",
        .name = layer->name ? layer->name : "",
        .inputs = node->inputs,
        .input_count = layer->input_count,
        .dimensions = node->dimensions,
        .multiply_adds = layer->multiply_adds,
    };
    for (int i = 0; i < layer->parameter_count; i++) {
        const bool fixed = node->tensors && node->tensors[i].fixed;
        if (layer->parameters[i].role == PARAMETER_TRAINED && !fixed)
            all.parameters += parameter_elements(&layer->parameters[i]);
    }
    return hand_over(info, &all, sizeof all, "rondo_layer_info");
}

static bool is_loss(const struct layer_type *type)
{
    for (int i = 0; i < LOSS_COUNT; i++) {
        if (type == &elementwise_loss_layers[i])
            return true;
    }
    return type == &cross_entropy_layer;
}

rondo_value graph_prediction(const rondo_graph *graph)
{
    const struct node *node = &graph->nodes[graph_output(graph, 0)];
    if (node->layer.type == &convert_layer)
        node = &graph->nodes[node->inputs[0]];
    return is_loss(node->layer.type) ? node->inputs[0] : graph_output(graph, 0);
}

rondo_status graph_find_needed(const rondo_graph *graph, rondo_value output, bool **needed)
{
    TRY(ALLOCATE(needed, graph->node_count));
    (*needed)[output] = true;
    for (rondo_value value = output; value >= 0; value--) {
        const struct node *node = &graph->nodes[value];
        for (int i = 0; (*needed)[value] && i < node->layer.input_count; i++)
            (*needed)[node->inputs[i]] = true;
    }
    return RONDO_OK;
}
