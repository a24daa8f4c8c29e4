/* Batch, instance, group and layer norm. All but the first are added without their weight and bias,
 * which join them again as any scale and shift after a norm do. */
#include "engine/onnx/import/import.h"
#include "layers/batch_norm/batch_norm.h"
#include "layers/group_norm/group_norm.h"

#include <inttypes.h>

static const double USUAL_EPSILON = 1e-5, USUAL_MOMENTUM = 0.9;

rondo_status import_batch_norm(struct import *im, struct value *y)
{
    const struct batch_norm_config config = {
        .epsilon = attribute_real(im, "epsilon", USUAL_EPSILON),
        .momentum = as_typed((float)(1 - attribute_real(im, "momentum", USUAL_MOMENTUM))),
    };
    if (config.epsilon == 0)
        return REFUSE("its epsilon must be above 0");
    TRY(view_settle(im, y, 1));
    TRY(draft_apply(im, &batch_norm_layer, &config, &y->layer));
    view_reset(y, 1);
    for (int i = NORM_WEIGHT; i <= NORM_VARIANCE; i++) {
        const struct value tensor = as_weight(im, im->in[1 + i]);
        TRY(draft_bind(im, y->layer, i, &tensor));
    }
    return RONDO_OK;
}

static rondo_status normalize(struct import *im, struct value *y, const struct layer_type *type,
                              int64_t groups, double epsilon)
{
    y->shared = false;
    y->unexpanded = NULL;
    return draft_apply(im, type, &(struct group_norm_config){.groups = groups, .epsilon = epsilon},
                       &y->layer);
}

/* Exporters make up ones and zeros for a norm that has no weight and bias. */
static bool is_made_up(struct import *im, const struct value *tensor, double neutral)
{
    double number = 0;
    const bool named = tensor->name && !name_is_generated(im, tensor->name);
    return tensor->kind == ABSENT ||
           (!named && constant_is_uniform(im, tensor, &number) && number == neutral);
}

/* Applies the second and third inputs, along the second axis or else as they broadcast. */
static rondo_status scale_and_shift(struct import *im, struct value *y, bool by_channel)
{
    struct dims dims = {.rank = y->dims.rank - 1};
    for (int i = 0; i < dims.rank; i++)
        dims.at[i] = i ? 1 : y->dims.at[1];
    if (is_made_up(im, &im->in[1], 1) && is_made_up(im, &im->in[2], 0))
        return RONDO_OK;
    for (int i = 1; i <= 2 && im->in[i].kind != ABSENT; i++) {
        struct value tensor = as_weight(im, im->in[i]);
        if (by_channel)
            TRY(reshape(im, &tensor, dims));
        TRY((i == 1 ? multiply_by : add_to)(im, y, tensor));
    }
    return RONDO_OK;
}

/* Over each of `groups` equal parts of a sample. */
static rondo_status normalize_groups(struct import *im, struct value *y, int64_t groups)
{
    if (y->dims.rank < 2 || groups < 1 || y->dims.at[1] % groups != 0)
        return REFUSE("%s has no %" PRId64 " groups of channels", format_dims(&y->dims).text,
                      groups);
    if (!view_is_channels_first(im, y) || graph_shape(im->draft, y->layer).c % groups != 0)
        TRY(view_settle(im, y, 1));
    const bool each = groups == graph_shape(im->draft, y->layer).c;
    return normalize(im, y, each ? &instance_norm_layer : &group_norm_layer, groups,
                     attribute_real(im, "epsilon", USUAL_EPSILON));
}

/* Group norm is exported as an instance norm between two reshapes. Its ones and zeros may have been
 * merged with a parameter's. */
rondo_status import_instance_norm(struct import *im, struct value *y)
{
    double weight = 0, bias = 0;
    const bool reshaped = node_is(y->producer, "Reshape") && !view_fits(im, y, 1);
    TRY(normalize_groups(im, y, y->dims.rank > 1 ? y->dims.at[1] : 0));
    if (reshaped && constant_is_uniform(im, &im->in[1], &weight) && weight == 1 &&
        constant_is_uniform(im, &im->in[2], &bias) && bias == 0)
        return RONDO_OK;
    return scale_and_shift(im, y, true);
}

