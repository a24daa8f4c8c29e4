#include "layers/conv/cpu/patches.h"

static bool shares_columns(const struct patches *p)
{
    return !p->staged_apart && p->dilation[1] == 1 && p->step[1] < p->taps[1];
}

int64_t patches_pitch(const struct patches *p, int64_t channels)
{
    return shares_columns(p) ? p->step[1] * p->taps[0] * channels
                             : spread_stride(patches_taps(p) * channels);
}

/* At worst, each row is a line of its own, which is rounded up to whole pitches. */
int64_t patches_staged_floats(const struct patches *p, int64_t rows, int64_t channels)
{
    const int64_t columns = p->taps[1] + (shares_columns(p) ? p->step[1] - 1 : 0);
    return rows * spread_stride(columns * p->taps[0] * channels);
}

/* `count` pixels of `channels` channels, with their steps in the source and in the stage. */
struct pixels {
    const float *from;
    float *to;
    int64_t count, channels, from_step, to_step;
};

/* Covers each pixel with pieces of a constant size, of which the last overlaps the one before. */
SIMD_INLINE void copy_in_pieces(struct pixels run, int64_t piece)
{
    const int64_t last = run.channels - piece;
    for (int64_t i = 0; i < run.count; i++, run.from += run.from_step, run.to += run.to_step) {
        for (int64_t c = 0; c < last; c += piece)
            memcpy(run.to + c, run.from + c, (size_t)piece * sizeof(float));
        memcpy(run.to + last, run.from + last, (size_t)piece * sizeof(float));
    }
}

/* Pixels are often short, and a call to memcpy for each would cost more than the copy. */
static void copy_pixels(struct pixels run)
{
    if (run.channels == 1) {
        run.channels = 1; /* a constant from here on, as is 3 */
        copy_in_pieces(run, 1);
    } else if (run.channels == 3) {
        run.channels = 3;
        copy_in_pieces(run, 3);
    } else if (run.channels >= CACHE_LINE_FLOATS) {
        copy_in_pieces(run, CACHE_LINE_FLOATS);
    } else if (run.channels >= 4) {
        copy_in_pieces(run, 4);
    } else {
        copy_in_pieces(run, 2);
    }
}

SIMD_INLINE void normalize_step(struct applied_norm norm, const float *from, float *to, int64_t c,
                                int64_t left)
{
    const vec x = vec_load_part(from + c, left);
    vec_store_part(to + c, left, norm_apply(norm_load(norm, c, left), norm.relu, x));
}

static void normalize_pixels(struct pixels run, struct applied_norm norm, int64_t first_channel)
{
    norm.affine += first_channel;
    for (int64_t i = 0; i < run.count; i++, run.from += run.from_step, run.to += run.to_step)
        FOR_EACH_VECTOR(run.channels, normalize_step, norm, run.from, run.to);
}

static void clear_pixels(struct pixels run, int64_t begin, int64_t end)
{
    for (int64_t i = begin; i < end; i++)
        memset(run.to + i * run.to_step, 0, (size_t)run.channels * sizeof(float));
}

/* Stages the pixels left, left + step and so on of line h of a plane; those outside are zero. */
static void stage_tap(const struct patches *p, int64_t first_channel, int64_t plane, int64_t h,
                      int64_t left, struct pixels run)
{
    const int64_t step = p->step[1], last = left + (run.count - 1) * step;
    const int64_t begin = left >= 0 ? 0 : ceil_div(-left, step);
    const int64_t end = last < p->extent[1] ? run.count : ceil_div(p->extent[1] - left, step);
    if (plane < 0 || h < 0 || h >= p->extent[0] || begin >= end) {
        clear_pixels(run, 0, run.count);
        return;
    }
    clear_pixels(run, 0, begin);
    clear_pixels(run, end, run.count);
    const int64_t pixel = (plane * p->extent[0] + h) * p->extent[1] + left + begin * step;
    run.from = p->source + pixel * p->pixel_floats + first_channel;
    run.from_step = step * p->pixel_floats;
    run.to += begin * run.to_step;
    run.count = end - begin;
    if (p->norm.channels)
        normalize_pixels(run, p->norm, first_channel);
    else
        copy_pixels(run);
}

