/* ONNX's tensors as views of channels-last layers, and the operators that only change the view. */
#include "engine/onnx/import/import.h"

#include <inttypes.h>

/* Appends an inner loop. False if there is no room for it. */
static bool append(struct view *view, int64_t size, int64_t stride)
{
    if (size == 1)
        return true;
    if (view->count > 0 && view->factors[view->count - 1].stride == size * stride)
        size *= view->factors[--view->count].size;
    if (view->count == PERMUTE_AXES)
        return false;
    view->factors[view->count++] = (struct factor){size, stride};
    return true;
}

bool same_view(const struct view *a, const struct view *b)
{
    return a->count == b->count &&
           memcmp(a->factors, b->factors, (size_t)a->count * sizeof *a->factors) == 0;
}

int layer_axis(int rank, int channels, int axis)
{
    return axis == channels ? 3 : 4 - rank + axis - (axis > channels);
}

/* The sizes of the layer that a tensor fits. Axes before the last three spatial ones join them. */
static void layer_sizes(const struct dims *dims, int channels, int64_t sizes[SLICE_AXES])
{
    sizes[0] = sizes[1] = sizes[2] = sizes[3] = 1;
    for (int axis = 1; axis < dims->rank; axis++)
        sizes[max64(layer_axis(dims->rank, channels, axis), 0)] *= dims->at[axis];
}

static struct view plain_view(const struct dims *dims, int channels)
{
    struct view view = {0};
    const int64_t width = channels < dims->rank ? dims->at[channels] : 1;
    for (int axis = 1; axis < dims->rank; axis++) {
        const int64_t inner = dims_product(dims, axis + 1, dims->rank);
        append(&view, dims->at[axis], axis == channels ? 1 : inner * (axis > channels ? width : 1));
    }
    return view;
}

void view_reset(struct value *y, int channels)
{
    y->view = plain_view(&y->dims, channels);
    y->shared = false;
    y->unexpanded = NULL;
}

bool view_fits(const struct import *im, const struct value *y, int channels)
{
    int64_t sizes[SLICE_AXES];
    layer_sizes(&y->dims, channels, sizes);
    const struct shape shape = graph_shape(im->draft, y->layer);
    const struct view plain = plain_view(&y->dims, channels);
    return shape.d == sizes[0] && shape.h == sizes[1] && shape.w == sizes[2] &&
           shape.c == sizes[3] && same_view(&y->view, &plain);
}

struct view view_channels_first(struct shape shape)
{
    return plain_view(&(struct dims){3, {1, shape.c, shape_pixels(shape, 1)}}, 1);
}

bool view_is_channels_first(const struct import *im, const struct value *y)
{
    const struct view plain = view_channels_first(graph_shape(im->draft, y->layer));
    return same_view(&y->view, &plain);
}

int view_choose(const struct import *im, const struct value *y, unsigned taken)
{
    int chosen = 0;
    for (int axis = 1; axis < max64(y->dims.rank, 2); axis++) {
        if (taken >> axis & 1)
            continue;
        if (view_fits(im, y, axis))
            return axis;
        chosen = chosen ? chosen : axis;
    }
    return chosen;
}

/* Copies y's elements, in y's order, into a layer of these sizes. */
static rondo_status permute_into(struct import *im, struct value *y, const int64_t *sizes)
{
    struct rearrange_config config = {.permute.axes = y->view.count};
    struct permute_config *permute = &config.permute;
    memcpy(permute->output, sizes, sizeof permute->output);
    for (int i = 0; i < y->view.count; i++) {
        for (int j = 0; j < y->view.count; j++)
            permute->order[i] += y->view.factors[j].stride > y->view.factors[i].stride;
        permute->sizes[permute->order[i]] = y->view.factors[i].size;
    }
    const rondo_value source = y->layer, earlier = im->notes[source].permuted;
    const struct rearrange_config *known = draft_node(im, earlier)->layer.config;
    if (earlier && memcmp(&known->permute, permute, sizeof *permute) == 0)
        y->layer = earlier;
    else
        TRY(draft_apply(im, &permute_layer, &config, &y->layer));
    im->notes[source].permuted = y->layer;
    return RONDO_OK;
}

/* Cuts the factors at the borders between axes. False if a border falls unevenly in one. */
static bool split_by_axis(const struct value *y, struct view parts[MAX_RANK])
{
    struct view rest = y->view;
    struct factor *next = rest.factors;
    for (int axis = 1; axis < y->dims.rank; axis++) {
        parts[axis] = (struct view){0};
        for (int64_t wanted = y->dims.at[axis]; wanted > 1;) {
            const int64_t size = min64(wanted, next->size);
            if (wanted % size != 0 || next->size % size != 0)
                return false;
            next->size /= size;
            append(&parts[axis], size, next->stride * next->size);
            wanted /= size;
            next += next->size == 1;
        }
    }
    return true;
}

