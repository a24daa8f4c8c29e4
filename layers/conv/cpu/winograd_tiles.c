#include "layers/conv/cpu/winograd_tiles.h"

/* Images [extent][channels] whose tiles have `side` pixels each way and begin at `origin`. */
struct tiled_image {
    const float *data;
    const struct patches *planes; /* which find each image's plane at `tap`; NULL if in order */
    int64_t tap;
    int64_t first_column; /* of the points, for the first channel */
    int64_t extent[2], channels, origin[2];
    struct applied_norm norm;
};

/* `floats` floats of each of a tile's lines [begin, end), which lie `pitch` apart from `from`. */
struct columns {
    const float *from;
    int64_t pitch, begin, end, floats;
    int64_t channels; /* after which the norm's repeat */
    struct applied_norm norm;
    float *to;
    int64_t to_step;
};

SIMD_INLINE void spread_columns(int side, struct columns run)
{
    const bool normalized = side == INPUT_SIDE && run.norm.channels;
    for (int64_t at = 0, c = 0; at < run.floats; at += LANES) {
        struct affine_vec map = {0};
        if (normalized) {
            map = norm_load(run.norm, c, LANES);
            c = c + LANES < run.channels ? c + LANES : 0;
        }
        vec line[INPUT_SIDE], points[INPUT_SIDE];
        UNROLLED
        for (int i = 0; i < side; i++) {
            line[i] = (vec){0};
            if (i < run.begin || i >= run.end)
                continue;
            line[i] = vec_load(run.from + (i - run.begin) * run.pitch + at);
            if (normalized)
                line[i] = norm_apply(map, run.norm.relu, line[i]);
        }
        spread_line(side, line, points);
        UNROLLED
        for (int i = 0; i < INPUT_SIDE; i++)
            vec_store(run.to + i * run.to_step + at, points[i]);
    }
}

/* Most rows of tiles lie inside the image, and get a loop with no tests. */
SIMD_INLINE void spread_any_columns(int side, struct columns run)
{
    if (run.begin > 0 || run.end < side) {
        spread_columns(side, run);
        return;
    }
    run.begin = 0;
    run.end = side;
    spread_columns(side, run);
}

static void spread_down(int side, const struct tiled_image *image, struct tile_rows rows,
                        int64_t row, float *strip, int64_t strip_step)
{
    const struct tiling *tiling = rows.tiling;
    const int64_t top = row % tiling->tiles[0] * tiling->side + image->origin[0] - tiling->lead[0];
    const int64_t span = (tiling->tiles[1] - 1) * tiling->side + side;
    const int64_t margin = tiling->lead[1] - image->origin[1];
    const int64_t pixels = min64(image->extent[1], span - margin);
    for (int64_t i = 0; i < INPUT_SIDE; i++) {
        for (int64_t at = 0; at < margin * rows.channels; at += LANES)
            vec_store(strip + i * strip_step + at, (vec){0});
        for (int64_t at = (margin + pixels) * rows.channels; at < span * rows.channels; at += LANES)
            vec_store(strip + i * strip_step + at, (vec){0});
    }
    /* With all channels, the row is one run. */
    const int64_t run_pixels = rows.channels == image->channels ? pixels : 1;
    const int64_t index = row / tiling->tiles[0];
    const int64_t plane = image->planes ? patches_plane(image->planes, index, image->tap) : index;
    struct columns run = {
        .pitch = image->extent[1] * image->channels,
        .begin = max64(0, -top),
        .end = plane < 0 ? 0 : min64(side, image->extent[0] - top),
        .floats = run_pixels * rows.channels,
        .channels = rows.channels,
        .norm = image->norm,
        .to = strip + margin * rows.channels,
        .to_step = strip_step,
    };
    run.from = image->data + (max64(plane, 0) * image->extent[0] + top + run.begin) * run.pitch +
               rows.first_channel;
    if (run.norm.channels)
        run.norm.affine += rows.first_channel;
    for (int64_t i = 0; i < pixels;
         i += run_pixels, run.from += image->channels, run.to += rows.channels) {
        if (side == INPUT_SIDE)
            spread_any_columns(INPUT_SIDE, run);
        else
            FOR_SIDE(side, spread_any_columns, run);
    }
}

SIMD_INLINE void spread_across(int side, const float *from, int64_t channels,
                               struct line_places places, struct points to, int64_t c,
                               uint64_t column)
{
    const int64_t at = (int64_t)(column / PANEL) * to.panel_step + (int64_t)(column % PANEL);
    vec line[INPUT_SIDE], points[INPUT_SIDE];
    UNROLLED
    for (int j = 0; j < side; j++)
        line[j] = vec_load(from + j * channels + c);
    spread_line(side, line, points);
    UNROLLED
    for (int j = 0; j < INPUT_SIDE; j++)
        vec_store(place_of(places, to, j) + at, points[j]);
}

SIMD_INLINE void spread_tiles(int side, struct tiled_image image, struct tile_rows rows,
                              struct points to, float *strip)
{
    const int64_t strip_step = strip_floats(rows.tiling, rows.channels) / INPUT_SIDE;
    for (int64_t row = rows.first; row < rows.first + rows.count; row++) {
        spread_down(side, &image, rows, row, strip, strip_step);
        for (int64_t i = 0; i < INPUT_SIDE; i++) {
            struct line_places places;
            if (!find_places(rows, row, i, to, &places))
                continue;
            const float *from = strip + i * strip_step;
            for (int64_t left = rows.tiling->tiles[1]; left > 0; left--) {
                for (int64_t c = 0; c < rows.channels; c += LANES)
                    spread_across(side, from, rows.channels, places, to, c,
                                  (uint64_t)(image.first_column + c));
                from += rows.tiling->side * rows.channels;
                next_tile(&places, to);
            }
        }
    }
}

