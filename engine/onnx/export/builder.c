#include "engine/onnx/export/builder.h"

#include "util/file.h"
#include "util/memory.h"

#include <onnx.pb-c.h>
#include <stdlib.h>
#include <string.h>

enum { OPSET = 13, IR_VERSION = 7 }; /* the pair of ONNX 1.8 */

struct onnx {
    Onnx__Model model;
    Onnx__Graph graph;
    struct kept_error error;
    void **blocks; /* all that was allocated for the messages */
    int64_t block_count;
};

static bool note(struct onnx *onnx, rondo_status status)
{
    if (status != RONDO_OK)
        error_keep(&onnx->error, status);
    return status == RONDO_OK;
}

/* Zeroed memory that lasts as long as the builder; NULL after any failure. */
static void *new_block(struct onnx *onnx, int64_t count, size_t size)
{
    if (onnx->error.status || !note(onnx, GROW(&onnx->blocks, onnx->block_count)))
        return NULL;
    void **block = &onnx->blocks[onnx->block_count++];
    note(onnx, allocate_zeroed(block, count, size));
    return *block;
}

static void *copy_of(struct onnx *onnx, const void *from, size_t bytes)
{
    void *copy = new_block(onnx, (int64_t)bytes, 1);
    return copy ? memcpy(copy, from, bytes) : NULL;
}

static void *new_message(struct onnx *onnx, const ProtobufCMessageDescriptor *descriptor)
{
    void *message = new_block(onnx, 1, descriptor->sizeof_message);
    if (message)
        protobuf_c_message_init(descriptor, message);
    return message;
}

