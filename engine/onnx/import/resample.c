/* Padding, resizing and expanding. */
#include "engine/onnx/import/import.h"
#include "layers/pad/pad.h"
#include "layers/resize/resize.h"

#include <inttypes.h>
#include <math.h>

enum { MOST_SIZE = 1 << 24, MOST_REPLICATED = 64 };

/* Settles y so that all of the set `axes` are spatial, which may take one more axis of size 1. */
static rondo_status settle_spatial(struct import *im, struct value *y, unsigned axes, int *channels)
{
    if (axes & 1)
        return REFUSE("it changes the batch's axis");
    *channels = view_choose(im, y, axes);
    if (*channels == 0 && y->dims.rank < MAX_RANK)
        y->dims.at[ *channels = y->dims.rank++] = 1;
    return view_settle_axes(im, y, *channels);
}

/* Of the axes that the operator lists in an attribute or input, or else of all. */
static rondo_status listed_axes(struct import *im, int input, int rank, int axes[MAX_RANK],
                                int *count)
{
    struct list list;
    TRY(list_of(im, "axes", input, &list));
    *count = list.count ? list.count : rank;
    if (*count > rank)
        return REFUSE("it lists %d axes of %d", *count, rank);
    for (int i = 0; i < *count; i++)
        TRY(axis_of(list.count ? list.at[i] : i, rank, &axes[i]));
    return RONDO_OK;
}

/* ---- Pad. */

struct borders {
    int64_t before[MAX_RANK], after[MAX_RANK];
};

static rondo_status read_borders(struct import *im, int rank, struct borders *borders)
{
    struct list pads;
    int axes[MAX_RANK], count = 0;
    TRY(list_of(im, NULL, 1, &pads));
    TRY(listed_axes(im, 3, rank, axes, &count));
    for (int i = 0; i < 2 * count; i++) {
        if (pads.count != 2 * count || pads.at[i] > MOST_SIZE || pads.at[i] < -MOST_SIZE)
            return REFUSE("its pads do not suit %d axes", count);
        (i < count ? borders->before : borders->after)[axes[i % count]] = pads.at[i];
    }
    return RONDO_OK;
}

static rondo_status read_pad_mode(const struct import *im, rondo_pad_mode *mode)
{
    static const char *const names[] = {[RONDO_PAD_ZEROS] = "constant",
                                        [RONDO_PAD_REFLECT] = "reflect",
                                        [RONDO_PAD_CIRCULAR] = "wrap",
                                        [RONDO_PAD_REPLICATE] = "edge"};
    const char *name = attribute_text(im, "mode", "constant");
    for (int i = 0; i < COUNT_OF(names); i++) {
        *mode = (rondo_pad_mode)i;
        if (strcmp(name, names[i]) == 0)
            return RONDO_OK;
    }
    return REFUSE("it has no mode %.64s", name);
}

/* The layer replicates by one pixel at a time. */
static rondo_status apply_pad(struct import *im, struct pad_config left, rondo_value *layer)
{
    if (left.mode != RONDO_PAD_REPLICATE)
        return draft_apply(im, &pad_layer, &left, layer);
    for (int round = 0; round <= MOST_REPLICATED; round++) {
        struct pad_config pad = {.mode = left.mode};
        bool any = false;
        for (int axis = 0; axis < 3; axis++) {
            any |= pad.before[axis] = left.before[axis] > round;
            any |= pad.after[axis] = left.after[axis] > round;
        }
        if (!any)
            return RONDO_OK;
        TRY(draft_apply(im, &pad_layer, &pad, layer));
    }
    return REFUSE("it replicates an edge by more than %d", MOST_REPLICATED);
}

static rondo_status pad_axes(struct import *im, struct value *y, const struct borders *borders,
                             unsigned axes, struct pad_config pad)
{
    const int rank = y->dims.rank;
    int channels = 0;
    TRY(settle_spatial(im, y, axes, &channels));
    for (int axis = 1; axis < rank; axis++) {
        if (axis == channels)
            continue;
        const int own = layer_axis(y->dims.rank, channels, axis);
        pad.before[own] = (int)max64(borders->before[axis], 0);
        pad.after[own] = (int)max64(borders->after[axis], 0);
    }
    TRY(apply_pad(im, pad, &y->layer));
    view_follow(im, y, channels);
    y->dims.rank = rank;
    return RONDO_OK;
}