/* The usual narrow layers get code of their own, with no loop over channels. */
#define FOR_WIDTH(rows, call)               \
    do {                                    \
        if ((rows).channels == 16) {        \
            (rows).channels = 16;           \
            call;                           \
        } else if ((rows).channels == 32) { \
            (rows).channels = 32;           \
            call;                           \
        } else {                            \
            call;                           \
        }                                   \
    } while (0)

void tiles_from_source(const struct patches *patches, struct tile_rows rows, struct points to,
                       float *strip)
{
    struct tiled_image x = {.data = patches->source,
                            .planes = patches,
                            .extent = {patches->extent[0], patches->extent[1]},
                            .channels = patches->plane_channels,
                            .origin = {patches->origin[0], patches->origin[1]},
                            .norm = patches->norm};
    const int64_t first = rows.first_channel, end = first + rows.channels;
    for (; first + x.first_column < end; x.first_column += rows.channels) {
        const struct channel_run run = patches_channel_run(patches, first + x.first_column, end);
        x.tap = run.tap;
        rows.first_channel = run.first;
        rows.channels = run.count;
        FOR_WIDTH(rows, spread_tiles(INPUT_SIDE, x, rows, to, strip));
    }
}

void tiles_from_gradient(const struct weight_gradient *task, struct tile_rows rows,
                         struct points to, float *strip)
{
    const struct tiled_image dy = {.data = task->dy,
                                   .extent = {task->patches.grid[0], task->patches.grid[1]},
                                   .channels = task->outputs};
    if (rows.tiling->side == SHORT_SIDE)
        spread_tiles(SHORT_SIDE, dy, rows, to, strip);
    else
        FOR_WIDTH(rows, spread_tiles(LONG_SIDE, dy, rows, to, strip));
}

SIMD_INLINE void collect_across(int side, struct line_places places, struct points from, float *to,
                                int64_t channels, int64_t c)
{
    vec points[INPUT_SIDE], line[LONG_SIDE];
    UNROLLED
    for (int j = 0; j < INPUT_SIDE; j++)
        points[j] = vec_load(place_of(places, from, j) + c);
    gather_line(side, points, line);
    UNROLLED
    for (int j = 0; j < side; j++)
        vec_store(to + j * channels + c, line[j]);
}

/* Stores a tile's lines [begin, end), from `to`. */
SIMD_INLINE void collect_columns(int side, const float *strip, int64_t strip_step, int64_t floats,
                                 float *to, int64_t pitch, int64_t begin, int64_t end,
                                 bool accumulate)
{
    for (int64_t at = 0; at < floats; at += LANES) {
        vec points[INPUT_SIDE], line[LONG_SIDE];
        UNROLLED
        for (int i = 0; i < INPUT_SIDE; i++)
            points[i] = vec_load(strip + i * strip_step + at);
        gather_line(side, points, line);
        UNROLLED
        for (int i = 0; i < side; i++) {
            if (i >= begin && i < end)
                vec_put_part(to + (i - begin) * pitch + at, LANES, line[i], accumulate);
        }
    }
}

SIMD_INLINE void collect_down(int side, const struct correlation *task, struct tile_rows rows,
                              int64_t row, const float *strip, int64_t strip_step)
{
    const struct tiling *tiling = rows.tiling;
    const int64_t *grid = task->patches.grid, outputs = task->filter.outputs,
                  pitch = grid[1] * outputs;
    const int64_t top = row % tiling->tiles[0] * tiling->side - tiling->lead[0];
    const int64_t begin = max64(0, -top), end = min64(side, grid[0] - top);
    const int64_t run_pixels = rows.channels == outputs ? grid[1] : 1,
                  floats = run_pixels * rows.channels;
    float *to = task->result + first_line(tiling, grid[0], row) * pitch + rows.first_channel;
    strip += tiling->lead[1] * rows.channels;
    for (int64_t i = 0; i < grid[1]; i += run_pixels, to += outputs, strip += rows.channels) {
        if (begin == 0 && end == side)
            collect_columns(side, strip, strip_step, floats, to, pitch, 0, side, task->accumulate);
        else
            collect_columns(side, strip, strip_step, floats, to, pitch, begin, end,
                            task->accumulate);
    }
}

SIMD_INLINE void collect_tiles(int side, const struct correlation *task, struct tile_rows rows,
                               struct points from, float *strip)
{
    const int64_t strip_step = strip_floats(rows.tiling, rows.channels) / INPUT_SIDE;
    for (int64_t row = rows.first; row < rows.first + rows.count; row++) {
        for (int64_t i = 0; i < INPUT_SIDE; i++) {
            struct line_places places;
            if (!find_places(rows, row, i, from, &places))
                continue;
            float *to = strip + i * strip_step;
            for (int64_t left = rows.tiling->tiles[1]; left > 0; left--) {
                for (int64_t c = 0; c < rows.channels; c += LANES)
                    collect_across(side, places, from, to, rows.channels, c);
                to += side * rows.channels;
                next_tile(&places, from);
            }
        }
        collect_down(side, task, rows, row, strip, strip_step);
    }
}

void tiles_to_result(const struct correlation *task, struct tile_rows rows, struct points from,
                     float *strip)
{
    if (rows.tiling->side == SHORT_SIDE)
        collect_tiles(SHORT_SIDE, task, rows, from, strip);
    else
        FOR_WIDTH(rows, collect_tiles(LONG_SIDE, task, rows, from, strip));
}