static bool reorder_view(const struct value *y, const int *order, struct view *view)
{
    struct view parts[MAX_RANK];
    bool fits = split_by_axis(y, parts);
    *view = (struct view){0};
    for (int axis = 1; fits && axis < y->dims.rank; axis++) {
        const struct view *part = &parts[order[axis]];
        for (int i = 0; fits && i < part->count; i++)
            fits = append(view, part->factors[i].size, part->factors[i].stride);
    }
    return fits;
}

static rondo_status transpose_data(struct import *im, struct value *y, const int *order)
{
    if (order[0] != 0)
        return REFUSE("it moves the batch's axis, which must stay first");
    struct view view;
    if (!reorder_view(y, order, &view)) { /* after a plain copy, any order can be taken */
        const int64_t count = dims_product(&y->dims, 1, y->dims.rank);
        TRY(permute_into(im, y, (const int64_t[]){1, 1, 1, count}));
        view_reset(y, y->dims.rank - 1);
        reorder_view(y, order, &view);
    }
    y->view = view;
    y->unexpanded = NULL;
    return RONDO_OK;
}

rondo_status transpose(struct import *im, struct value *y, const int *order)
{
    struct dims dims = y->dims;
    int64_t strides[MAX_RANK] = {0};
    for (int i = 0; i < dims.rank; i++) {
        dims.at[i] = y->dims.at[order[i]];
        strides[i] = dims_product(&y->dims, order[i] + 1, dims.rank);
    }
    if (y->kind == DATA) {
        TRY(transpose_data(im, y, order));
    } else if (y->stored && y->stored->n_dims == 2 && dims.rank == 2 && order[0] == 1 &&
               y->stored->dims[y->transposed] == y->dims.at[0]) {
        y->transposed = !y->transposed;
        y->numbers = NULL;
    } else {
        return constant_stride(im, y, dims, strides, 0);
    }
    y->dims = dims;
    return RONDO_OK;
}

rondo_status view_settle(struct import *im, struct value *y, int channels)
{
    if (view_fits(im, y, channels))
        return RONDO_OK;
    const struct dims dims = y->dims;
    int order[MAX_RANK] = {0};
    for (int axis = 1; axis < dims.rank; axis++)
        order[axis] = axis < channels ? axis : axis + 1 < dims.rank ? axis + 1 : channels;
    TRY(transpose_data(im, y, order));
    int64_t sizes[SLICE_AXES];
    layer_sizes(&dims, channels, sizes);
    TRY(permute_into(im, y, sizes));
    view_reset(y, channels);
    return RONDO_OK;
}

rondo_status view_settle_axes(struct import *im, struct value *y, int channels)
{
    if (y->dims.rank > 5 || y->dims.rank < 2)
        return REFUSE("it takes a batch of tensors with 1 to 4 axes, not %s",
                      format_dims(&y->dims).text);
    return view_settle(im, y, channels);
}

void view_follow(const struct import *im, struct value *y, int channels)
{
    const struct shape shape = graph_shape(im->draft, y->layer);
    const int64_t sizes[] = {shape.d, shape.h, shape.w, shape.c};
    for (int axis = 1; axis < y->dims.rank; axis++)
        y->dims.at[axis] = sizes[layer_axis(y->dims.rank, channels, axis)];
    view_reset(y, channels);
}

rondo_status reshape(struct import *im, struct value *y, struct dims dims)
{
    TRY(dims_check(&dims));
    if (dims_count(&dims) != dims_count(&y->dims))
        return REFUSE("%s cannot become %s", format_dims(&y->dims).text, format_dims(&dims).text);
    if (y->kind == DATA && (dims.rank == 0 || dims.at[0] != y->dims.at[0]))
        return REFUSE("%s becomes %s, but the first axis must stay the batch",
                      format_dims(&y->dims).text, format_dims(&dims).text);
    if (y->transposed && !(dims.rank == 2 && dims.at[0] == y->dims.at[0])) {
        TRY(constant_load(im, y));
        *y = (struct value){CONSTANT, .element = y->element, .numbers = y->numbers,
                            .computed_from = y->learned ? y->name : NULL};
    }
    y->dims = dims;
    y->unexpanded = NULL;
    return RONDO_OK;
}

void regroup(struct value *y, int first, int last)
{
    const struct dims *dims = &y->dims;
    y->dims = (struct dims){4,
                            {dims->at[0], dims_product(dims, 1, first),
                             dims_product(dims, first, last + 1),
                             dims_product(dims, last + 1, dims->rank)}};
    y->unexpanded = NULL;
}

