/* Means, sums, maxima and norms over axes, all as pools; and softmax, which is made of them. */
#include "engine/onnx/import/import.h"
#include "layers/pool/pool.h"

/* Makes the set `axes` spatial. If no layout at hand does, y becomes [N, kept, reduced]. */
static rondo_status settle_for_pool(struct import *im, struct value *y, unsigned *axes,
                                    int *channels)
{
    *channels = view_choose(im, y, *axes);
    if (*channels && y->dims.rank <= 5)
        return view_settle(im, y, *channels);
    int order[MAX_RANK] = {0}, kept = 0, placed = 0;
    for (unsigned reduced = 0; reduced <= 1; reduced++) {
        kept = placed;
        for (int axis = 0; axis < y->dims.rank; axis++) {
            if ((*axes >> axis & 1) == reduced)
                order[placed++] = axis;
        }
    }
    TRY(transpose(im, y, order));
    regroup(y, kept, y->dims.rank - 1);
    *axes = 1U << 2;
    *channels = 1;
    return view_settle(im, y, *channels);
}

/* A max pool's window is limited, so a large maximum takes several. */
static rondo_status pool_axes(struct import *im, rondo_value *layer, const bool reduced[AXES],
                              bool largest)
{
    for (;;) {
        const struct shape in = graph_shape(im->draft, *layer);
        struct pool_config config = {.window.dimensions = graph_dimensions(im->draft, *layer),
                                     .ceil_mode = largest};
        int64_t room = largest ? MAX_POOL_MAX_TAPS : INT32_MAX;
        for (int axis = AXES - 1; axis >= 0; axis--) {
            const int64_t size = reduced[axis] ? min64(shape_extent(in, axis), room) : 1;
            config.window.kernel[axis] = config.window.stride[axis] = (int)size;
            room /= size;
        }
        if (window_taps(&config.window) == 1)
            return RONDO_OK;
        const bool global = !largest && window_covers_all(&config.window, in);
        TRY(draft_apply(im,
                        largest  ? &max_pool_layer
                        : global ? &global_avg_pool_layer
                                 : &avg_pool_layer,
                        &config, layer));
    }
}

enum reduction { MEAN, SUM, MAXIMUM };

/* Keeps the reduced axes, with size 1. */
static rondo_status reduce(struct import *im, struct value *y, unsigned axes, enum reduction how)
{
    if (axes & 1)
        return REFUSE("it reduces over the batch's axis");
    struct dims dims = y->dims;
    for (int axis = 1; axis < dims.rank; axis++)
        dims.at[axis] = axes >> axis & 1 ? 1 : dims.at[axis];
    const int64_t terms = dims_count(&y->dims) / dims_count(&dims);
    if (terms == 1)
        return RONDO_OK;
    int channels = 0;
    TRY(settle_for_pool(im, y, &axes, &channels));
    bool reduced[SLICE_AXES] = {false};
    for (int axis = 1; axis < y->dims.rank; axis++)
        reduced[layer_axis(y->dims.rank, channels, axis)] = axes >> axis & 1;
    TRY(pool_axes(im, &y->layer, reduced, how == MAXIMUM));
    view_follow(im, y, channels);
    TRY(reshape(im, y, dims));
    return activate(im, y, &affine_layer, how == SUM ? (double)terms : 1, 0);
}

rondo_status import_reduce(struct import *im, struct value *y)
{
    if (y->kind == CONSTANT)
        return REFUSE("it reduces a constant%s",
                      y->learned || y->computed_from
                          ? ", as weight norm and weight standardisation "
                            "do; rondo can train only weights that are stored"
                          : "");
    unsigned axes = 0;
    TRY(axes_of(im, 1, y->dims.rank, &axes));
    if (!axes && !attribute_integer(im, "noop_with_empty_axes", 0))
        axes = ~0U;
    const bool norm = node_is(im->node, "ReduceL2");
    if (norm)
        TRY(multiply_by(im, y, *y));
    TRY(reduce(im, y, axes,
               node_is(im->node, "ReduceMean")  ? MEAN
               : node_is(im->node, "ReduceMax") ? MAXIMUM
                                                : SUM));
    if (norm)
        TRY(activate(im, y, &sqrt_layer, 0, 0));
    struct dims dims = {0};
    for (int axis = 0; axis < y->dims.rank; axis++) {
        if (!(axes >> axis & 1) || attribute_integer(im, "keepdims", 1))
            dims.at[dims.rank++] = y->dims.at[axis];
    }
    return reshape(im, y, dims);
}

rondo_status import_global_pool(struct import *im, struct value *y)
{
    return reduce(im, y, ~3U, node_is(im->node, "GlobalMaxPool") ? MAXIMUM : MEAN);
}

rondo_status import_softmax(struct import *im, struct value *y)
{
    int axis = 0;
    TRY(axis_of(attribute_integer(im, "axis", im->opset < 13 ? 1 : -1), y->dims.rank, &axis));
    const unsigned axes = im->opset < 13 ? ~0U << axis : 1U << axis;
    struct value largest = *y;
    TRY(reduce(im, &largest, axes, MAXIMUM));
    TRY(subtract(im, y, largest));
    struct value powers = *y;
    TRY(activate(im, &powers, &exp_layer, 0, 0));
    struct value sum = powers;
    TRY(reduce(im, &sum, axes, SUM));
    if (node_is(im->node, "Softmax")) {
        *y = powers;
        return divide_by(im, y, sum);
    }
    TRY(activate(im, &sum, &log_layer, 0, 0));
    return subtract(im, y, sum);
}
