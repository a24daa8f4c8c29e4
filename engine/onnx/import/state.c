/* An import's memory, named values and draft. */
#include "engine/onnx/import/import.h"
#include "util/memory.h"

enum { MOST_DRAFT_LAYERS = 3 * MOST_LOADED_LAYERS };

bool all_constant(const struct import *im)
{
    for (int i = 0; i < im->in_count; i++) {
        if (im->in[i].kind != CONSTANT)
            return false;
    }
    return true;
}

rondo_status import_spend(struct import *im, int64_t bytes)
{
    im->budget = max64(im->budget - bytes, -1);
    return im->budget >= 0 ? RONDO_OK
                           : REFUSE("it computes far more constants than the file itself holds");
}

rondo_status import_allocate(struct import *im, void **pointer, int64_t count, size_t size)
{
    TRY(import_spend(im, count * (int64_t)size + 4 * (int64_t)sizeof *pointer));
    TRY(GROW(&im->blocks, im->block_count));
    TRY(allocate_zeroed(pointer, count, size));
    im->blocks[im->block_count++] = *pointer;
    return RONDO_OK;
}

rondo_status import_keep(struct import *im, const struct value *value, const struct value **kept)
{
    struct value *copy = NULL;
    TRY(IMPORT_ALLOCATE(im, &copy, 1));
    *copy = *value;
    *kept = copy;
    return RONDO_OK;
}

rondo_status import_define(struct import *im, const char *name, const struct value *value)
{
    if (import_find(im, name))
        return REFUSE("two tensors are named %.200s", name);
    TRY(grow_array((void **)&im->values, im->value_count, sizeof(struct value *)));
    TRY(import_keep(im, value, &im->values[im->value_count]));
    return json_object_set_new_nocheck(im->places, name, json_integer(im->value_count++)) == 0
               ? RONDO_OK
               : OUT_OF_MEMORY();
}

const struct value *import_find(const struct import *im, const char *name)
{
    const json_t *place = json_object_get(im->places, name);
    return place ? im->values[json_integer_value(place)] : NULL;
}

const struct value *operand_of(const struct import *im, const struct value *value,
                               const char *operation, size_t index)
{
    const bool has =
        value && node_is(value->producer, operation) && index < value->producer->n_inputs;
    return has ? import_find(im, value->producer->inputs[index]) : NULL;
}

rondo_status draft_add(struct import *im, const struct layer_type *type, const void *config,
                       int count, const rondo_value *inputs, rondo_value *x)
{
    if (im->draft->node_count == MOST_DRAFT_LAYERS)
        return REFUSE("the network is past the limit of %d layers", MOST_LOADED_LAYERS);
    TRY(GROW(&im->notes, im->draft->node_count));
    struct note *note = &im->notes[im->draft->node_count];
    for (int i = 0; i < count; i++)
        note->depth = (int)max64(note->depth, im->notes[inputs[i]].depth + 1);
    const rondo_value added = graph_add_layer(im->draft, type, config, "", count, inputs);
    TRY(rondo_graph_status(im->draft));
    *x = added;
    return RONDO_OK;
}

rondo_status draft_apply(struct import *im, const struct layer_type *type, const void *config,
                         rondo_value *x)
{
    return draft_add(im, type, config, 1, x, x);
}

rondo_status draft_bind(struct import *im, rondo_value layer, int index, const struct value *tensor)
{
    const struct parameter_spec *spec = &draft_node(im, layer)->layer.parameters[index];
    if (tensor->kind != CONSTANT || !element_is_real(tensor->element) ||
        dims_count(&tensor->dims) != parameter_elements(spec))
        return REFUSE("its %s must be a constant of %s floats, but is %s", spec->name,
                      format_count(parameter_elements(spec)).text, format_dims(&tensor->dims).text);
    return import_keep(im, tensor, &im->notes[layer].tensors[index]);
}

void mention(struct mentions *mentions, const char *name)
{
    enum { MOST_NAMES = 4 };
    if (mentions->count++ < MOST_NAMES)
        text_append(&mentions->names, "%s%.100s", mentions->count > 1 ? ", " : "", name);
    else if (mentions->count == MOST_NAMES + 1)
        text_append(&mentions->names, " and more");
}
