#include "engine/graph/stored.h"

#include "core/scoped.h"
#include "engine/graph/layer_table.h"
#include "layers/convert/convert.h"
#include "layers/cross_entropy/cross_entropy.h"
#include "util/json.h"
#include "util/numeric.h"

#include <limits.h>

enum { MOST_TEXT_BYTES = 8 << 20 };

static const size_t field_bytes[] = {
    [FIELD_BOOL] = sizeof(bool),
    [FIELD_INT] = sizeof(int),
    [FIELD_INT64] = sizeof(int64_t),
    [FIELD_DOUBLE] = sizeof(double),
};

/* ---- Writing. Jansson passes a failed allocation on as NULL, or as a result that is not 0. */

static json_t *element_to_json(enum field_type type, const void *at)
{
    if (type == FIELD_BOOL)
        return json_boolean(*(const bool *)at);
    if (type != FIELD_DOUBLE)
        return json_integer(type == FIELD_INT ? *(const int *)at : *(const int64_t *)at);
    const double real = *(const double *)at;
    return isinf(real) ? json_string(real > 0 ? "inf" : "-inf") : json_real(real);
}

static json_t *list_to_json(enum field_type type, const void *first, size_t count)
{
    json_auto_t *list = json_array();
    for (size_t i = 0; i < count; i++) {
        if (json_array_append_new(
                list, element_to_json(type, (const char *)first + i * field_bytes[type])) != 0)
            return NULL;
    }
    return json_incref(list);
}

static bool is_zero(const char *bytes, size_t count)
{
    return count == 0 || (bytes[0] == 0 && memcmp(bytes, bytes + 1, count - 1) == 0);
}

static json_t *config_to_json(const struct config_field *field, const char *config)
{
    json_auto_t *object = json_object();
    for (; field && field->name; field++) {
        const char *at = config + field->offset;
        const size_t count = field->bytes / field_bytes[field->type];
        if (!is_zero(at, field->bytes) &&
            json_object_set_new(object, field->name,
                                count == 1 ? element_to_json(field->type, at)
                                           : list_to_json(field->type, at, count)) != 0)
            return NULL;
    }
    return json_incref(object);
}

static json_t *tensor_to_json(const struct given_tensor *tensor)
{
    return json_pack(
        "{s:s*, s:o*, s:O*, s:O*}", "name", tensor->name, "shape",
        tensor->reshaped ? list_to_json(FIELD_INT64, tensor->dims, (size_t)tensor->rank) : NULL,
        "transposed", tensor->transposed ? json_true() : NULL, "fixed",
        tensor->fixed ? json_true() : NULL);
}

static json_t *input_to_json(const struct node *node)
{
    const struct shape shape = node->layer.output;
    if (shape.type == DTYPE_I32)
        return json_pack("{s:s}", "type", "labels");
    return json_pack("{s:s, s:i, s:o}", "type", "input", "dimensions", node->dimensions, "shape",
                     list_to_json(FIELD_INT64, (int64_t[]){shape.d, shape.h, shape.w, shape.c}, 4));
}

static json_t *layer_to_json(const struct node *node, const int *places)
{
    const struct layer *layer = &node->layer;
    const struct layer_row *row = layer_row_of(layer->type);
    int inputs[LAYER_MAX_INPUTS];
    for (int i = 0; i < layer->input_count; i++)
        inputs[i] = places[node->inputs[i]];
    json_auto_t *tensors = node->tensors ? json_array() : NULL;
    for (int i = 0; node->tensors && i < layer->parameter_count; i++) {
        if (json_array_append_new(tensors, tensor_to_json(&node->tensors[i])) != 0)
            return NULL;
    }
    return json_pack("{s:s, s:s, s:o, s:o, s:O*}", "type", row ? layer_row_name(row) : "custom",
                     "name", layer->name, "inputs",
                     list_to_json(FIELD_INT, inputs, (size_t)layer->input_count), "config",
                     config_to_json(row ? row->fields : NULL, layer->config), "tensors", tensors);
}

