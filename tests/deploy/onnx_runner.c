#include "tests/deploy/onnx_runner.h"

#include "tests/deploy/fixture.h"
#include "util/memory.h"
#include "util/numeric.h"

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

/* Element `index` of an attribute of numbers. */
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

static void coordinates_of(const struct tensor *tensor, int64_t index, int64_t at[4])
{
    for (int axis = 3; axis >= 0; index /= tensor->dims[axis--])
        at[axis] = index % tensor->dims[axis];
}

/* At coordinates of `rank` axes, by ONNX's broadcasting: the last axes align, and size 1 repeats.
 */
static double value_at(const struct tensor *tensor, int rank, const int64_t at[4])
{
    int64_t index = 0;
    for (int axis = 0; axis < tensor->rank; axis++) {
        const int64_t size = tensor->dims[axis],
                      place = size == 1 ? 0 : at[rank - tensor->rank + axis];
        if (place < 0 || place >= size)
            ck_abort_msg("a coordinate is outside its tensor");
        index = index * size + place;
    }
    return tensor->values[index];
}

static void run_arithmetic(const struct call *call)
{
    const struct tensor *first = call->in[0], *second = call->in[1];
    ck_assert(second && second->rank <= first->rank);
    struct tensor shape = *first;
    for (int axis = 0; axis < second->rank; axis++) {
        int64_t *size = &shape.dims[first->rank - second->rank + axis];
        ck_assert(*size == 1 || second->dims[axis] == 1 || second->dims[axis] == *size);
        *size = max64(*size, second->dims[axis]);
    }
    struct tensor *y = define(call->output, shape.rank, shape.dims);
    for (int64_t i = 0, at[4]; i < size_of(y); i++) {
        coordinates_of(y, i, at);
        const double a = value_at(first, y->rank, at), b = value_at(second, y->rank, at);
        y->values[i] = is(call, "Add")   ? a + b
                       : is(call, "Sub") ? a - b
                       : is(call, "Mul") ? a * b
                                         : a / b;
    }
}

static double instance_norm(const struct call *call, double x, int64_t channel)
{
    const int64_t pixels = call->in[0]->dims[2] * call->in[0]->dims[3];
    const double *plane = call->in[0]->values + channel * pixels;
    double mean = 0, variance = attribute(call->node, "epsilon", 0, 1e-5);
    for (int64_t i = 0; i < pixels; i++)
        mean += plane[i] / (double)pixels;
    for (int64_t i = 0; i < pixels; i++)
        variance += pow(plane[i] - mean, 2) / (double)pixels;
    return (x - mean) / sqrt(variance);
}

static double elementwise(const struct call *call, int64_t index, int64_t channel)
{
    const struct tensor *const *in = call->in;
    const double x = in[0]->values[index];
    if (is(call, "Relu"))
        return fmax(x, 0);
    if (is(call, "Sigmoid"))
        return 1 / (1 + exp(-x));
    if (is(call, "LeakyRelu"))
        return x < 0 ? attribute(call->node, "alpha", 0, 0.01) * x : x;
    if (is(call, "HardSigmoid"))
        return fmin(fmax(attribute(call->node, "alpha", 0, 0.2) * x + 0.5, 0), 1);
    if (is(call, "Erf") || is(call, "Tanh") || is(call, "Sqrt"))
        return is(call, "Erf") ? erf(x) : is(call, "Tanh") ? tanh(x) : sqrt(x);
    ck_assert(in[1] && in[2]);
    if (is(call, "Clip") && in[1]->rank == 0 && in[2]->rank == 0)
        return fmin(fmax(x, in[1]->values[0]), in[2]->values[0]);
    if (is(call, "InstanceNormalization"))
        return instance_norm(call, x, channel) * in[1]->values[channel] + in[2]->values[channel];
    ck_assert(is(call, "BatchNormalization") && in[3] && in[4]);
    return (x - in[3]->values[channel]) /
               sqrt(in[4]->values[channel] + attribute(call->node, "epsilon", 0, 1e-5)) *
               in[1]->values[channel] +
           in[2]->values[channel];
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
        const double *dims = other->values;
        ck_assert(other->dims[0] <= 4 && dims[0] == -1);
        shape = (struct tensor){.rank = (int)other->dims[0], .dims = {1, 1, 1, 1}};
        for (int axis = 1; axis < shape.rank; axis++)
            shape.dims[axis] = (int64_t)dims[axis];
        ck_assert_int_eq(size_of(&shape), size_of(x));
    } else {
        const int axis = x->rank > 1;
        ck_assert(attribute(call->node, "axis", 0, -1) == axis && other->rank == x->rank);
        shape.dims[axis] += other->dims[axis];
    }
    struct tensor *y = define(call->output, shape.rank, shape.dims);
    for (int64_t i = 0; i < size_of(y); i++)
        y->values[i] = other && i >= size_of(x) ? other->values[i - size_of(x)] : x->values[i];
}