/* A negative border crops. A filling other than 0 is taken off before, and added after. */
rondo_status import_pad(struct import *im, struct value *y)
{
    struct borders borders = {{0}, {0}};
    struct pad_config pad = {0};
    double filling = 0;
    TRY(read_borders(im, y->dims.rank, &borders));
    TRY(read_pad_mode(im, &pad.mode));
    if (im->in[2].kind != ABSENT && pad.mode == RONDO_PAD_ZEROS)
        TRY(constant_scalar(im, &im->in[2], &filling));
    unsigned axes = 0;
    for (int axis = 0; axis < y->dims.rank; axis++) {
        const int64_t begin = max64(-borders.before[axis], 0);
        const int64_t count = y->dims.at[axis] - begin + min64(borders.after[axis], 0);
        TRY(slice_along(im, y, axis, (struct range){begin, 1, max64(count, 0)}));
        axes |= (unsigned)(borders.before[axis] > 0 || borders.after[axis] > 0) << axis;
    }
    if (!axes)
        return RONDO_OK;
    const bool below_all = filling < -1e30;
    TRY(activate(im, y, &affine_layer, 1, below_all ? 0 : -filling));
    TRY(pad_axes(im, y, &borders, axes, pad));
    im->notes[y->layer].pads_below_all = below_all;
    return activate(im, y, &affine_layer, 1, below_all ? 0 : filling);
}

/* ---- Resize. ONNX has many ways to place an output among the inputs. Each is computed as the
 * standard defines it, and compared with what the layer would do. */

struct scaling {
    int64_t in, out;
    double scale;
};

static double source_of(const struct import *im, struct scaling axis, int64_t output)
{
    const char *mode = attribute_text(im, "coordinate_transformation_mode", "half_pixel");
    const double at = (double)output, in = (double)axis.in, length = axis.scale * in;
    const double centred = (at + 0.5) / axis.scale - 0.5;
    if (strcmp(mode, "asymmetric") == 0)
        return at / axis.scale;
    if (strcmp(mode, "align_corners") == 0)
        return length == 1 ? 0 : at * (in - 1) / (length - 1);
    if (strcmp(mode, "pytorch_half_pixel") == 0)
        return axis.out > 1 ? centred : 0;
    if (strcmp(mode, "half_pixel_symmetric") == 0)
        return centred + in / 2 * (1 - (double)axis.out / length);
    return strcmp(mode, "half_pixel") == 0 ? centred : NAN;
}

/* Within the input, and for "nearest" a whole number. */
static double place_of(const struct import *im, struct scaling axis, bool linear, int64_t output)
{
    const char *mode = attribute_text(im, "nearest_mode", "round_prefer_floor");
    double at = source_of(im, axis, output);
    if (isnan(at))
        return at;
    at = round(at * 0x1p30) / 0x1p30; /* so that an exact tie stays one */
    if (!linear)
        at = strcmp(mode, "floor") == 0               ? floor(at)
             : strcmp(mode, "ceil") == 0              ? ceil(at)
             : strcmp(mode, "round_prefer_ceil") == 0 ? floor(at + 0.5)
                                                      : ceil(at - 0.5);
    return fmin(fmax(at, 0), (double)axis.in - 1);
}

/* The layer's nearest pixel is PyTorch's, which is this in fp32. */
static bool layer_agrees(struct resize_rule rule, struct scaling axis, const double *places)
{
    for (int64_t i = 0; i < axis.out; i++) {
        const struct span span = resize_inputs_of(rule, axis.in, axis.out, i);
        const int64_t nearest = i * axis.in / axis.out;
        const double place = rule.linear ? span.begin + 1.0 - span.weight : (double)nearest;
        if (!(fabs(place - places[i]) < 1e-4))
            return false;
    }
    return true;
}

static rondo_status resize_to(struct import *im, struct value *y, struct resize_rule rule,
                              struct dims dims)
{
    unsigned axes = 0;
    for (int axis = 0; axis < dims.rank; axis++)
        axes |= (unsigned)(dims.at[axis] != y->dims.at[axis]) << axis;
    if (!axes)
        return RONDO_OK;
    int channels = 0;
    TRY(settle_spatial(im, y, axes, &channels));
    int64_t sizes[SLICE_AXES] = {1, 1, 1, 1};
    for (int axis = 1; axis < dims.rank; axis++)
        sizes[layer_axis(y->dims.rank, channels, axis)] = dims.at[axis];
    const struct resize_config config = {rule.linear, sizes[0], sizes[1], sizes[2],
                                         rule.align_corners};
    TRY(draft_apply(im, &resize_layer, &config, &y->layer));
    view_follow(im, y, channels);
    return reshape(im, y, dims);
}

