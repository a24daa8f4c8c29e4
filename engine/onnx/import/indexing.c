/* Taking tensors apart and putting them together. */
#include "engine/onnx/import/import.h"
#include "layers/concatenate/concatenate.h"

#include <inttypes.h>

enum { MOST_PARTS = 1024 };

/* Settles data so that `axis` is one of its layer's, and gives its channels. A tensor of too many
 * axes becomes one of four. */
static rondo_status settle_for_axis(struct import *im, struct value *y, int *axis, int *channels)
{
    if (y->dims.rank > 5) {
        regroup(y, *axis, *axis);
        *axis = 2;
    }
    *channels = view_choose(im, y, 0);
    return view_settle(im, y, *channels);
}

rondo_status slice_along(struct import *im, struct value *y, int axis, struct range range)
{
    struct dims dims = y->dims;
    if (range.count == dims.at[axis] && range.step > 0)
        return RONDO_OK;
    dims.at[axis] = range.count;
    range.step = range.count > 1 ? range.step : 1;
    if (y->kind == CONSTANT) {
        int64_t strides[MAX_RANK] = {0};
        for (int i = 0; i < dims.rank; i++)
            strides[i] = dims_product(&y->dims, i + 1, dims.rank);
        const int64_t offset = range.begin * strides[axis];
        strides[axis] *= range.step;
        return constant_stride(im, y, dims, strides, offset);
    }
    if (axis == 0 || range.count == 0 || range.step < 0)
        return REFUSE("it takes a part of the batch, an empty part, or one in reverse");
    int channels = 0;
    TRY(settle_for_axis(im, y, &axis, &channels));
    const struct shape in = graph_shape(im->draft, y->layer);
    struct rearrange_config config = {.slice = {{0}, {1, 1, 1, 1}, {in.d, in.h, in.w, in.c}}};
    const int own = layer_axis(y->dims.rank, channels, axis);
    config.slice.begin[own] = range.begin;
    config.slice.step[own] = range.step;
    config.slice.count[own] = range.count;
    TRY(draft_apply(im, &slice_layer, &config, &y->layer));
    view_follow(im, y, channels);
    return reshape(im, y, dims);
}

static struct range clamped_range(int64_t begin, int64_t end, int64_t step, int64_t size)
{
    const int64_t back = step < 0;
    begin = min64(max64(begin < 0 ? begin + size : begin, 0), size - back);
    end = min64(max64(end < 0 ? end + size : end, -back), size - back);
    const int64_t count = back ? ceil_div(begin - end, -step) : ceil_div(end - begin, step);
    return (struct range){begin, step, max64(count, 0)};
}

rondo_status import_slice(struct import *im, struct value *y)
{
    struct list begins, ends, axes, steps;
    TRY(list_of(im, NULL, 1, &begins));
    TRY(list_of(im, NULL, 2, &ends));
    TRY(list_of(im, NULL, 3, &axes));
    TRY(list_of(im, NULL, 4, &steps));
    for (int i = 0, axis = 0; i < begins.count; i++) {
        TRY(axis_of(axes.count ? axes.at[i] : i, y->dims.rank, &axis));
        const int64_t step = steps.count ? steps.at[i] : 1;
        if (step == 0 || ends.count != begins.count)
            return REFUSE("its starts, ends and steps do not go together");
        TRY(slice_along(im, y, axis,
                        clamped_range(begins.at[i], ends.at[i], step, y->dims.at[axis])));
    }
    return RONDO_OK;
}

static rondo_status drop_axis(struct import *im, struct value *y, int axis)
{
    struct dims dims = y->dims;
    for (dims.rank--; axis < dims.rank; axis++)
        dims.at[axis] = dims.at[axis + 1];
    return reshape(im, y, dims);
}