static void run_gemm(const struct call *call)
{
    const struct tensor *x = call->in[0], *w = call->in[1];
    ck_assert(x->rank == 2 && attribute(call->node, "transB", 0, 0) == 1);
    ck_assert(w && w->dims[1] == x->dims[1]);
    struct tensor *y = define(call->output, 2, (int64_t[]){1, w->dims[0]});
    for (int64_t k = 0; k < size_of(y); k++) {
        y->values[k] = call->in[2] ? call->in[2]->values[k] : 0;
        for (int64_t i = 0; i < x->dims[1]; i++)
            y->values[k] += x->values[i] * w->values[k * x->dims[1] + i];
    }
}

static void run_mean(const struct call *call)
{
    const struct tensor *x = call->in[0];
    ck_assert(attribute(call->node, "axes", 0, 0) == 1);
    struct tensor *y = define(call->output, x->rank, (int64_t[]){1, 1, x->dims[2], x->dims[3]});
    for (int64_t i = 0; i < size_of(x); i++)
        y->values[i % size_of(y)] += x->values[i] / (double)x->dims[1];
}

static void run_shape(const struct call *call)
{
    struct tensor *y = define(call->output, 1, (int64_t[]){call->in[0]->rank});
    for (int64_t i = 0; i < size_of(y); i++)
        y->values[i] = (double)call->in[0]->dims[i];
}

static void run_slice(const struct call *call)
{
    ck_assert(call->in[0]->rank == 1 && call->in[1] && call->in[2]);
    const int64_t begin = call->in[1]->values[0], end = call->in[2]->values[0];
    struct tensor *y = define(call->output, 1, (int64_t[]){end - begin});
    memcpy(y->values, call->in[0]->values + begin, (size_t)size_of(y) * sizeof *y->values);
}

static void run_gather(const struct call *call)
{
    const int axis = (int)attribute(call->node, "axis", 0, 0);
    struct tensor shape = *call->in[0];
    ck_assert(call->in[1] && call->in[1]->rank == 1 && axis < shape.rank);
    shape.dims[axis] = size_of(call->in[1]);
    struct tensor *y = define(call->output, shape.rank, shape.dims);
    for (int64_t i = 0, at[4]; i < size_of(y); i++) {
        coordinates_of(y, i, at);
        at[axis] = (int64_t)call->in[1]->values[at[axis]];
        y->values[i] = value_at(call->in[0], y->rank, at);
    }
}

static bool has_mode(const struct call *call, const char *mode)
{
    const struct field found = field_at(call->node, 5, 0);
    return field_is(field_at(found, 1, 0), "mode") && field_at(found, 20, 0).value == 3 &&
           field_is(field_at(found, 4, 0), mode);
}