rondo_status graph_to_text(const rondo_graph *graph, char **text)
{
    SCOPED int *places = NULL; /* of each value among those written */
    TRY(ALLOCATE(&places, graph->node_count));
    json_auto_t *nodes = json_array(), *outputs = json_array();
    int failed = 0;
    for (int i = 0; i < graph->node_count; i++) {
        const struct node *node = &graph->nodes[i];
        const bool converts = node->layer.type == &convert_layer;
        places[i] = converts ? places[node->inputs[0]] : (int)json_array_size(nodes);
        if (!converts)
            failed |= json_array_append_new(nodes, node->layer.type ? layer_to_json(node, places)
                                                                    : input_to_json(node));
    }
    for (int i = 0; i < graph_output_count(graph); i++)
        failed |= json_array_append_new(outputs, json_integer(places[graph_output(graph, i)]));
    json_auto_t *all = json_pack("{s:O, s:O}", "nodes", nodes, "outputs", outputs);
    *text = failed ? NULL : json_dumps(all, JSON_COMPACT);
    return *text ? RONDO_OK
                 : REFUSE("cannot store the graph: a layer's name is not UTF-8, or memory ran out");
}

/* ---- Reading. */

static bool element_from_json(const json_t *json, enum field_type type, void *at)
{
    const json_int_t integer = json_integer_value(json);
    const char *word = json_is_string(json) ? json_string_value(json) : "";
    switch (type) {
    case FIELD_BOOL:
        *(bool *)at = json_is_true(json);
        return json_is_boolean(json);
    case FIELD_INT:
        *(int *)at = (int)integer;
        return json_is_integer(json) && integer > INT_MIN && integer <= INT_MAX;
    case FIELD_INT64:
        *(int64_t *)at = integer;
        return json_is_integer(json);
    case FIELD_DOUBLE:
        *(double *)at = word[0] == '-' ? -INFINITY : word[0] ? INFINITY : json_number_value(json);
        return json_is_number(json) || strcmp(word + (word[0] == '-'), "inf") == 0;
    }
    return false;
}

static bool list_from_json(const json_t *list, enum field_type type, size_t least, size_t most,
                           void *first)
{
    const size_t count = json_array_size(list);
    bool good = json_is_array(list) && count >= least && count <= most;
    for (size_t i = 0; good && i < count; i++)
        good =
            element_from_json(json_array_get(list, i), type, (char *)first + i * field_bytes[type]);
    return good;
}

static rondo_status config_from_json(json_t *object, const struct layer_row *row, char *config)
{
    const char *key = NULL;
    json_t *json = NULL;
    json_object_foreach(object, key, json)
    {
        const struct config_field *field = row->fields;
        while (field->name && strcmp(field->name, key) != 0)
            field++;
        if (!field->name)
            return REFUSE(
                "a %s layer has the setting %.64s, from a newer rondo; upgrade to read it",
                layer_row_name(row), key);
        const size_t count = field->bytes / field_bytes[field->type];
        if (!(count == 1 ? element_from_json(json, field->type, config + field->offset)
                         : list_from_json(json, field->type, count, count, config + field->offset)))
            return REFUSE("the %s of a %s layer is damaged", key, layer_row_name(row));
    }
    return RONDO_OK;
}

static rondo_status tensors_from_json(json_t *list, rondo_graph *graph, rondo_value value)
{
    if (list && json_array_size(list) != (size_t)graph->nodes[value].layer.parameter_count)
        return REFUSE("a layer's tensors are damaged");
    for (size_t i = 0; i < json_array_size(list); i++) {
        struct given_tensor tensor = {0};
        json_t *shape = NULL;
        int transposed = 0, fixed = 0;
        if (json_unpack(json_array_get(list, i), "{s?s, s?o, s?b, s?b !}", "name", &tensor.name,
                        "shape", &shape, "transposed", &transposed, "fixed", &fixed) != 0 ||
            (shape && !list_from_json(shape, FIELD_INT64, 0, COUNT_OF(tensor.dims), tensor.dims)))
            return REFUSE("a layer's tensors are damaged");
        tensor.reshaped = shape;
        tensor.rank = (int)json_array_size(shape);
        tensor.transposed = transposed;
        tensor.fixed = fixed;
        TRY(graph_give_tensor(graph, value, (int)i, tensor));
    }
    return RONDO_OK;
}