/* Split and SplitToSequence. The first's sequence is dealt out to its outputs. */
rondo_status import_split(struct import *im, struct value *y)
{
    int axis = 0;
    TRY(axis_of(attribute_integer(im, "axis", 0), y->dims.rank, &axis));
    struct value *given = &im->in[1], *parts = NULL;
    const bool listed = given->kind == CONSTANT && given->dims.rank > 0;
    const int64_t size = y->dims.at[axis];
    double each =
        node_is(im->node, "Split") ? (double)ceil_div(size, (int64_t)im->node->n_outputs) : 1;
    if (given->kind == CONSTANT)
        TRY(listed ? constant_load(im, given) : constant_scalar(im, given, &each));
    const int64_t count = listed                       ? dims_count(&given->dims)
                          : node_is(im->node, "Split") ? (int64_t)im->node->n_outputs
                                                       : ceil_div(size, max64(whole(each), 1));
    if (count > MOST_PARTS || attribute_of(im->node, "split"))
        return REFUSE("it makes more than %d parts, or is from before opset 13", MOST_PARTS);
    TRY(IMPORT_ALLOCATE(im, &parts, count));
    int64_t begin = 0;
    for (int64_t i = 0; i < count; i++) {
        const int64_t length = listed ? whole(given->numbers[i]) : min64(whole(each), size - begin);
        if (length < 0 || length > size - begin)
            return REFUSE("its parts do not add up to %" PRId64, size);
        parts[i] = *y;
        TRY(slice_along(im, &parts[i], axis, (struct range){begin, 1, length}));
        if (given->kind == ABSENT && !attribute_integer(im, "keepdims", 1))
            TRY(drop_axis(im, &parts[i], axis));
        parts[i].shared = true;
        begin += length;
    }
    *y = (struct value){SEQUENCE, {1, {count}}, .items = parts};
    return RONDO_OK;
}

rondo_status import_sequence_at(struct import *im, struct value *y)
{
    double position = 0;
    int index = 0;
    TRY(constant_scalar(im, &im->in[1], &position));
    if (y->kind != SEQUENCE)
        return REFUSE("it reads no sequence");
    TRY(axis_of(whole(position), (int)y->dims.at[0], &index));
    *y = y->items[index];
    return RONDO_OK;
}

/* How many of the parts an earlier concatenation has already put behind `front`; or 0. */
static int already_joined(const struct import *im, rondo_value front, const struct value *parts,
                          int count)
{
    const struct node *earlier = draft_node(im, im->notes[front].extended);
    const int behind = earlier->layer.input_count - 1;
    for (int i = 0; i < behind; i++) {
        if (i >= count || earlier->inputs[1 + i] != parts[i].layer)
            return 0;
    }
    return (int)max64(behind, 0);
}

/* Each of DenseNet's concatenations repeats the last one, and so becomes that and one more. */
static rondo_status join(struct import *im, struct value *y, struct value *parts, int count,
                         int axis)
{
    if (axis == 0)
        return REFUSE("it joins along the batch's axis");
    struct dims dims = parts[0].dims;
    dims.at[axis] = 0;
    for (int i = 0; i < count; i++) {
        if (parts[i].kind != DATA)
            return REFUSE("it joins a constant to data");
        dims.at[axis] += parts[i].dims.at[axis];
        TRY(view_settle(im, &parts[i], axis));
    }
    *y = parts[0];
    for (int done = 1, more = 0; done < count; done += more) {
        const rondo_value front = y->layer;
        more = already_joined(im, front, parts + done, count - done);
        if (more == 0) {
            rondo_value inputs[LAYER_MAX_INPUTS] = {front};
            for (; more + 1 < LAYER_MAX_INPUTS && done + more < count; more++)
                inputs[1 + more] = parts[done + more].layer;
            TRY(draft_add(im, &concatenate_layer, NULL, 1 + more, inputs, &y->layer));
            im->notes[front].extended = y->layer;
        }
        y->layer = im->notes[front].extended;
    }
    y->dims = dims;
    view_reset(y, axis);
    y->shared = true;
    return dims_check(&dims);
}

rondo_status import_concat(struct import *im, struct value *y)
{
    int axis = 0;
    TRY(axis_of(attribute_integer(im, "axis", 0), y->dims.rank, &axis));
    bool constant = y->kind == CONSTANT;
    for (int i = 1; i < im->in_count; i++) {
        const struct dims *other = &im->in[i].dims;
        bool alike = other->rank == y->dims.rank;
        for (int j = 0; alike && j < other->rank; j++)
            alike = j == axis || other->at[j] == y->dims.at[j];
        if (!alike)
            return REFUSE("it cannot join %s and %s", format_dims(&im->in[0].dims).text,
                          format_dims(other).text);
        y->dims.at[axis] += other->at[axis];
        TRY(dims_check(&y->dims));
        constant &= im->in[i].kind == CONSTANT;
    }
    return constant ? fold_concat(im, y) : join(im, y, im->in, im->in_count, axis);
}

