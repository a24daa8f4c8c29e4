/* From the draft to the caller's graph: choosing the layers, their order and their tensors. */
#include "core/scoped.h"
#include "engine/onnx/import/import.h"

#include <math.h>

struct copying {
    struct import *im;
    rondo_graph *graph;
    rondo_value *copies;      /* of the draft's layers; -1 for none yet */
    json_t *layers, *tensors; /* the names that are taken */
};

static bool take_name(json_t *taken, const char *name)
{
    return !json_object_get(taken, name) &&
           json_object_set_new_nocheck(taken, name, json_true()) == 0;
}

/* PyTorch's module, as the name of one of its tensors tells. */
static struct short_text layer_name(const struct copying *copying, rondo_value layer)
{
    const struct layer *own = &draft_node(copying->im, layer)->layer;
    struct short_text name = format_short("%s", own->parameter_count ? own->type->name : "");
    for (int i = MOST_TENSORS - 1; i >= 0; i--) {
        const struct value *tensor = copying->im->notes[layer].tensors[i];
        if (!tensor || !tensor->name || name_is_generated(copying->im, tensor->name))
            continue;
        const char *dot = strrchr(tensor->name, '.');
        const bool usual =
            dot && dot > tensor->name && strcmp(dot + 1, own->parameters[i].name) == 0;
        const size_t length = usual ? (size_t)(dot - tensor->name) : strlen(tensor->name);
        name =
            format_short("%.*s", (int)min64((int64_t)length, MOST_NAME_BYTES - 32), tensor->name);
    }
    while (name.text[0] && strlen(name.text) < MOST_NAME_BYTES - 8 &&
           !take_name(copying->layers, name.text))
        text_append(&name, "_%d", (int)layer);
    return name;
}

/* An exporter merges tensors that are equal, which new ones of ones or zeros all are. */
static rondo_status choose_name(struct copying *copying, const struct value *tensor, bool changes,
                                const char **name)
{
    struct import *im = copying->im;
    const bool own = tensor->name && take_name(copying->tensors, tensor->name);
    *name = own ? tensor->name : NULL;
    if (tensor->computed_from)
        mention(&im->fixed, tensor->computed_from);
    if (own && changes && name_is_generated(im, tensor->name) && im->from_pytorch)
        mention(&im->unnamed, tensor->name);
    if (own || !tensor->name || !changes)
        return RONDO_OK;
    double number = 0;
    if (!constant_is_uniform(im, tensor, &number))
        return REFUSE("several layers share the tensor %.200s, and rondo cannot tie weights; give "
                      "each use a module of its own",
                      tensor->name);
    mention(&im->merged, tensor->name);
    return RONDO_OK;
}

static rondo_status read_values(struct import *im, const struct value *tensor, float **values)
{
    const int64_t count = dims_count(&tensor->dims);
    TRY(import_spend(im, count * (int64_t)sizeof **values));
    TRY(ALLOCATE(values, count));
    if (tensor->stored)
        TRY(tensor_read(&im->file, tensor->stored, NULL, *values));
    for (int64_t i = 0; i < count; i++) {
        if (!tensor->stored)
            (*values)[i] = (float)tensor->numbers[i];
        if (!isfinite((*values)[i]))
            return REFUSE("the tensor %.200s holds a number that is not finite",
                          tensor->name ? tensor->name : "of a layer");
    }
    return RONDO_OK;
}

static void take_layout(const Onnx__Tensor *stored, const struct parameter_spec *spec,
                        struct given_tensor *given)
{
    if (!stored || stored->n_dims > (size_t)COUNT_OF(given->dims))
        return;
    given->rank = (int)stored->n_dims;
    given->reshaped = given->transposed || given->rank != spec->rank;
    for (int i = 0; i < given->rank; i++) {
        given->dims[i] = stored->dims[i];
        given->reshaped |= given->dims[i] != spec->dims[i];
    }
}

static rondo_status give_tensor(struct copying *copying, rondo_value copy, int index,
                                const struct value *tensor)
{
    const struct parameter_spec *spec = &copying->graph->nodes[copy].layer.parameters[index];
    struct given_tensor given = {.transposed = tensor->transposed,
                                 .fixed = spec->role == PARAMETER_TRAINED && !tensor->learned};
    TRY(choose_name(copying, tensor, !given.fixed, (const char **)&given.name));
    take_layout(tensor->stored, spec, &given);
    SCOPED float *values = NULL;
    TRY(read_values(copying->im, tensor, &values));
    given.values = values;
    values = NULL;
    return graph_give_tensor(copying->graph, copy, index, given);
}

static rondo_status copy_layer(struct copying *copying, rondo_value layer)
{
    const struct node *node = draft_node(copying->im, layer);
    const struct note *note = &copying->im->notes[layer];
    if (note->pads_below_all)
        return REFUSE("it pads with minus infinity, which rondo takes only before a MaxPool");
    if (copying->graph->node_count == MOST_LOADED_LAYERS)
        return REFUSE("the network is past the limit of %d layers", MOST_LOADED_LAYERS);
    rondo_value inputs[LAYER_MAX_INPUTS];
    for (int i = 0; i < node->layer.input_count; i++)
        inputs[i] = copying->copies[node->inputs[i]];
    copying->copies[layer] =
        graph_add_layer(copying->graph, node->layer.type, node->layer.config,
                        layer_name(copying, layer).text, node->layer.input_count, inputs);
    TRY(rondo_graph_status(copying->graph));
    for (int i = 0; i < MOST_TENSORS && note->tensors[i]; i++)
        TRY(give_tensor(copying, copying->copies[layer], i, note->tensors[i]));
    return RONDO_OK;
}

/* The shallowest input that is still to be copied, or -1. A shortcut thus comes before its branch,
 * as in the built-in networks, whose backward is the faster for it. */
static rondo_value next_input(const struct copying *copying, rondo_value layer)
{
    const struct node *node = draft_node(copying->im, layer);
    const struct note *notes = copying->im->notes;
    rondo_value next = -1;
    for (int i = 0; i < node->layer.input_count; i++) {
        const rondo_value input = node->inputs[i];
        if (copying->copies[input] < 0 && (next < 0 || notes[input].depth < notes[next].depth))
            next = input;
    }
    return next;
}

rondo_status import_finish(struct import *im, rondo_value output, rondo_graph *graph,
                           rondo_value *x)
{
    SCOPED rondo_value *copies = NULL, *stack = NULL;
    json_auto_t *layers = json_object(), *tensors = json_object();
    TRY(ALLOCATE(&copies, im->draft->node_count));
    TRY(ALLOCATE(&stack, im->draft->node_count));
    for (int i = 0; i < im->draft->node_count; i++)
        copies[i] = i ? -1 : *x;
    TRY(rondo_graph_status(graph));
    struct copying copying = {im, graph, copies, layers, tensors};
    stack[0] = output;
    for (int top = 0; top >= 0;) {
        const rondo_value next = next_input(&copying, stack[top]);
        if (next >= 0)
            stack[++top] = next;
        else
            TRY(copy_layer(&copying, stack[top--]));
    }
    *x = copies[output];
    return RONDO_OK;
}
