/* An operator's settings, which later opsets move from its attributes to its inputs. */
#include "engine/onnx/import/import.h"

#include <float.h>
#include <inttypes.h>
#include <stdlib.h>

const Onnx__Attribute *attribute_of(const Onnx__Node *node, const char *name)
{
    for (size_t i = 0; name && i < node->n_attributes; i++) {
        if (strcmp(node->attributes[i]->name, name) == 0)
            return node->attributes[i];
    }
    return NULL;
}

int64_t attribute_integer(const struct import *im, const char *name, int64_t fallback)
{
    const Onnx__Attribute *attribute = attribute_of(im->node, name);
    return attribute ? attribute->integer : fallback;
}

double as_typed(float value)
{
    const double typed = strtod(format_short("%.*g", FLT_DIG + 1, value).text, NULL);
    return (float)typed == value ? typed : value;
}

double attribute_real(const struct import *im, const char *name, double fallback)
{
    const Onnx__Attribute *attribute = attribute_of(im->node, name);
    return attribute ? as_typed(attribute->real) : fallback;
}

const char *attribute_text(const struct import *im, const char *name, const char *fallback)
{
    const Onnx__Attribute *attribute = attribute_of(im->node, name);
    return attribute && attribute->text ? attribute->text : fallback;
}

rondo_status list_of(struct import *im, const char *name, int input, struct list *list)
{
    const Onnx__Attribute *attribute = attribute_of(im->node, name);
    struct value *given = &im->in[input];
    const bool is_input = !attribute && input > 0 && given->kind == CONSTANT;
    const int64_t count = attribute  ? (int64_t)attribute->n_integers
                          : is_input ? dims_count(&given->dims)
                                     : 0;
    if (count > COUNT_OF(list->at))
        return REFUSE("a list of %" PRId64 " numbers is too long for it", count);
    if (is_input)
        TRY(constant_load(im, given));
    *list = (struct list){.count = (int)count};
    for (int i = 0; i < count; i++)
        list->at[i] = whole(attribute ? (double)attribute->integers[i] : given->numbers[i]);
    return RONDO_OK;
}

rondo_status axis_of(int64_t given, int rank, int *axis)
{
    if (given < -rank || given >= rank)
        return REFUSE("there is no axis %" PRId64 " among %d", given, rank);
    *axis = (int)(given < 0 ? given + rank : given);
    return RONDO_OK;
}

rondo_status axes_of(struct import *im, int input, int rank, unsigned *axes)
{
    struct list list;
    TRY(list_of(im, "axes", input, &list));
    *axes = 0;
    for (int i = 0, axis = 0; i < list.count; i++) {
        TRY(axis_of(list.at[i], rank, &axis));
        *axes |= 1U << axis;
    }
    return RONDO_OK;
}