/* Before opset 21, it has a weight for each group. */
rondo_status import_group_norm(struct import *im, struct value *y)
{
    const int64_t groups = attribute_integer(im, "num_groups", 0);
    TRY(normalize_groups(im, y, groups));
    const struct dims dims = y->dims;
    if (dims_count(&im->in[1].dims) != dims.at[1])
        y->dims =
            (struct dims){3, {dims.at[0], groups, dims_product(&dims, 1, dims.rank) / groups}};
    TRY(scale_and_shift(im, y, true));
    return reshape(im, y, dims);
}

static rondo_status normalize_axes(struct import *im, struct value *y, int first, int last,
                                   double epsilon)
{
    if (first == 0)
        return REFUSE("it normalises over the batch's axis");
    if (first == 1 && last > 1 && last == y->dims.rank - 1)
        return normalize(im, y, &group_norm_layer, 1, epsilon);
    const struct dims dims = y->dims;
    if (first < last)
        regroup(y, first, last);
    TRY(view_settle(im, y, first < last ? 2 : first));
    TRY(normalize(im, y, &layer_norm_layer, 1, epsilon));
    return reshape(im, y, dims);
}

rondo_status import_layer_norm(struct import *im, struct value *y)
{
    int axis = 0;
    TRY(axis_of(attribute_integer(im, "axis", -1), y->dims.rank, &axis));
    TRY(normalize_axes(im, y, axis, y->dims.rank - 1,
                       attribute_real(im, "epsilon", USUAL_EPSILON)));
    return scale_and_shift(im, y, false);
}

/* Whether two operands are one tensor. */
static bool same_data(const struct value *a, const struct value *b)
{
    return a && b && a->kind == DATA && b->kind == DATA && a->layer == b->layer &&
           a->producer == b->producer;
}

/* The one axis that a mean has reduced to 1, or else 0. */
static int mean_axis(const struct value *mean, const struct value *of)
{
    int axis = 0;
    for (int i = 1; i < of->dims.rank && mean->dims.rank == of->dims.rank; i++) {
        if (mean->dims.at[i] != of->dims.at[i] && axis)
            return 0;
        axis = mean->dims.at[i] != of->dims.at[i] ? i : axis;
    }
    return axis;
}

static bool is_square_of(struct import *im, const struct value *square, const struct value *x)
{
    if (same_data(operand_of(im, square, "Pow", 0), x))
        return constant_is(im, operand_of(im, square, "Pow", 1), 2);
    return same_data(operand_of(im, square, "Mul", 0), x) &&
           same_data(operand_of(im, square, "Mul", 1), x);
}

/* Before opset 17, it is d / sqrt(mean(d^2) + epsilon), where d = x - mean(x). */
rondo_status recognize_layer_norm(struct import *im, struct value *y, bool *found)
{
    const struct value *x = operand_of(im, y, "Sub", 0), *mean = operand_of(im, y, "Sub", 1);
    const struct value *sum = operand_of(im, &im->in[1], "Sqrt", 0);
    const struct value *variance = operand_of(im, sum, "Add", 0),
                       *epsilon = operand_of(im, sum, "Add", 1);
    const struct value *square = operand_of(im, variance, "ReduceMean", 0);
    if (!same_data(operand_of(im, mean, "ReduceMean", 0), x) || !epsilon ||
        !is_square_of(im, square, y))
        return RONDO_OK;
    const int axis = mean_axis(mean, x);
    double number = 0;
    if (axis == 0 || mean_axis(variance, x) != axis || epsilon->learned ||
        constant_scalar(im, epsilon, &number) != RONDO_OK || !(number > 0))
        return RONDO_OK;
    *found = true;
    *y = *x;
    return normalize_axes(im, y, axis, axis, number);
}