/* Stages rows that lie in one line of the grid, and returns how many pitches they take. */
static int64_t stage_line(const struct patches *p, struct block block, int64_t pitch, float *to)
{
    const int64_t line = block.first_row / p->grid[1], w = block.first_row % p->grid[1];
    const int64_t image = line / p->grid[0], top = line % p->grid[0] * p->step[0] + p->origin[0];
    const int64_t own = shares_columns(p) ? p->step[1] : p->taps[1];
    struct channel_run part;
    for (int64_t c = 0; c < block.channels; c += part.count) {
        part =
            patches_channel_run(p, block.first_channel + c, block.first_channel + block.channels);
        const int64_t plane = patches_plane(p, image, part.tap);
        for (int64_t s = 0; s < own; s++) {
            /* The last window's further columns continue these. */
            struct pixels run = {.count = block.rows + (p->taps[1] - 1 - s) / own,
                                 .channels = part.count,
                                 .to_step = pitch};
            for (int64_t r = 0; r < p->taps[0]; r++) {
                run.to = to + (s * p->taps[0] + r) * block.channels + c;
                stage_tap(p, part.first, plane, top + r * p->dilation[0],
                          w * p->step[1] + p->origin[1] + s * p->dilation[1], run);
            }
        }
    }
    return block.rows + (p->taps[1] - 1) / own;
}

int64_t patches_stage(const struct patches *p, struct block block, float *staged, int64_t *at)
{
    const int64_t pitch = patches_pitch(p, block.channels), end = block.first_row + block.rows;
    int64_t used = 0;
    for (; block.first_row < end; block.first_row += block.rows) {
        block.rows = min64(end - block.first_row, p->grid[1] - block.first_row % p->grid[1]);
        for (int64_t i = 0; i < block.rows; i++)
            *at++ = (used + i) * pitch;
        used += stage_line(p, block, pitch, staged + used * pitch);
    }
    return used;
}

/* The last pixel of the source, counted through the batch, under a row's window at one tap in
 * depth; -1 if that is in the padding. */
static int64_t last_pixel_under(const struct patches *p, int64_t row, int64_t tap)
{
    const int64_t line = row / p->grid[1], at[] = {line % p->grid[0], row % p->grid[1]};
    int64_t pixel = patches_plane(p, line / p->grid[0], tap);
    for (int axis = 0; pixel >= 0 && axis < 2; axis++) {
        const int64_t reach =
            at[axis] * p->step[axis] + p->origin[axis] + (p->taps[axis] - 1) * p->dilation[axis];
        pixel = pixel * p->extent[axis] + max64(0, min64(reach, p->extent[axis] - 1));
    }
    return pixel;
}

struct lookahead patches_under(const struct patches *p, struct block block)
{
    const int64_t end = min64(block.first_row + block.rows, patches_rows(p));
    if (block.first_row >= end)
        return (struct lookahead){0};
    /* Earlier rows have been over all but the last of its planes. */
    const int64_t tap = (block.first_channel + block.channels - 1) / p->plane_channels;
    const int64_t last = last_pixel_under(p, end - 1, tap);
    const int64_t before = block.first_row > 0 ? last_pixel_under(p, block.first_row - 1, tap) : -1;
    if (before < 0 && block.first_row > 0)
        return (struct lookahead){0};
    const int64_t first = before + 1;
    const int64_t channel = max64(0, block.first_channel - tap * p->plane_channels);
    return (struct lookahead){p->source + first * p->pixel_floats + channel, last + 1 - first,
                              min64(block.channels, p->plane_channels - channel), p->pixel_floats};
}
