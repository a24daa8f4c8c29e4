/* The layers that a stored graph can hold, each with the fields of its config that define it. The
 * names are part of the format, so they never change. */
#ifndef ENGINE_GRAPH_LAYER_TABLE_H
#define ENGINE_GRAPH_LAYER_TABLE_H

#include "layers/layer.h"

enum field_type { FIELD_BOOL, FIELD_INT, FIELD_INT64, FIELD_DOUBLE };

/* A field that is left out is 0, so a new one must mean by 0 what its absence used to. */
struct config_field {
    const char *name; /* NULL ends a list */
    enum field_type type;
    size_t offset, bytes; /* of the whole member, which may be an array */
};

struct layer_row {
    const struct layer_type *type;
    int least_inputs, most_inputs;
    const struct config_field *fields;
    const char *own_name; /* where the type shares its name with another */
};

static inline const char *layer_row_name(const struct layer_row *row)
{
    return row->own_name ? row->own_name : row->type->name;
}

/* Both give NULL if there is no such row, as for a custom layer. */
const struct layer_row *layer_row_of(const struct layer_type *type);
const struct layer_row *layer_row_named(const char *name);

#endif
