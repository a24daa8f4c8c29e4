#include "tests/deploy/onnx_runner.h"

#include "tests/deploy/fixture.h"
#include "util/memory.h"

#include <stdlib.h>

enum { MOST_TENSORS = 256 };

static int64_t read_varint(const uint8_t **at)
{
    uint64_t value = 0;
    for (int shift = 0;; shift += 7) {
        value |= (uint64_t)(**at & 0x7f) << shift;
        if (*(*at)++ < 0x80)
            return (int64_t)value;
    }
}

struct field field_at(struct field message, int number, int index)
{
    enum { VARINT = 0, FIXED32 = 5 };
    for (const uint8_t *at = message.bytes; at && at < message.bytes + message.value;) {
        const int64_t key = read_varint(&at), wire = key & 7;
        const int64_t value = wire == FIXED32 ? 4 : read_varint(&at);
        if (key >> 3 == number && index-- == 0)
            return (struct field){at, value};
        at += wire == VARINT ? 0 : value;
    }
    return (struct field){0};
}

static bool same_text(struct field a, struct field b)
{
    return a.bytes && b.bytes && a.value == b.value &&
           memcmp(a.bytes, b.bytes, (size_t)a.value) == 0;
}

static struct field text_field(const char *text)
{
    return (struct field){(const uint8_t *)text, (int64_t)strlen(text)};
}

bool field_is(struct field field, const char *text)
{
    return same_text(field, text_field(text));
}

/* Axes past the rank have size 1. */
struct tensor {
    struct field name;
    int rank;
    int64_t dims[4];
    double *values;
};

static struct tensor tensors[MOST_TENSORS];
static int tensor_count;

static int64_t size_of(const struct tensor *tensor)
{
    return tensor->dims[0] * tensor->dims[1] * tensor->dims[2] * tensor->dims[3];
}

static struct tensor *find(struct field name)
{
    for (int i = 0; i < tensor_count; i++) {
        if (same_text(tensors[i].name, name))
            return &tensors[i];
    }
    return NULL;
}

static struct tensor *define(struct field name, int rank, const int64_t *dims)
{
    ck_assert(tensor_count < MOST_TENSORS && name.bytes && !find(name));
    struct tensor *tensor = &tensors[tensor_count++];
    *tensor = (struct tensor){name, rank, {1, 1, 1, 1}, NULL};
    memcpy(tensor->dims, dims, (size_t)rank * sizeof *dims);
    ck_ok(ALLOCATE(&tensor->values, size_of(tensor)));
    return tensor;
}

static double number_in(const uint8_t *raw, int64_t index, bool is_float)
{
    float real = 0;
    int64_t integer = 0;
    if (is_float)
        memcpy(&real, raw + index * 4, 4);
    else
        memcpy(&integer, raw + index * 8, 8);
    return is_float ? real : (double)integer;
}

static void define_constant(struct field message)
{
    int64_t dims[4];
    int rank = 0;
    for (; rank < 4 && field_at(message, 1, rank).bytes; rank++)
        dims[rank] = field_at(message, 1, rank).value;
    struct tensor *tensor = define(field_at(message, 8, 0), rank, dims);
    const struct field raw = field_at(message, 9, 0);
    const bool is_float = field_at(message, 2, 0).value == 1;
    ck_assert_int_eq(raw.value, size_of(tensor) * (is_float ? 4 : 8));
    for (int64_t i = 0; i < size_of(tensor); i++)
        tensor->values[i] = number_in(raw.bytes, i, is_float);
}

/* Element `index` of an attribute of any of the three kinds. */
static double attribute(struct field node, const char *name, int index, double fallback)
{
    for (int i = 0; field_at(node, 5, i).bytes; i++) {
        const struct field found = field_at(node, 5, i);
        if (!field_is(field_at(found, 1, 0), name))
            continue;
        const int64_t kind = field_at(found, 20, 0).value;
        const struct field value = field_at(found, kind == 1 ? 2 : kind == 2 ? 3 : 8, index);
        ck_assert_ptr_nonnull(value.bytes);
        return kind == 1 ? number_in(value.bytes, 0, true) : (double)value.value;
    }
    return fallback;
}

struct call {
    struct field node, operation, output;
    const struct tensor *in[5];
};

static bool is(const struct call *call, const char *operation)
{
    return field_is(call->operation, operation);
}

