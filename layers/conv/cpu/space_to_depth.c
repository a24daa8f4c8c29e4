#include "layers/conv/cpu/space_to_depth.h"

#include "core/parallel.h"

/* A rearranged pixel is [2 rows][2 columns][channels]. */
enum { SQUARE = 4 };

struct conv_shape space_to_depth_shape(const struct conv_shape *shape)
{
    struct conv_shape after = *shape;
    struct patches *x = &after.input;
    for (int axis = 0; axis < 2; axis++) {
        x->taps[axis] = ceil_div(x->taps[axis], 2);
        x->extent[axis] = x->grid[axis] + x->taps[axis] - 1;
        x->step[axis] = 1;
        x->origin[axis] = 0;
    }
    x->channels *= SQUARE;
    x->plane_channels *= SQUARE;
    x->pixel_floats *= SQUARE;
    return after;
}

/* Floats [first, first + count) of a line of `length`, with zeros for those outside it. */
SIMD_INLINE void copy_step(const float *line, int64_t length, int64_t first, float *to, int64_t i,
                           int64_t left)
{
    if (first + i >= 0 && first + i + left <= length) {
        vec_store_part(to + i, left, vec_load_part(line + first + i, left));
        return;
    }
    for (int64_t j = i; j < i + left; j++)
        to[j] = first + j >= 0 && first + j < length ? line[first + j] : 0;
}

void space_to_depth_input(const struct conv_shape *shape, int64_t batch, const float *x,
                          float *rearranged, int threads)
{
    const struct patches *from = &shape->input, to = space_to_depth_shape(shape).input;
    const int64_t pair = 2 * from->plane_channels, length = from->extent[1] * from->plane_channels;
    PARALLEL_FOR(threads)
    for (int64_t row = 0; row < batch * to.depth.extent * to.extent[0]; row++) {
        for (int64_t half = 0; half < 2; half++) {
            const int64_t h = row % to.extent[0] * 2 + half + from->origin[0];
            const bool inside = h >= 0 && h < from->extent[0];
            const float *line =
                inside ? x + (row / to.extent[0] * from->extent[0] + h) * length : x;
            float *pixel = rearranged + row * to.extent[1] * to.pixel_floats + half * pair;
            for (int64_t w = 0; w < to.extent[1]; w++, pixel += to.pixel_floats)
                FOR_EACH_VECTOR(pair, copy_step, line, inside ? length : 0,
                                w * pair + from->origin[1] * from->plane_channels, pixel);
        }
    }
}

/* Where the channels of the weights' run `run` begin, of [outputs][taps][taps][planes] runs. */
static int64_t rearranged_run(const struct patches *x, int64_t run)
{
    const int64_t tap = run / x->depth.taps, s = tap % x->taps[1];
    const int64_t r = tap / x->taps[1] % x->taps[0], k = tap / patches_taps(x);
    const int64_t square = (k * ceil_div(x->taps[0], 2) + r / 2) * ceil_div(x->taps[1], 2) + s / 2;
    return ((square * x->depth.taps + run % x->depth.taps) * SQUARE + r % 2 * 2 + s % 2) *
           x->plane_channels;
}

void space_to_depth_weights(const struct conv_shape *shape, const float *w, float *rearranged)
{
    const struct conv_shape after = space_to_depth_shape(shape);
    const int64_t channels = shape->input.plane_channels;
    memset(rearranged, 0, (size_t)group_weights(&after) * sizeof *w);
    for (int64_t run = 0; run < group_weights(shape) / channels; run++)
        memcpy(rearranged + rearranged_run(&shape->input, run), w + run * channels,
               (size_t)channels * sizeof *w);
}

void space_to_depth_add_back(const struct conv_shape *shape, const float *gradient, float *dw)
{
    const int64_t channels = shape->input.plane_channels;
    for (int64_t run = 0; run < group_weights(shape) / channels; run++) {
        const float *from = gradient + rearranged_run(&shape->input, run);
        for (int64_t c = 0; c < channels; c++)
            dw[run * channels + c] += from[c];
    }
}