rondo_status import_reshape(struct import *im, struct value *y)
{
    struct dims dims;
    TRY(constant_as_dims(im, &im->in[1], &dims));
    int open = -1;
    for (int i = 0; i < dims.rank; i++) {
        if (dims.at[i] == 0 && i < y->dims.rank && !attribute_integer(im, "allowzero", 0))
            dims.at[i] = y->dims.at[i];
        if (dims.at[i] == -1 && open < 0)
            dims.at[open = i] = 1;
    }
    TRY(dims_check(&dims));
    if (open >= 0 && dims_count(&dims) > 0)
        dims.at[open] = dims_count(&y->dims) / dims_count(&dims);
    return reshape(im, y, dims);
}

rondo_status import_flatten(struct import *im, struct value *y)
{
    const int64_t given = attribute_integer(im, "axis", 1);
    int axis = y->dims.rank;
    if (given != axis)
        TRY(axis_of(given, y->dims.rank, &axis));
    const int64_t rows = dims_product(&y->dims, 0, axis);
    return reshape(im, y, (struct dims){2, {rows, dims_product(&y->dims, axis, y->dims.rank)}});
}

/* Without axes it spares a batch of 1, as the network would at any other batch size. */
rondo_status import_squeeze(struct import *im, struct value *y)
{
    unsigned axes = 0;
    TRY(axes_of(im, 1, y->dims.rank, &axes));
    struct dims dims = {0};
    for (int i = 0; i < y->dims.rank; i++) {
        if (!(axes ? axes >> i & 1 : y->dims.at[i] == 1 && (i > 0 || y->kind == CONSTANT)))
            dims.at[dims.rank++] = y->dims.at[i];
    }
    return reshape(im, y, dims);
}

rondo_status import_unsqueeze(struct import *im, struct value *y)
{
    struct list list;
    TRY(list_of(im, "axes", 1, &list));
    struct dims dims = {.rank = y->dims.rank + list.count};
    if (dims.rank > MAX_RANK)
        return REFUSE("a tensor has at most %d axes", MAX_RANK);
    unsigned axes = 0;
    TRY(axes_of(im, 1, dims.rank, &axes));
    if (__builtin_popcount(axes) != list.count)
        return REFUSE("it names an axis twice");
    for (int i = 0, from = 0; i < dims.rank; i++)
        dims.at[i] = axes >> i & 1 ? 1 : y->dims.at[from++];
    return reshape(im, y, dims);
}

rondo_status import_transpose(struct import *im, struct value *y)
{
    struct list list;
    TRY(list_of(im, "perm", 0, &list));
    const int rank = y->dims.rank;
    int order[MAX_RANK] = {0};
    unsigned taken = 0;
    for (int i = 0; i < rank; i++) {
        TRY(axis_of(list.count ? list.at[i] : rank - 1 - i, rank, &order[i]));
        taken |= 1U << order[i];
    }
    if (taken + 1 != 1U << rank || (list.count && list.count != rank))
        return REFUSE("its order does not name each of %d axes once", rank);
    if (y->kind == PIXELS_FIRST || (y->kind == DATA && order[0] != 0))
        return transpose_pixels(y, order);
    return transpose(im, y, order);
}

static rondo_status block_size(const struct import *im, const struct value *y, int64_t *block)
{
    *block = attribute_integer(im, "blocksize", 0);
    if (y->dims.rank != 4 || *block < 1 || *block > INT16_MAX)
        return REFUSE("it cannot make blocks of %" PRId64 " from %s", *block,
                      format_dims(&y->dims).text);
    return RONDO_OK;
}

rondo_status import_depth_to_space(struct import *im, struct value *y)
{
    int64_t b = 0;
    TRY(block_size(im, y, &b));
    const int64_t n = y->dims.at[0], c = y->dims.at[1] / b / b, h = y->dims.at[2],
                  w = y->dims.at[3];
    const bool blocks_first = strcmp(attribute_text(im, "mode", "DCR"), "DCR") == 0;
    TRY(reshape(im, y, (struct dims){6, {n, blocks_first ? b : c, b, blocks_first ? c : b, h, w}}));
    TRY(transpose(im, y, blocks_first ? (int[]){0, 3, 4, 1, 5, 2} : (int[]){0, 1, 4, 2, 5, 3}));
    return reshape(im, y, (struct dims){4, {n, c, h * b, w * b}});
}

rondo_status import_space_to_depth(struct import *im, struct value *y)
{
    int64_t b = 0;
    TRY(block_size(im, y, &b));
    const int64_t n = y->dims.at[0], c = y->dims.at[1], h = y->dims.at[2] / b,
                  w = y->dims.at[3] / b;
    TRY(reshape(im, y, (struct dims){6, {n, c, h, b, w, b}}));
    TRY(transpose(im, y, (int[]){0, 3, 5, 1, 2, 4}));
    return reshape(im, y, (struct dims){4, {n, c * b * b, h, w}});
}