struct axis {
    int64_t kernel, stride, dilation, pad, outputs;
};

static struct axis axis_of(const struct call *call, int axis)
{
    const int64_t inputs = call->in[0]->dims[2 + axis];
    struct axis result = {
        (int64_t)attribute(call->node, "kernel_shape", axis, (double)inputs),
        (int64_t)attribute(call->node, "strides", axis, 1),
        (int64_t)attribute(call->node, "dilations", axis, 1),
        (int64_t)attribute(call->node, "pads", axis, 0),
        0,
    };
    const int64_t padded =
        inputs + result.pad + (int64_t)attribute(call->node, "pads", 2 + axis, 0);
    result.outputs = (padded - (result.kernel - 1) * result.dilation - 1) / result.stride + 1;
    return result;
}

/* Convolution and the three poolings. */
static void run_window(const struct call *call)
{
    const struct tensor *x = call->in[0], *w = call->in[1];
    ck_assert_int_eq(x->rank, 4);
    const struct axis rows = axis_of(call, 0), columns = axis_of(call, 1);
    const int64_t channels = w ? w->dims[0] : x->dims[1], depth = w ? w->dims[1] : 1;
    const int64_t groups = w ? (int64_t)attribute(call->node, "group", 0, 1) : channels;
    ck_assert_int_eq(groups * depth, x->dims[1]);
    const bool largest = is(call, "MaxPool"),
               padding_counts = attribute(call->node, "count_include_pad", 0, 0) == 1;
    const int64_t taps = rows.kernel * columns.kernel, pixels = rows.outputs * columns.outputs;
    struct tensor *y =
        define(call->output, 4, (int64_t[]){1, channels, rows.outputs, columns.outputs});
    for (int64_t i = 0; i < size_of(y); i++) {
        const int64_t k = i / pixels, p = i % pixels / columns.outputs, q = i % columns.outputs;
        double result = largest ? -INFINITY : call->in[2] ? call->in[2]->values[k] : 0, inside = 0;
        for (int64_t j = 0; j < depth * taps; j++) {
            const int64_t c = k / (channels / groups) * depth + j / taps;
            const int64_t h =
                p * rows.stride - rows.pad + j % taps / columns.kernel * rows.dilation;
            const int64_t v =
                q * columns.stride - columns.pad + j % columns.kernel * columns.dilation;
            if (h < 0 || h >= x->dims[2] || v < 0 || v >= x->dims[3])
                continue;
            const double value = x->values[(c * x->dims[2] + h) * x->dims[3] + v];
            result = largest ? fmax(result, value)
                             : result + value * (w ? w->values[k * depth * taps + j] : 1);
            inside++;
        }
        y->values[i] = w || largest ? result : result / (padding_counts ? (double)taps : inside);
    }
}

static double elementwise(const struct call *call, int64_t index, int64_t channel)
{
    const struct tensor *const *in = call->in;
    const double x = in[0]->values[index];
    if (is(call, "Relu"))
        return fmax(x, 0);
    if (is(call, "Sigmoid"))
        return 1 / (1 + exp(-x));
    if (is(call, "BatchNormalization") && in[1] && in[2] && in[3] && in[4])
        return (x - in[3]->values[channel]) /
                   sqrt(in[4]->values[channel] + attribute(call->node, "epsilon", 0, 1e-5)) *
                   in[1]->values[channel] +
               in[2]->values[channel];
    ck_assert(in[1] && in[1]->rank == in[0]->rank && in[1]->dims[1] == in[0]->dims[1]);
    const double other = in[1]->values[size_of(in[1]) == size_of(in[0]) ? index : channel];
    ck_assert(is(call, "Add") || is(call, "Sub") || is(call, "Mul") || is(call, "Div"));
    return is(call, "Add")   ? x + other
           : is(call, "Sub") ? x - other
           : is(call, "Mul") ? x * other
                             : x / other;
}

