/* Computing with tensors that do not depend on the input: mostly shapes. All numbers are doubles,
 * which hold any size exactly. */
#include "core/tensor.h"
#include "engine/onnx/import/import.h"

#include <inttypes.h>
#include <math.h>

/* Exporters write the largest int64 for "to the end". This leaves room to add sizes to it. */
int64_t whole(double number)
{
    return isnan(number) ? 0 : (int64_t)fmax(fmin(number, 0x1p60), -0x1p60);
}

double rounded_to(int element, double number)
{
    if (element == ONNX__ELEMENT__BOOL)
        return number != 0;
    if (element == ONNX__ELEMENT__DOUBLE)
        return number;
    return element_is_real(element) ? (float)number : trunc(number);
}

static const char *parameter_behind(const struct value *constant)
{
    return constant->learned ? constant->name : constant->computed_from;
}

rondo_status constant_start(struct import *im, struct value *y, int element, struct dims dims,
                            double **numbers)
{
    TRY(dims_check(&dims));
    TRY(IMPORT_ALLOCATE(im, numbers, dims_count(&dims)));
    *y = (struct value){CONSTANT, dims, element, .numbers = *numbers,
                        .computed_from = parameter_behind(y)};
    return RONDO_OK;
}

rondo_status constant_load(struct import *im, struct value *constant)
{
    if (constant->kind != CONSTANT)
        return REFUSE("it lacks a constant input");
    if (constant->numbers)
        return RONDO_OK;
    const int64_t count = dims_count(&constant->dims);
    double *numbers = NULL, *turned = NULL;
    TRY(IMPORT_ALLOCATE(im, &numbers, count));
    TRY(tensor_read(&im->file, constant->stored, numbers, NULL));
    if (constant->transposed) {
        const int64_t rows = constant->dims.at[0], columns = constant->dims.at[1];
        TRY(IMPORT_ALLOCATE(im, &turned, count));
        for (int64_t i = 0; i < count; i++)
            turned[i] = numbers[i % columns * rows + i / columns];
    }
    constant->numbers = turned ? turned : numbers;
    return RONDO_OK;
}

rondo_status constant_scalar(struct import *im, const struct value *constant, double *number)
{
    struct value copy = *constant;
    if (copy.kind != CONSTANT || dims_count(&copy.dims) != 1)
        return REFUSE("it needs one constant number where it has %s", format_dims(&copy.dims).text);
    TRY(constant_load(im, &copy));
    *number =
        copy.element == ONNX__ELEMENT__FLOAT ? as_typed((float)copy.numbers[0]) : copy.numbers[0];
    return RONDO_OK;
}

/* A failure to read is met again by whatever then uses the constant. */
bool constant_is_uniform(struct import *im, const struct value *constant, double *number)
{
    struct value copy = *constant;
    const int64_t count = dims_count(&copy.dims);
    if (count == 0 || import_spend(im, count) != RONDO_OK || constant_load(im, &copy) != RONDO_OK)
        return false;
    *number = copy.numbers[0];
    for (int64_t i = 1; i < count; i++) {
        if (copy.numbers[i] != *number)
            return false;
    }
    return true;
}

bool constant_is(struct import *im, const struct value *constant, double number)
{
    double found = 0;
    return constant && !parameter_behind(constant) && constant_is_uniform(im, constant, &found) &&
           found == number;
}

rondo_status constant_stride(struct import *im, struct value *y, struct dims dims,
                             const int64_t *strides, int64_t offset)
{
    TRY(constant_load(im, y));
    const double *from = y->numbers;
    double *to = NULL;
    TRY(constant_start(im, y, y->element, dims, &to));
    const int64_t count = dims_count(&dims);
    for (int64_t i = 0; i < count; i++) {
        int64_t at = offset, rest = i;
        for (int axis = dims.rank - 1; axis >= 0; rest /= dims.at[axis--])
            at += rest % dims.at[axis] * strides[axis];
        to[i] = from[at];
    }
    return RONDO_OK;
}

