/* Telling a network's parameters from its buffers and from an exporter's own constants. ONNX has
 * only initialisers for all three. */
#include "engine/onnx/import/import.h"

static const int64_t MOST_ELEMENTS = (int64_t)1 << 31;

static bool begins_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

/* PyTorch's newer exporter leaves lines such as "p_fc_bias: PARAMETER target='fc.bias'". */
static rondo_status read_roles(struct import *im)
{
    static const char mark[] = " target='", parameter[] = "PARAMETER";
    const Onnx__Graph *graph = im->file.model->graph;
    const char *text = property_of(graph->properties, graph->n_properties,
                                   "pkg.torch.export.ExportedProgram.graph_signature");
    im->roles = text ? json_object() : NULL;
    for (const char *at = text, *found; at && (found = strstr(at, mark));) {
        const bool learned = (size_t)(found - at) >= strlen(parameter) &&
                             begins_with(found - strlen(parameter), parameter);
        const char *name = found + strlen(mark);
        const size_t length = strcspn(name, "'\n");
        TRY(import_spend(im, sizeof(struct value)));
        if (length <= MOST_NAME_BYTES) {
            const struct short_text key = format_short("%.*s", (int)length, name);
            if (!json_object_get(im->roles, key.text) &&
                json_object_set_new_nocheck(im->roles, key.text, json_boolean(learned)) != 0)
                return OUT_OF_MEMORY();
        }
        at = name + length;
    }
    return RONDO_OK;
}

bool name_is_generated(const struct import *im, const char *name)
{
    if (im->roles)
        return !json_object_get(im->roles, name);
    return begins_with(name, "onnx::") || begins_with(name, "val_") || name[0] == '/' ||
           begins_with(name, "reals_") || !name[strspn(name, "0123456789_")];
}

/* The names under which networks keep their input's normalisation, and a blur's filter. */
static bool is_usual_buffer(const char *name)
{
    static const char *const words[] = {"mean", "std", "filt", NULL};
    const char *last = name + strlen(name);
    while (last > name && last[-1] != '.' && last[-1] != '_')
        last--;
    return is_among(last, words);
}

/* An exporter's own tensor is a parameter that it has reshaped or folded, unless it is a scalar. */
static bool is_learned(const struct import *im, const struct value *tensor)
{
    const json_t *role = json_object_get(im->roles, tensor->name);
    if (!element_is_real(tensor->element) || role)
        return json_is_true(role);
    if (is_usual_buffer(tensor->name))
        return false;
    return dims_count(&tensor->dims) > 1 ||
           (!name_is_generated(im, tensor->name) && (im->from_pytorch || tensor->dims.rank > 0));
}

struct value as_weight(const struct import *im, struct value tensor)
{
    if (tensor.name && element_is_real(tensor.element) && name_is_generated(im, tensor.name))
        tensor.learned = true;
    return tensor;
}

/* The older exporter renames the weights that it folds. The newer one still lists the statistics.
 */
bool looks_folded(const struct import *im)
{
    const Onnx__Graph *graph = im->file.model->graph;
    for (size_t i = 0; i < graph->n_initializers; i++) {
        if (begins_with(graph->initializers[i]->name, "onnx::Conv"))
            return true;
    }
    int64_t missing = 0; /* less those kept, since a branch that was not run may have a few */
    const char *name = NULL;
    json_t *role = NULL;
    json_object_foreach(im->roles, name, role) missing += strstr(name, "running_var") != NULL;
    for (size_t i = 0; i < graph->n_nodes; i++)
        missing -= node_is(graph->nodes[i], "BatchNormalization") ? 2 : 0;
    return missing > 0;
}

rondo_status define_initializers(struct import *im)
{
    const Onnx__Graph *graph = im->file.model->graph;
    if (graph->n_sparse_initializers > 0)
        return REFUSE("it has sparse tensors; export the network with dense ones");
    TRY(read_roles(im));
    int64_t elements = 0;
    for (size_t i = 0; i < graph->n_initializers; i++) {
        const Onnx__Tensor *stored = graph->initializers[i];
        struct value tensor = {CONSTANT, .element = stored->element, .stored = stored,
                               .name = stored->name};
        TRY(tensor_check(&im->file, stored, &tensor.dims));
        elements += dims_count(&tensor.dims);
        if (elements > MOST_ELEMENTS)
            return REFUSE("its tensors are past the limit of %s numbers",
                          format_count(MOST_ELEMENTS).text);
        tensor.learned = is_learned(im, &tensor);
        TRY(import_define(im, stored->name, &tensor));
    }
    im->budget += elements * (int64_t)(sizeof(float) + sizeof(double));
    return RONDO_OK;
}

/* The older exporter stores equal tensors once, and makes the others, under their own names, with
 * Identity. Tied weights look just the same. */
rondo_status import_identity(struct import *im, struct value *y)
{
    const char *name = im->node->outputs[0];
    if (y->kind != CONSTANT || !y->name || y->producer || im->roles || name[0] == '/')
        return RONDO_OK;
    double number = 0;
    if (y->learned && !constant_is_uniform(im, y, &number))
        mention(&im->merged, y->name);
    y->name = name;
    y->learned = is_learned(im, y);
    return RONDO_OK;
}
