#include "cli/commands/inspect_network.h"

#include "util/model_shape.h"

#include <inttypes.h>
#include <strings.h>

static bool is_weights_path(const char *path)
{
    const char *dot = strrchr(path, '.');
    return dot && strcasecmp(dot, ".safetensors") == 0;
}

bool path_holds_network(const char *path)
{
    return rondo_is_onnx_path(path) || is_weights_path(path);
}

static rondo_status open_graph(const char *path, const struct shape *given, rondo_graph **graph)
{
    if (is_weights_path(path))
        return rondo_graph_load(path, graph);
    TRY(rondo_graph_create(graph));
    const int64_t extents[] = {given->depth, given->height, given->width};
    const int dimensions = (int)given->spatial_dims;
    rondo_onnx(*graph, path,
               given->height
                   ? rondo_input_nd(*graph, dimensions, extents + 3 - dimensions, given->channels)
                   : RONDO_NEW_INPUT);
    return rondo_graph_status(*graph);
}

struct row {
    rondo_layer_info layer;
    struct axes axes;
};

static rondo_status read_row(const rondo_graph *graph, rondo_value value, struct row *row)
{
    rondo_shape shape = RONDO_SHAPE_INIT(0, 0, 0, 0);
    row->layer.size = sizeof row->layer;
    TRY(rondo_graph_layer(graph, value, &row->layer));
    TRY(rondo_value_shape(graph, value, &shape));
    const rondo_model_info extents = {
        .depth = shape.depth, .height = shape.height, .width = shape.width};
    row->axes =
        axes_of(&extents, model_pixels(&extents) > 1 ? row->layer.dimensions : 0, shape.channels);
    return RONDO_OK;
}

static void print_row(rondo_value value, const struct row *row)
{
    const rondo_layer_info *layer = &row->layer;
    struct short_text inputs = {""};
    for (int i = 0; i < layer->input_count; i++)
        text_append(&inputs, "%s%d", i ? "," : "", (int)layer->inputs[i]);
    print_line("%5d  %-15s %-10s %-15s %11s %14s  %s", (int)value, layer->type, inputs.text,
               format_axes(row->axes, "x").text,
               layer->parameters ? format_count(layer->parameters).text : "",
               layer->multiply_adds > 0 ? format_count((int64_t)(2 * layer->multiply_adds)).text
                                        : "",
               show_text(layer->name).text);
}

static json_t *row_to_json(const struct row *row)
{
    json_t *inputs = json_array(), *shape = json_array();
    for (int i = 0; i < row->layer.input_count; i++)
        json_array_append_new(inputs, json_integer(row->layer.inputs[i]));
    for (int i = 0; i < row->axes.count; i++)
        json_array_append_new(shape, json_integer(row->axes.lengths[i]));
    return json_pack("{ss so so so sI sf}", "type", row->layer.type, "name",
                     json_from_text(row->layer.name), "inputs", inputs, "shape", shape,
                     "parameters", (json_int_t)row->layer.parameters, "flops",
                     2 * row->layer.multiply_adds);
}

static rondo_status print_graph(const rondo_graph *graph, bool as_json)
{
    json_auto_t *layers = json_array();
    int64_t parameters = 0;
    double flops = 0;
    print_line("%5s  %-15s %-10s %-15s %11s %14s  %s", "value", "layer", "reads", "shape",
               "parameters", "FLOPs", "name");
    for (rondo_value value = 0; value < rondo_graph_size(graph); value++) {
        struct row row;
        TRY(read_row(graph, value, &row));
        print_row(value, &row);
        json_array_append_new(layers, row_to_json(&row));
        parameters += row.layer.parameters;
        flops += 2 * row.layer.multiply_adds;
    }
    print_line("%s parameters, and %s FLOPs in a sample's forward pass; shapes are channels last",
               format_count(parameters).text, format_count((int64_t)flops).text);
    return as_json ? print_json(json_pack("{sI sf sO}", "parameters", (json_int_t)parameters,
                                          "flops", flops, "layers", layers))
                   : RONDO_OK;
}

rondo_status inspect_network(const struct session *session)
{
    const struct settings *settings = session->settings;
    rondo_graph *graph = NULL;
    rondo_status status = open_graph(settings->operands[0], &settings->shape, &graph);
    if (status == RONDO_OK)
        status = print_graph(graph, settings->json);
    rondo_graph_destroy(graph);
    return status;
}