rondo_status broadcast_dims(const struct dims *a, const struct dims *b, struct dims *result)
{
    struct dims both = a->rank >= b->rank ? *a : *b;
    const struct dims *shorter = a->rank >= b->rank ? b : a;
    for (int i = 0; i < shorter->rank; i++) {
        int64_t *size = &both.at[both.rank - shorter->rank + i];
        if (*size != 1 && shorter->at[i] != 1 && shorter->at[i] != *size)
            return REFUSE("the shapes %s and %s do not broadcast", format_dims(a).text,
                          format_dims(b).text);
        *size = *size == 1 ? shorter->at[i] : *size;
    }
    *result = both;
    return dims_check(result);
}

/* To dims that its own broadcast to. */
rondo_status constant_expand(struct import *im, struct value *y, struct dims dims)
{
    if (dims_count(&dims) == dims_count(&y->dims))
        return reshape(im, y, dims);
    int64_t strides[MAX_RANK] = {0};
    for (int i = 0; i < y->dims.rank; i++)
        strides[dims.rank - y->dims.rank + i] =
            y->dims.at[i] == 1 ? 0 : dims_product(&y->dims, i + 1, y->dims.rank);
    return constant_stride(im, y, dims, strides, 0);
}

static double remainder_of(double a, double b, bool truncates)
{
    const double rest = fmod(a, b);
    return !truncates && rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

/* ROW(operator, whether it gives booleans, its result from a, b and c) */
// clang-format off
#define FOR_EACH_FOLD(ROW) \
    ROW(Add, false, a + b) ROW(Sum, false, a + b) ROW(Sub, false, a - b) ROW(Mul, false, a * b) \
    ROW(Div, false, a / b) ROW(Pow, false, pow(a, b)) ROW(Mod, false, remainder_of(a, b, truncates)) \
    ROW(Max, false, a > b ? a : b) ROW(Min, false, a < b ? a : b) ROW(Where, false, a != 0 ? b : c) \
    ROW(Floor, false, floor(a)) ROW(Ceil, false, ceil(a)) ROW(Round, false, nearbyint(a)) \
    ROW(Sign, false, (a > 0) - (a < 0)) ROW(Equal, true, a == b) ROW(Less, true, a < b) \
    ROW(LessOrEqual, true, a <= b) ROW(Greater, true, a > b) ROW(GreaterOrEqual, true, a >= b) \
    ROW(Not, true, a == 0) ROW(And, true, a != 0 && b != 0) ROW(Or, true, a != 0 || b != 0) \
    ROW(Xor, true, (a != 0) != (b != 0))
// clang-format on

#define DEFINE_FOLD(name, compares, result)                                 \
    static double fold_##name(double a, double b, double c, bool truncates) \
    {                                                                       \
        return result;                                                      \
    }
FOR_EACH_FOLD(DEFINE_FOLD)

#define FOLD_ROW(name, compares, result) {#name, compares, fold_##name},
static const struct fold {
    const char *name;
    bool compares;
    double (*of)(double a, double b, double c, bool truncates);
} folds[] = {FOR_EACH_FOLD(FOLD_ROW)};

/* Sets y to the fold of y and the `count` others. */
static rondo_status fold_once(struct import *im, const struct fold *fold, struct value *y,
                              const struct value *others, int count)
{
    struct value in[3] = {*y, count > 0 ? others[0] : *y, count > 1 ? others[1] : *y};
    struct dims dims = y->dims;
    for (int i = 1; i <= count; i++)
        TRY(broadcast_dims(&dims, &in[i].dims, &dims));
    const char *parameter = NULL;
    for (int i = 0; i <= count; i++) {
        parameter = parameter ? parameter : parameter_behind(&in[i]);
        TRY(constant_load(im, &in[i]));
        TRY(constant_expand(im, &in[i], dims));
    }
    const int element = fold->compares ? ONNX__ELEMENT__BOOL : in[count == 2].element;
    const bool truncates = attribute_integer(im, "fmod", 0);
    double *numbers = NULL;
    TRY(constant_start(im, y, element, dims, &numbers));
    y->computed_from = parameter;
    const int64_t elements = dims_count(&dims);
    for (int64_t i = 0; i < elements; i++)
        numbers[i] = rounded_to(element, fold->of(in[0].numbers[i], in[count > 0].numbers[i],
                                                  in[count].numbers[i], truncates));
    return RONDO_OK;
}

/* torch.addcmul multiplies by 1, and a parameter must stay itself through that. */
static bool is_one_for(struct import *im, const struct value *factor, const struct value *other)
{
    return dims_count(&factor->dims) == 1 && factor->dims.rank <= other->dims.rank &&
           constant_is(im, factor, 1);
}

rondo_status fold_elementwise(struct import *im, struct value *y)
{
    for (int i = 0; i < 2 && node_is(im->node, "Mul"); i++) {
        if (is_one_for(im, &im->in[i], &im->in[1 - i])) {
            *y = im->in[1 - i];
            return RONDO_OK;
        }
    }
    const struct fold *fold = folds;
    while (!node_is(im->node, fold->name))
        fold++;
    const int others = im->row->least_inputs - 1;
    const bool variadic = is_among(fold->name, (const char *const[]){"Sum", "Max", "Min", NULL});
    if (!variadic)
        return fold_once(im, fold, y, im->in + 1, others);
    for (int i = 1; i < im->in_count; i++)
        TRY(fold_once(im, fold, y, &im->in[i], 1));
    return RONDO_OK;
}

/* y has the result's dims already. */
rondo_status fold_concat(struct import *im, struct value *y)
{
    int axis = 0;
    TRY(axis_of(attribute_integer(im, "axis", 0), y->dims.rank, &axis));
    double *to = NULL;
    TRY(constant_start(im, y, y->element, y->dims, &to));
    const int64_t row = dims_product(&y->dims, axis, y->dims.rank);
    for (struct value *part = im->in; part < im->in + im->in_count; part++) {
        TRY(constant_load(im, part));
        y->computed_from = y->computed_from ? y->computed_from : parameter_behind(part);
        const int64_t width = dims_product(&part->dims, axis, part->dims.rank);
        const int64_t count = dims_count(&part->dims);
        for (int64_t i = 0; i < count; i++)
            to[i / width * row + i % width] = part->numbers[i];
        to += count > 0 ? width : 0;
    }
    return RONDO_OK;
}

rondo_status fold_gather(struct import *im, struct value *y, int axis, const double *indices,
                         int64_t count)
{
    TRY(constant_load(im, y));
    const int64_t size = y->dims.at[axis], inner = dims_product(&y->dims, axis + 1, y->dims.rank);
    const double *from = y->numbers;
    struct dims dims = y->dims;
    dims.at[axis] = count;
    double *to = NULL;
    TRY(constant_start(im, y, y->element, dims, &to));
    const int64_t elements = dims_count(&dims);
    for (int64_t i = 0; i < elements; i++) {
        const int64_t index = (whole(indices[i / inner % count]) + size) % size;
        to[i] = from[(i / inner / count * size + index) * inner + i % inner];
    }
    return RONDO_OK;
}

static rondo_status take_tensor(struct import *im, const Onnx__Tensor *tensor, struct value *y)
{
    *y = (struct value){CONSTANT, .element = tensor->element, .stored = tensor};
    TRY(tensor_check(&im->file, tensor, &y->dims));
    im->budget += tensor->is_external ? 0 : dims_count(&y->dims) * (int64_t)sizeof(double);
    return RONDO_OK;
}

rondo_status import_constant(struct import *im, struct value *y)
{
    const Onnx__Attribute *given = im->node->n_attributes == 1 ? im->node->attributes[0] : NULL;
    if (given && given->tensor)
        return take_tensor(im, given->tensor, y);
    static const char *const names[] = {"value_float", "value_floats", "value_int", "value_ints",
                                        NULL};
    if (!given || !is_among(given->name, names))
        return REFUSE("its value is not a number, a list of numbers or a dense tensor");
    const bool real = strstr(given->name, "float"), list = strchr(given->name, 's');
    const size_t count = !list ? 1 : real ? given->n_reals : given->n_integers;
    const float *reals = list ? given->reals : &given->real;
    const int64_t *integers = list ? given->integers : &given->integer;
    double *numbers = NULL;
    TRY(constant_start(im, y, real ? ONNX__ELEMENT__FLOAT : ONNX__ELEMENT__INT64,
                       (struct dims){list, {(int64_t)count}}, &numbers));
    for (size_t i = 0; i < count; i++)
        numbers[i] = real ? (double)reals[i] : (double)integers[i];
    return RONDO_OK;
}

rondo_status constant_as_dims(struct import *im, struct value *constant, struct dims *dims)
{
    if (dims_count(&constant->dims) > MAX_RANK)
        return REFUSE("a tensor has at most %d axes", MAX_RANK);
    TRY(constant_load(im, constant));
    *dims = (struct dims){.rank = (int)dims_count(&constant->dims)};
    for (int i = 0; i < dims->rank; i++)
        dims->at[i] = whole(constant->numbers[i]);
    return RONDO_OK;
}

rondo_status import_filled(struct import *im, struct value *y)
{
    struct dims dims;
    TRY(constant_as_dims(im, y, &dims));
    const Onnx__Attribute *given = attribute_of(im->node, "value");
    double *zero = NULL;
    TRY(given && given->tensor
            ? take_tensor(im, given->tensor, y)
            : constant_start(im, y, ONNX__ELEMENT__FLOAT, (struct dims){0}, &zero));
    TRY(reshape(im, y, (struct dims){0}));
    TRY(dims_check(&dims));
    return constant_expand(im, y, dims);
}

rondo_status import_range(struct import *im, struct value *y)
{
    double start = 0, limit = 0, step = 0, *numbers = NULL;
    TRY(constant_scalar(im, &im->in[0], &start));
    TRY(constant_scalar(im, &im->in[1], &limit));
    TRY(constant_scalar(im, &im->in[2], &step));
    const int64_t count = max64(whole(ceil((limit - start) / step)), 0);
    TRY(constant_start(im, y, y->element, (struct dims){1, {count}}, &numbers));
    for (int64_t i = 0; i < count; i++)
        numbers[i] = rounded_to(y->element, start + (double)i * step);
    return RONDO_OK;
}

static int clamped_axis(int64_t axis, int rank)
{
    return (int)min64(max64(axis < 0 ? axis + rank : axis, 0), rank);
}

rondo_status import_shape(struct import *im, struct value *y)
{
    const struct dims dims = y->dims;
    const int start = clamped_axis(attribute_integer(im, "start", 0), dims.rank),
              end = clamped_axis(attribute_integer(im, "end", dims.rank), dims.rank);
    const bool size = node_is(im->node, "Size");
    double *numbers = NULL;
    *y = (struct value){0};
    TRY(constant_start(im, y, ONNX__ELEMENT__INT64, (struct dims){!size, {max64(end - start, 0)}},
                       &numbers));
    if (size)
        numbers[0] = (double)dims_count(&dims);
    for (int i = start; !size && i < end; i++)
        numbers[i - start] = (double)dims.at[i];
    return RONDO_OK;
}

/* Between floats it changes nothing, since rondo chooses the precision. */
rondo_status import_cast(struct import *im, struct value *y)
{
    const int64_t to =
        node_is(im->node, "CastLike") ? im->in[1].element : attribute_integer(im, "to", 0);
    const int element = to > 0 && to < INT32_MAX ? (int)to : 0;
    if (element == y->element || (element_is_real(element) && element_is_real(y->element))) {
        y->element = element;
        return RONDO_OK;
    }
    if (y->kind != CONSTANT || !element_is_known(element))
        return REFUSE("it casts to ONNX's type %" PRId64 ", but a network computes in floats", to);
    TRY(constant_load(im, y));
    const double *from = y->numbers;
    double *numbers = NULL;
    TRY(constant_start(im, y, element, y->dims, &numbers));
    const int64_t count = dims_count(&y->dims);
    for (int64_t i = 0; i < count; i++)
        numbers[i] = rounded_to(element, from[i]);
    return RONDO_OK;
}