static void run_pad(const struct call *call)
{
    const struct tensor *x = call->in[0], *pads = call->in[1];
    const bool reflect = has_mode(call, "reflect");
    ck_assert(pads && size_of(pads) == 8 && (reflect || has_mode(call, "constant")));
    struct tensor shape = *x;
    for (int i = 0; i < 8; i++)
        shape.dims[i % 4] += (int64_t)pads->values[i];
    struct tensor *y = define(call->output, 4, shape.dims);
    for (int64_t i = 0, at[4]; i < size_of(y); i++) {
        coordinates_of(y, i, at);
        bool inside = true;
        for (int axis = 0; axis < 4; axis++) {
            const int64_t place = at[axis] - (int64_t)pads->values[axis], last = x->dims[axis] - 1;
            at[axis] = last - llabs(last - llabs(place));
            inside &= at[axis] == place;
        }
        y->values[i] = inside || reflect ? value_at(x, 4, at) : 0;
    }
}

/* By ONNX's defaults: half_pixel, and round_prefer_floor. */
static double resize_weight(bool linear, int64_t from, int64_t in, int64_t to, int64_t out)
{
    const double centre = ((double)to + 0.5) * (double)in / (double)out - 0.5;
    const double place = fmin(fmax(linear ? centre : ceil(centre - 0.5), 0), (double)in - 1);
    return fmax(1 - fabs(place - (double)from), 0);
}

static void run_resize(const struct call *call)
{
    const struct tensor *x = call->in[0], *sizes = call->in[3];
    const bool linear = has_mode(call, "linear");
    ck_assert(sizes && size_of(sizes) == 4 && (linear || has_mode(call, "nearest")));
    const double *dims = sizes->values;
    struct tensor *y = define(call->output, 4, (int64_t[]){dims[0], dims[1], dims[2], dims[3]});
    for (int64_t i = 0, to[4], from[4]; i < size_of(y); i++) {
        coordinates_of(y, i, to);
        for (int64_t j = 0; j < size_of(x); j++) {
            coordinates_of(x, j, from);
            double term = x->values[j];
            for (int axis = 0; axis < 4 && term != 0; axis++)
                term *= resize_weight(linear, from[axis], x->dims[axis], to[axis], y->dims[axis]);
            y->values[i] += term;
        }
    }
}

static void run_elementwise(const struct call *call)
{
    struct tensor *y = define(call->output, call->in[0]->rank, call->in[0]->dims);
    for (int64_t i = 0; i < size_of(y); i++)
        y->values[i] = elementwise(call, i, i / (y->dims[2] * y->dims[3]));
}

/* All others are element-wise. */
static const struct {
    const char *name;
    void (*run)(const struct call *call);
} operators[] = {
    {"Add", run_arithmetic},  {"AveragePool", run_window}, {"Concat", run_copy},
    {"Conv", run_window},     {"Div", run_arithmetic},     {"Flatten", run_copy},
    {"Gather", run_gather},   {"Gemm", run_gemm},          {"GlobalAveragePool", run_window},
    {"MaxPool", run_window},  {"Mul", run_arithmetic},     {"Pad", run_pad},
    {"ReduceMean", run_mean}, {"Reshape", run_copy},       {"Resize", run_resize},
    {"Shape", run_shape},     {"Slice", run_slice},        {"Sub", run_arithmetic},
};

static void run_node(struct field node)
{
    struct call call = {
        node, field_at(node, 4, 0), field_at(node, 2, 0), {find(field_at(node, 1, 0))}};
    ck_assert_ptr_nonnull(call.in[0]);
    for (int i = 1; i < 5 && field_at(node, 1, i).bytes; i++) {
        call.in[i] = find(field_at(node, 1, i));
        ck_assert(call.in[i] || field_is(field_at(node, 1, i), "")); /* "" leaves an input out */
    }
    int i = 0;
    while (i < COUNT_OF(operators) && !is(&call, operators[i].name))
        i++;
    (i < COUNT_OF(operators) ? operators[i].run : run_elementwise)(&call);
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