/* Data is gathered as a concatenation of evenly spaced runs. */
rondo_status gather_along(struct import *im, struct value *y, int axis, const double *indices,
                          int64_t count)
{
    const int64_t size = y->dims.at[axis];
    TRY(import_spend(im, count));
    for (int64_t i = 0; i < count; i++) {
        if (!(indices[i] >= (double)-size && indices[i] < (double)size))
            return REFUSE("the index %g is outside an axis of %" PRId64, indices[i], size);
    }
    if (y->kind == CONSTANT)
        return fold_gather(im, y, axis, indices, count);
    struct value *runs = NULL;
    TRY(IMPORT_ALLOCATE(im, &runs, min64(count, MOST_PARTS)));
    int run_count = 0;
    for (int64_t i = 0; i < count;) {
        struct range run = {(whole(indices[i]) + size) % size, 1, 1};
        for (i++; i < count; i++, run.count++) {
            const int64_t index = (whole(indices[i]) + size) % size;
            run.step = run.count == 1 ? max64(index - run.begin, 1) : run.step;
            if (index != run.begin + run.count * run.step)
                break;
        }
        if (run_count == MOST_PARTS)
            return REFUSE("it gathers more than %d separate parts", MOST_PARTS);
        runs[run_count] = *y;
        TRY(slice_along(im, &runs[run_count++], axis, run));
    }
    if (run_count == 1)
        *y = runs[0];
    return run_count == 1 ? RONDO_OK
           : run_count    ? join(im, y, runs, run_count, axis)
                          : REFUSE("it gathers nothing");
}

rondo_status import_gather(struct import *im, struct value *y)
{
    int axis = 0;
    TRY(axis_of(attribute_integer(im, "axis", 0), y->dims.rank, &axis));
    struct value *indices = &im->in[1];
    struct dims dims = {.rank = y->dims.rank - 1 + indices->dims.rank};
    if (dims.rank > MAX_RANK)
        return REFUSE("a tensor has at most %d axes", MAX_RANK);
    for (int i = 0; i < dims.rank; i++) {
        const int within = i - axis, rank = indices->dims.rank;
        dims.at[i] = within < 0      ? y->dims.at[i]
                     : within < rank ? indices->dims.at[within]
                                     : y->dims.at[i - rank + 1];
    }
    TRY(constant_load(im, indices));
    TRY(gather_along(im, y, axis, indices->numbers, dims_count(&indices->dims)));
    return reshape(im, y, dims);
}

/* ---- Where its windows are uneven, PyTorch's newer exporter writes an adaptive pool with
 * x[:, :, rows, columns]: it moves the pixels' axes to the front, gathers, and moves them back. In
 * between, the value keeps the dims that it will have at the end. */

rondo_status transpose_pixels(struct value *y, const int *order)
{
    const int rank = y->dims.rank, shift = y->kind == DATA ? 2 : rank - 2;
    bool rotates = rank == 4 || y->kind == PIXELS_FIRST;
    for (int i = 0; i < rank; i++)
        rotates &= order[i] == (i + shift) % rank;
    if (!rotates)
        return REFUSE("it moves the batch's axis, which must stay first");
    y->kind = y->kind == DATA ? PIXELS_FIRST : DATA;
    return RONDO_OK;
}

rondo_status import_gather_nd(struct import *im, struct value *y)
{
    struct value *pairs = &im->in[1];
    TRY(constant_load(im, pairs));
    const int64_t *size = pairs->dims.at;
    bool grid = y->kind == PIXELS_FIRST && y->dims.rank == 4 && pairs->dims.rank == 5 &&
                size[4] == 2 && dims_count(&pairs->dims) > 0 &&
                attribute_integer(im, "batch_dims", 0) == 0;
    const int64_t height = grid ? size[0] * size[1] : 0, width = grid ? size[2] * size[3] : 0;
    double *rows = NULL, *columns = NULL;
    TRY(IMPORT_ALLOCATE(im, &rows, height));
    TRY(IMPORT_ALLOCATE(im, &columns, width));
    TRY(import_spend(im, height * width));
    for (int64_t i = 0; i < height * width; i++) {
        rows[i / width] = pairs->numbers[i / width * width * 2];
        columns[i % width] = pairs->numbers[i % width * 2 + 1];
        grid &= pairs->numbers[2 * i] == rows[i / width] &&
                pairs->numbers[2 * i + 1] == columns[i % width];
    }
    if (!grid)
        return REFUSE("rondo takes it only as part of an adaptive pool");
    y->kind = DATA;
    TRY(gather_along(im, y, 2, rows, height));
    TRY(gather_along(im, y, 3, columns, width));
    TRY(reshape(
        im, y,
        (struct dims){6, {y->dims.at[0], y->dims.at[1], size[0], size[1], size[2], size[3]}}));
    y->kind = PIXELS_FIRST;
    return RONDO_OK;
}