static rondo_status read_scalings(struct import *im, const struct dims *in, struct scaling *all)
{
    const bool sized = im->in[3].kind == CONSTANT && dims_count(&im->in[3].dims) > 0;
    struct value *given = &im->in[sized ? 3 : 2];
    int axes[MAX_RANK], count = 0;
    TRY(listed_axes(im, 0, in->rank, axes, &count));
    TRY(constant_load(im, given));
    if (dims_count(&given->dims) != count)
        return REFUSE("it has no scale or size for each of %d axes", count);
    for (int axis = 0; axis < in->rank; axis++)
        all[axis] = (struct scaling){in->at[axis], in->at[axis], 1};
    for (int i = 0; i < count; i++) {
        struct scaling *axis = &all[axes[i]];
        const double number = given->numbers[i];
        axis->scale = sized ? number / (double)axis->in : as_typed((float)number);
        axis->out = whole(sized ? number : (float)(number * (double)axis->in));
        if (axis->out < 1 || axis->out > MOST_SIZE)
            return REFUSE("it resizes an axis to %" PRId64, axis->out);
    }
    return RONDO_OK;
}

static rondo_status read_rule(const struct import *im, struct resize_rule *rule)
{
    const char *mode = attribute_text(im, "mode", "nearest"),
               *placing = attribute_text(im, "coordinate_transformation_mode", "");
    rule->linear = strcmp(mode, "linear") == 0;
    rule->align_corners = rule->linear && strcmp(placing, "align_corners") == 0;
    if ((!rule->linear && strcmp(mode, "nearest") != 0) || attribute_integer(im, "antialias", 0) ||
        strcmp(placing, "tf_crop_and_resize") == 0 ||
        strcmp(attribute_text(im, "keep_aspect_ratio_policy", "stretch"), "stretch") != 0)
        return REFUSE("rondo resizes only by the nearest pixel or linearly, and without "
                      "antialiasing, cropping or a kept aspect ratio");
    return RONDO_OK;
}

rondo_status import_resize(struct import *im, struct value *y)
{
    struct resize_rule rule;
    struct scaling all[MAX_RANK];
    TRY(read_rule(im, &rule));
    TRY(read_scalings(im, &y->dims, all));
    struct dims dims = y->dims;
    for (int axis = 0; axis < dims.rank; axis++) {
        if (all[axis].scale == 1)
            continue;
        double *places = NULL;
        TRY(import_spend(im, all[axis].out * 64)); /* for the time that it takes */
        TRY(IMPORT_ALLOCATE(im, &places, all[axis].out));
        for (int64_t i = 0; i < all[axis].out; i++)
            places[i] = place_of(im, all[axis], rule.linear, i);
        dims.at[axis] = all[axis].out;
        if (layer_agrees(rule, all[axis], places))
            continue;
        if (rule.linear)
            return REFUSE("rondo interpolates as PyTorch does when it is given a size; pass that, "
                          "or a scale_factor that gives a whole size");
        TRY(gather_along(im, y, axis, places, all[axis].out));
    }
    return resize_to(im, y, rule, dims);
}

/* Most are read only by a sum or product, which broadcasts the unexpanded value by itself. */
rondo_status import_expand(struct import *im, struct value *y)
{
    struct dims dims;
    TRY(constant_as_dims(im, &im->in[1], &dims));
    TRY(dims_check(&dims));
    TRY(broadcast_dims(&y->dims, &dims, &dims));
    if (y->kind == CONSTANT)
        return constant_expand(im, y, dims);
    if (dims.rank != y->dims.rank)
        return REFUSE("it puts axes before the batch's");
    const struct value *unexpanded = NULL;
    TRY(import_keep(im, y, &unexpanded));
    TRY(resize_to(im, y, (struct resize_rule){0}, dims));
    y->unexpanded = unexpanded;
    return RONDO_OK;
}