static rondo_status layer_from_json(json_t *node, rondo_graph *graph)
{
    const char *type = NULL, *name = NULL;
    json_t *inputs = NULL, *settings = NULL, *tensors = NULL;
    if (json_unpack(node, "{s:s, s:s, s:o, s:o, s?o !}", "type", &type, "name", &name, "inputs",
                    &inputs, "config", &settings, "tensors", &tensors) != 0 ||
        !json_is_object(settings) || strlen(name) > MOST_NAME_BYTES)
        return REFUSE("layer %d is damaged", graph->node_count);
    const struct layer_row *row = layer_row_named(type);
    if (!row && strcmp(type, "custom") == 0)
        return REFUSE("%s is a custom layer, so only the program that defines it can run it", name);
    if (!row)
        return REFUSE("it has a %.64s layer, from a newer rondo; upgrade to read it", type);
    rondo_value values[LAYER_MAX_INPUTS] = {0};
    if (!list_from_json(inputs, FIELD_INT, (size_t)row->least_inputs, (size_t)row->most_inputs,
                        values))
        return REFUSE("the inputs of layer %d are damaged", graph->node_count);
    SCOPED char *config = NULL;
    TRY(ALLOCATE(&config, (int64_t)row->type->config_bytes + 1));
    TRY(config_from_json(settings, row, config));
    const rondo_value value = row->type == &cross_entropy_layer
                                  ? rondo_cross_entropy(graph, values[0], values[1])
                                  : add_layer_on_reals(graph, row->type, config, name,
                                                       (int)json_array_size(inputs), values);
    TRY(rondo_graph_status(graph));
    return tensors_from_json(tensors, graph, value);
}

static rondo_status input_from_json(json_t *node, rondo_graph *graph)
{
    int64_t sizes[4] = {0};
    int dimensions = 0;
    if (member_is(node, "type", "labels"))
        rondo_label_input(graph);
    else if (list_from_json(json_object_get(node, "shape"), FIELD_INT64, 4, 4, sizes) &&
             element_from_json(json_object_get(node, "dimensions"), FIELD_INT, &dimensions))
        graph_add_input_nd(graph,
                           (struct shape){DTYPE_F32, 1, sizes[0], sizes[1], sizes[2], sizes[3]},
                           dimensions);
    else
        return REFUSE("input %d is damaged", graph->node_count);
    return rondo_graph_status(graph);
}

static void resize_head(json_t *head, int64_t channels)
{
    if (!member_is(head, "type", "linear") && !member_is(head, "type", "conv"))
        return;
    json_t *config = json_object_get(head, "config"), *tensors = json_object_get(head, "tensors");
    if (json_integer_value(json_object_get(config, "channels")) == channels)
        return;
    json_object_set_new(config, "channels", json_integer(channels));
    for (size_t i = 0; i < json_array_size(tensors); i++) {
        json_object_del(json_array_get(tensors, i), "shape");
        json_object_del(json_array_get(tensors, i), "transposed");
    }
}

static rondo_status parse(const char *text, int64_t head_channels, rondo_graph *graph)
{
    json_auto_t *all =
        strlen(text) <= MOST_TEXT_BYTES ? json_loads(text, JSON_REJECT_DUPLICATES, NULL) : NULL;
    json_t *nodes = NULL, *outputs = NULL;
    if (json_unpack(all, "{s:o, s:o !}", "nodes", &nodes, "outputs", &outputs) != 0 ||
        json_array_size(nodes) > MOST_LOADED_LAYERS || json_array_size(outputs) == 0)
        return REFUSE("it is damaged, or past the limit of %d layers", MOST_LOADED_LAYERS);
    if (head_channels)
        resize_head(json_array_get(nodes, json_array_size(nodes) - 1), head_channels);
    for (size_t i = 0; i < json_array_size(nodes); i++) {
        json_t *node = json_array_get(nodes, i);
        const bool is_input = member_is(node, "type", "input") || member_is(node, "type", "labels");
        TRY(is_input ? input_from_json(node, graph) : layer_from_json(node, graph));
    }
    for (size_t i = 0; i < json_array_size(outputs); i++) {
        rondo_value output = -1;
        if (!element_from_json(json_array_get(outputs, i), FIELD_INT, &output))
            return REFUSE("its outputs are damaged");
        rondo_output(graph, output);
    }
    return graph_check(graph);
}

rondo_status graph_from_text(const char *text, const char *path, int64_t head_channels,
                             rondo_graph **graph)
{
    TRY(rondo_graph_create(graph));
    if (parse(text, head_channels, *graph) != RONDO_OK)
        return REFUSE("cannot use the graph in %s: %s", path, rondo_error_message());
    return RONDO_OK;
}
