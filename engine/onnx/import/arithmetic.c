/* Sums and products of data with other data, with numbers and with parameters. */
#include "engine/onnx/import/import.h"
#include "layers/add/add.h"
#include "layers/broadcast/broadcast.h"
#include "layers/group_norm/group_norm.h"
#include "layers/linear/linear.h"
#include "layers/per_channel/per_channel.h"

static bool same_dims(const struct dims *a, const struct dims *b)
{
    return a->rank == b->rank && memcmp(a->at, b->at, (size_t)a->rank * sizeof *a->at) == 0;
}

/* Whether their layers' elements correspond one to one, whatever the view. */
static bool lie_alike(const struct import *im, const struct value *a, const struct value *b)
{
    const struct shape first = graph_shape(im->draft, a->layer),
                       second = graph_shape(im->draft, b->layer);
    return same_dims(&a->dims, &b->dims) && shape_same_extents(first, second) &&
           first.c == second.c && same_view(&a->view, &b->view);
}

/* The axis of channels at which the fewest elements have to be moved. */
static int cheapest_channels(const struct import *im, const struct value *a, const struct value *b)
{
    int best = 1;
    int64_t least = INT64_MAX;
    for (int axis = 1; axis < a->dims.rank; axis++) {
        const int64_t moved = (view_fits(im, a, axis) ? 0 : dims_count(&a->dims)) +
                              (view_fits(im, b, axis) ? 0 : dims_count(&b->dims));
        best = moved < least ? axis : best;
        least = min64(moved, least);
    }
    return best;
}

static rondo_status combine(struct import *im, struct value *y, struct value other, bool multiplies)
{
    struct dims dims;
    TRY(broadcast_dims(&y->dims, &other.dims, &dims));
    if (y->dims.rank != other.dims.rank)
        return REFUSE("%s and %s do not have their batch on one axis", format_dims(&y->dims).text,
                      format_dims(&other.dims).text);
    if (other.unexpanded && same_dims(&y->dims, &dims))
        other = *other.unexpanded;
    else if (y->unexpanded && same_dims(&other.dims, &dims))
        *y = *y->unexpanded;
    const bool equal = same_dims(&y->dims, &other.dims);
    if (!lie_alike(im, y, &other)) {
        const int channels = cheapest_channels(im, y, &other);
        TRY((equal ? view_settle : view_settle_axes)(im, y, channels));
        TRY(view_settle(im, &other, channels));
        y->dims = dims;
        view_reset(y, channels);
    }
    y->shared = false;
    y->unexpanded = NULL;
    const struct layer_type *type = multiplies ? &multiply_layer
                                    : equal    ? &add_layer
                                               : &broadcast_add_layer;
    TRY(draft_add(im, type, NULL, 2, (const rondo_value[]){y->layer, other.layer}, &y->layer));
    return multiplies && equal ? recognize_activation(im, y) : RONDO_OK;
}

/* ---- With a constant. */

/* The axes of y along which a constant varies. With none, `first` is 0. */
struct span {
    int first, last;
};

static rondo_status find_span(const struct value *y, const struct dims *dims, struct span *span)
{
    struct dims result;
    TRY(broadcast_dims(&y->dims, dims, &result));
    const int shift = y->dims.rank - dims->rank;
    if (!same_dims(&result, &y->dims) || (shift == 0 && dims->at[0] > 1))
        return REFUSE("a constant of %s has more than a sample of %s", format_dims(dims).text,
                      format_dims(&y->dims).text);
    *span = (struct span){0, 0};
    for (int axis = shift; axis < y->dims.rank; axis++) {
        if (dims->at[axis - shift] > 1)
            *span = (struct span){span->first ? span->first : axis, axis};
    }
    return RONDO_OK;
}

/* A constant that skips an axis within its span is repeated along that. */
static rondo_status fill_span(struct import *im, const struct value *y, struct span span,
                              struct value *constant)
{
    struct dims dims = constant->dims;
    for (int axis = span.first; span.first && axis <= span.last; axis++)
        dims.at[axis - (y->dims.rank - dims.rank)] = y->dims.at[axis];
    return constant_expand(im, constant, dims);
}

static bool is_norm(const struct layer_type *type)
{
    return type == &group_norm_layer || type == &instance_norm_layer || type == &layer_norm_layer;
}

/* Makes a shift the bias of the layer before it, if that can take one. Sets *taken if so. */
static rondo_status become_bias(struct import *im, struct value *y, const struct value *bias,
                                bool *taken)
{
    const struct node *node = draft_node(im, y->layer), *before = draft_node(im, node->inputs[0]);
    const struct value *weight = im->notes[y->layer].tensors[0];
    const struct layer_type *type = node->layer.type;
    if (y->shared || node->layer.parameter_count != 1)
        return RONDO_OK;
    if (type == &conv_layer || type == &linear_layer) {
        struct conv_config config = *(const struct conv_config *)node->layer.config;
        config.bias = true;
        TRY(draft_add(im, type, &config, 1, (const rondo_value[]){node->inputs[0]}, &y->layer));
    } else if (type == &scale_layer && !per_channel_of(&node->layer).shared &&
               is_norm(before->layer.type) && before->layer.parameter_count == 0) {
        struct group_norm_config config = *(const struct group_norm_config *)before->layer.config;
        config.affine = true;
        TRY(draft_add(im, before->layer.type, &config, 1, (const rondo_value[]){before->inputs[0]},
                      &y->layer));
    } else {
        return RONDO_OK;
    }
    *taken = true;
    TRY(draft_bind(im, y->layer, 0, weight));
    return draft_bind(im, y->layer, 1, bias);
}