/* With one sample, Flatten, Reshape and Concat only lay their inputs end to end. */
static void run_copy(const struct call *call)
{
    const struct tensor *x = call->in[0], *other = call->in[1];
    struct tensor shape = *x;
    if (!other) {
        ck_assert(is(call, "Flatten"));
        shape = (struct tensor){.rank = 2, .dims = {1, size_of(x)}};
    } else if (is(call, "Reshape")) {
        ck_assert(other->dims[0] == 4 && other->values[0] == -1 && other->values[1] == size_of(x));
        shape.rank = 4;
    } else {
        ck_assert(attribute(call->node, "axis", 0, 0) == 1 && other->rank == x->rank);
        shape.dims[1] += other->dims[1];
    }
    struct tensor *y = define(call->output, shape.rank, shape.dims);
    for (int64_t i = 0; i < size_of(y); i++)
        y->values[i] = other && i >= size_of(x) ? other->values[i - size_of(x)] : x->values[i];
}

/* Gemm, and ReduceMean, which is like a Gemm with equal weights. */
static void run_rows(const struct call *call)
{
    const struct tensor *x = call->in[0], *w = call->in[1];
    ck_assert(x->rank == 2 && attribute(call->node, w ? "transB" : "axes", 0, 0) == 1);
    ck_assert(!w || w->dims[1] == x->dims[1]);
    struct tensor *y = define(call->output, 2, (int64_t[]){1, w ? w->dims[0] : 1});
    for (int64_t k = 0; k < size_of(y); k++) {
        y->values[k] = call->in[2] ? call->in[2]->values[k] : 0;
        for (int64_t i = 0; i < x->dims[1]; i++)
            y->values[k] +=
                x->values[i] * (w ? w->values[k * x->dims[1] + i] : 1.0 / (double)x->dims[1]);
    }
}

static void run_node(struct field node)
{
    struct call call = {
        node, field_at(node, 4, 0), field_at(node, 2, 0), {find(field_at(node, 1, 0))}};
    ck_assert_ptr_nonnull(call.in[0]);
    for (int i = 1; i < 5 && field_at(node, 1, i).bytes; i++) {
        call.in[i] = find(field_at(node, 1, i));
        ck_assert_ptr_nonnull(call.in[i]);
    }
    if (is(&call, "Conv") || is(&call, "MaxPool") || is(&call, "AveragePool") ||
        is(&call, "GlobalAveragePool")) {
        run_window(&call);
    } else if (is(&call, "Flatten") || is(&call, "Reshape") || is(&call, "Concat")) {
        run_copy(&call);
    } else if (is(&call, "Gemm") || is(&call, "ReduceMean")) {
        run_rows(&call);
    } else {
        struct tensor *y = define(call.output, call.in[0]->rank, call.in[0]->dims);
        for (int64_t i = 0; i < size_of(y); i++)
            y->values[i] = elementwise(&call, i, i / (y->dims[2] * y->dims[3]));
    }
}

/* Checks that a port is float32 [N, ...], and returns its rank. */
static int read_port(struct field port, const char *name, int64_t dims[4])
{
    const struct field type = field_at(field_at(port, 2, 0), 1, 0), shape = field_at(type, 2, 0);
    ck_assert(field_is(field_at(port, 1, 0), name) && field_at(type, 1, 0).value == 1);
    ck_assert(field_is(field_at(field_at(shape, 1, 0), 2, 0), "N"));
    int rank = 0;
    for (; rank < 4 && field_at(shape, 1, rank).bytes; rank++)
        dims[rank] = rank ? field_at(field_at(shape, 1, rank), 1, 0).value : 1;
    return rank;
}

void onnx_run(struct field model, const double *images, int64_t classes, double *logits)
{
    const struct field graph = field_at(model, 7, 0);
    int64_t dims[4] = {0};
    ck_assert_int_eq(read_port(field_at(graph, 11, 0), "images", dims), 4);
    struct tensor *input = define(text_field("images"), 4, dims);
    memcpy(input->values, images, (size_t)size_of(input) * sizeof *images);
    for (int i = 0; field_at(graph, 5, i).bytes; i++)
        define_constant(field_at(graph, 5, i));
    for (int i = 0; field_at(graph, 1, i).bytes; i++)
        run_node(field_at(graph, 1, i));
    const struct tensor *output = find(text_field("logits"));
    ck_assert(read_port(field_at(graph, 12, 0), "logits", dims) == 2 && dims[1] == classes);
    ck_assert(output && output->rank == 2 && output->dims[1] == classes);
    memcpy(logits, output->values, (size_t)classes * sizeof *logits);
    while (tensor_count > 0)
        free(tensors[--tensor_count].values);
}