/* Appends a new message to a repeated field, which doubles whenever it is full. */
#define APPEND(onnx, owner, field, type) \
    append(onnx, &(owner)->field, &(owner)->n_##field, &onnx__##type##__descriptor)

static void *append(struct onnx *onnx, void *field, size_t *count,
                    const ProtobufCMessageDescriptor *descriptor)
{
    void **list = NULL, *message = new_message(onnx, descriptor);
    memcpy(&list, field, sizeof list);
    if ((*count & (*count - 1)) == 0) {
        void **longer = new_block(onnx, 2 * (int64_t)*count + 1, sizeof *longer);
        list = longer && list ? memcpy(longer, list, *count * sizeof *list) : longer;
    }
    if (!message || !list)
        return NULL;
    memcpy(field, &list, sizeof list);
    return list[(*count)++] = message;
}

/* Unique, by the number at its end. */
static char *new_name(struct onnx *onnx, const char *scope, const char *kind, size_t number)
{
    const size_t size = strlen(scope) + strlen(kind) + sizeof "/_18446744073709551615";
    char *name = new_block(onnx, (int64_t)size, 1);
    if (name)
        snprintf(name, size, "%s%s%s_%zu", scope, *scope ? "/" : "", kind, number);
    return name;
}

rondo_status onnx_create(const char *graph_name, struct onnx **result)
{
    TRY(ALLOCATE(result, 1));
    struct onnx *onnx = *result;
    onnx__graph__init(&onnx->graph);
    onnx->graph.name = (char *)graph_name;
    onnx__model__init(&onnx->model);
    onnx->model.has_ir_version = true;
    onnx->model.ir_version = IR_VERSION;
    onnx->model.producer_name = "rondo";
    onnx->model.producer_version = (char *)rondo_version();
    onnx->model.graph = &onnx->graph;
    Onnx__OperatorSet *standard = APPEND(onnx, &onnx->model, operator_sets, operator_set);
    if (standard) {
        standard->domain = "";
        standard->has_version = true;
        standard->version = OPSET;
    }
    return RONDO_OK;
}

void onnx_destroy(struct onnx *onnx)
{
    if (!onnx)
        return;
    for (int64_t i = 0; i < onnx->block_count; i++)
        free(onnx->blocks[i]);
    free(onnx->blocks);
    free(onnx);
}

void onnx_property(struct onnx *onnx, const char *key, const char *value)
{
    Onnx__Property *property = APPEND(onnx, &onnx->model, properties, property);
    if (property) {
        property->key = (char *)key;
        property->value = (char *)value;
    }
}

static void describe_port(struct onnx *onnx, Onnx__Port *port, const char *name, int rank,
                          const int64_t *dims)
{
    Onnx__Type *type = new_message(onnx, &onnx__type__descriptor);
    Onnx__TensorType *tensor = new_message(onnx, &onnx__tensor_type__descriptor);
    Onnx__Shape *shape = new_message(onnx, &onnx__shape__descriptor);
    if (!port || !type || !tensor || !shape)
        return;
    port->name = (char *)name;
    port->type = type;
    type->tensor = tensor;
    tensor->has_element = true;
    tensor->element = ONNX__ELEMENT__FLOAT;
    tensor->shape = shape;
    Onnx__Dimension *dim = APPEND(onnx, shape, dims, dimension);
    if (dim)
        dim->symbol = "N";
    for (int i = 0; i < rank && (dim = APPEND(onnx, shape, dims, dimension)); i++) {
        dim->has_size = true;
        dim->size = dims[i];
    }
}

const char *onnx_input(struct onnx *onnx, const char *name, int number, int rank,
                       const int64_t *dims)
{
    name = number ? new_name(onnx, "", name, (size_t)number) : name;
    describe_port(onnx, APPEND(onnx, &onnx->graph, inputs, port), name, rank, dims);
    return name;
}

static Onnx__Node *newest_node(const struct onnx *onnx)
{
    return onnx->error.status || !onnx->graph.n_nodes ? NULL
                                                      : onnx->graph.nodes[onnx->graph.n_nodes - 1];
}

void onnx_output(struct onnx *onnx, const char *value, const char *name, int rank,
                 const int64_t *dims)
{
    if (!newest_node(onnx) || newest_node(onnx)->outputs[0] != value)
        onnx_node(onnx, "", "Identity", (const char *const[]){value, NULL});
    Onnx__Node *node = newest_node(onnx);
    if (node)
        node->outputs[0] = (char *)name;
    describe_port(onnx, APPEND(onnx, &onnx->graph, outputs, port), name, rank, dims);
}

static int64_t element_count(int rank, const int64_t *dims)
{
    int64_t count = 1;
    for (int i = 0; i < rank; i++)
        count *= dims[i];
    return count;
}

static void *add_constant(struct onnx *onnx, const char *name, Onnx__Element element, int rank,
                          const int64_t *dims)
{
    const size_t size = element == ONNX__ELEMENT__FLOAT ? sizeof(float) : sizeof(int64_t);
    const int64_t count = element_count(rank, dims);
    Onnx__Tensor *tensor = APPEND(onnx, &onnx->graph, initializers, tensor);
    if (!tensor)
        return NULL;
    tensor->name = (char *)name;
    tensor->has_element = true;
    tensor->element = element;
    tensor->has_raw = true;
    tensor->n_dims = (size_t)rank;
    tensor->dims = copy_of(onnx, dims, (size_t)rank * sizeof *dims);
    tensor->raw = (ProtobufCBinaryData){(size_t)count * size, new_block(onnx, count, size)};
    return tensor->raw.data;
}

float *onnx_floats(struct onnx *onnx, const char **name, int rank, const int64_t *dims)
{
    for (size_t i = 0; !onnx->error.status && i < onnx->graph.n_initializers; i++) {
        if (strcmp(onnx->graph.initializers[i]->name, *name) == 0)
            *name = new_name(onnx, "", *name, onnx->graph.n_initializers);
    }
    return add_constant(onnx, *name, ONNX__ELEMENT__FLOAT, rank, dims);
}

const char *onnx_filled(struct onnx *onnx, int rank, const int64_t *dims, float value)
{
    const char *name = new_name(onnx, "", "reals", onnx->graph.n_initializers);
    float *elements = onnx_floats(onnx, &name, rank, dims);
    for (int64_t i = 0; elements && i < element_count(rank, dims); i++)
        elements[i] = value;
    return name;
}

int64_t *onnx_new_integers(struct onnx *onnx, int64_t count, const char **name)
{
    *name = new_name(onnx, "", "integers", onnx->graph.n_initializers);
    return add_constant(onnx, *name, ONNX__ELEMENT__INT64, 1, &count);
}

const char *onnx_integers(struct onnx *onnx, int count, const int64_t *values)
{
    const char *name = NULL;
    int64_t *elements = onnx_new_integers(onnx, count, &name);
    if (elements)
        memcpy(elements, values, (size_t)count * sizeof *values);
    return name;
}

const char *onnx_node(struct onnx *onnx, const char *scope, const char *operation,
                      const char *const *inputs)
{
    char *name = new_name(onnx, scope, operation, onnx->graph.n_nodes);
    Onnx__Node *node = APPEND(onnx, &onnx->graph, nodes, node);
    if (!node)
        return NULL;
    node->name = name;
    node->operation = (char *)operation;
    while (inputs[node->n_inputs])
        node->n_inputs++;
    node->inputs = copy_of(onnx, inputs, node->n_inputs * sizeof *inputs);
    node->n_outputs = 1;
    node->outputs = copy_of(onnx, &name, sizeof name);
    return name;
}

static Onnx__Attribute *add_attribute(struct onnx *onnx, const char *name,
                                      Onnx__Attribute__Kind kind)
{
    Onnx__Node *node = newest_node(onnx);
    Onnx__Attribute *attribute = node ? APPEND(onnx, node, attributes, attribute) : NULL;
    if (attribute) {
        attribute->name = (char *)name;
        attribute->has_kind = true;
        attribute->kind = kind;
    }
    return attribute;
}

void onnx_set_real(struct onnx *onnx, const char *name, float value)
{
    Onnx__Attribute *attribute = add_attribute(onnx, name, ONNX__ATTRIBUTE__KIND__REAL);
    if (attribute) {
        attribute->has_real = true;
        attribute->real = value;
    }
}

void onnx_set_text(struct onnx *onnx, const char *name, const char *value)
{
    Onnx__Attribute *attribute = add_attribute(onnx, name, ONNX__ATTRIBUTE__KIND__TEXT);
    if (attribute)
        attribute->text = (char *)value;
}

void onnx_set_integer(struct onnx *onnx, const char *name, int64_t value)
{
    Onnx__Attribute *attribute = add_attribute(onnx, name, ONNX__ATTRIBUTE__KIND__INTEGER);
    if (attribute) {
        attribute->has_integer = true;
        attribute->integer = value;
    }
}

void onnx_set_integers(struct onnx *onnx, const char *name, int count, const int64_t *values)
{
    Onnx__Attribute *attribute = add_attribute(onnx, name, ONNX__ATTRIBUTE__KIND__INTEGERS);
    if (attribute) {
        attribute->n_integers = (size_t)count;
        attribute->integers = copy_of(onnx, values, (size_t)count * sizeof *values);
    }
}

struct file_buffer {
    ProtobufCBuffer base;
    FILE *file;
};

static void append_to_file(ProtobufCBuffer *buffer, size_t bytes, const uint8_t *data)
{
    fwrite(data, 1, bytes, ((struct file_buffer *)buffer)->file);
}

static rondo_status write_model(FILE *file, const void *model)
{
    struct file_buffer buffer = {{append_to_file}, file};
    onnx__model__pack_to_buffer(model, &buffer.base);
    return RONDO_OK;
}

rondo_status onnx_write(const struct onnx *onnx, const char *path)
{
    TRY(error_restore(&onnx->error));
    const size_t bytes = onnx__model__get_packed_size(&onnx->model);
    if (bytes > INT32_MAX)
        return REFUSE(
            "the model would take %s, past the 2 GiB that one ONNX file can hold; load its "
            "safetensors file in PyTorch, which can export weights as external data",
            format_bytes((int64_t)bytes).text);
    return file_replace(path, write_model, &onnx->model);
}