static rondo_status per_channel(struct import *im, struct value *y, const struct layer_type *type,
                                struct value constant)
{
    struct span span;
    TRY(find_span(y, &constant.dims, &span));
    TRY(fill_span(im, y, span, &constant));
    const struct dims dims = y->dims;
    if (span.first < span.last) {
        regroup(y, span.first, span.last);
        span.first = 2;
    }
    if (span.first)
        TRY(view_settle(im, y, span.first));
    const bool shared = dims_count(&constant.dims) < graph_shape(im->draft, y->layer).c;
    bool taken = false;
    if (type == &shift_layer && !shared)
        TRY(become_bias(im, y, &constant, &taken));
    if (!taken) {
        TRY(draft_apply(im, type, &(struct per_channel_config){.shared = shared}, &y->layer));
        TRY(draft_bind(im, y->layer, 0, &constant));
    }
    y->shared = false;
    return reshape(im, y, dims);
}

static rondo_status with_constant(struct import *im, struct value *y, struct value constant,
                                  bool multiplies)
{
    double number = 0;
    struct span span;
    if (constant.learned || constant.computed_from || !constant_is_uniform(im, &constant, &number))
        return per_channel(im, y, multiplies ? &scale_layer : &shift_layer, constant);
    if (constant.dims.rank == y->dims.rank && constant.dims.at[0] == y->dims.at[0])
        constant.dims.at[0] = 1;
    TRY(find_span(y, &constant.dims, &span));
    return activate(im, y, &affine_layer, multiplies ? number : 1, multiplies ? 0 : number);
}

rondo_status add_to(struct import *im, struct value *y, struct value other)
{
    return other.kind == DATA ? combine(im, y, other, false) : with_constant(im, y, other, false);
}

rondo_status multiply_by(struct import *im, struct value *y, struct value other)
{
    return other.kind == DATA ? combine(im, y, other, true) : with_constant(im, y, other, true);
}

/* What is subtracted or divided by is taken for a buffer, unless the file knows better. */
static void take_for_buffer(const struct import *im, struct value *constant)
{
    if (constant->learned && name_is_generated(im, constant->name))
        constant->learned = false;
}

rondo_status subtract(struct import *im, struct value *y, struct value other)
{
    take_for_buffer(im, &other);
    if (other.learned && im->roles) { /* so that the parameter stays itself */
        TRY(activate(im, y, &affine_layer, -1, 0));
        TRY(add_to(im, y, other));
        return activate(im, y, &affine_layer, -1, 0);
    }
    TRY(activate(im, &other, &affine_layer, -1, 0));
    return add_to(im, y, other);
}

rondo_status divide_by(struct import *im, struct value *y, struct value other)
{
    take_for_buffer(im, &other);
    TRY(activate(im, &other, &reciprocal_layer, 0, 0));
    return multiply_by(im, y, other);
}

/* For operators whose inputs may be taken in any order. */
static rondo_status accumulate(struct import *im, struct value *y,
                               rondo_status (*with)(struct import *, struct value *, struct value))
{
    if (all_constant(im))
        return fold_elementwise(im, y);
    int first = 0;
    while (im->in[first].kind != DATA)
        first++;
    *y = im->in[first];
    for (int i = 0; i < im->in_count; i++) {
        if (i != first)
            TRY(with(im, y, im->in[i]));
    }
    return RONDO_OK;
}

rondo_status import_add(struct import *im, struct value *y)
{
    return accumulate(im, y, add_to);
}

rondo_status import_multiply(struct import *im, struct value *y)
{
    return accumulate(im, y, multiply_by);
}

rondo_status import_subtract(struct import *im, struct value *y)
{
    if (y->kind == DATA)
        return subtract(im, y, im->in[1]);
    if (im->in[1].kind != DATA)
        return fold_elementwise(im, y);
    *y = im->in[1];
    TRY(activate(im, y, &affine_layer, -1, 0));
    return add_to(im, y, im->in[0]);
}

rondo_status import_divide(struct import *im, struct value *y)
{
    if (y->kind == DATA) {
        bool found = false;
        TRY(recognize_layer_norm(im, y, &found));
        return found ? RONDO_OK : divide_by(im, y, im->in[1]);
    }
    if (im->in[1].kind != DATA)
        return fold_elementwise(im, y);
    *y = im->in[1];
    TRY(activate(im, y, &reciprocal_layer, 0, 0));
    return multiply_by(im, y, im->in[0]);
}

rondo_status import_prelu(struct import *im, struct value *y)
{
    return per_channel(im, y, &prelu_layer, as_weight(im, im->in[1]));
}

/* Of data, only as a constant mask that puts zeros in its place. */
rondo_status import_where(struct import *im, struct value *y)
{
    if (all_constant(im))
        return fold_elementwise(im, y);
    const bool keeps = im->in[1].kind == DATA;
    if (y->kind != CONSTANT || !constant_is(im, &im->in[keeps ? 2 : 1], 0))
        return REFUSE("rondo takes it only with a constant condition, between data and 0");
    struct value mask = *y;
    mask.element = ONNX__ELEMENT__FLOAT;
    TRY(activate(im, &mask, &affine_layer, keeps ? 1 : -1, !keeps));
    *y = im->in[keeps ? 1 : 2];
    return multiply_by(im, y, mask);
}
