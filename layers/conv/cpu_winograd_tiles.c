/* The polynomials are evaluated at 0, +-a, +-b and infinity, with a = 1/sqrt(2) and b = sqrt(2).
 * These points lose several times fewer digits than the customary 1 and 2, at the same cost. */
#include "layers/conv/cpu_winograd_tiles.h"

static const float A = 0.70710678118654752F, B = 1.41421356237309505F;

/* The Lagrange denominators at +-a and +-b, which G carries. */
static const float OVER_A = -2.0F / 3, OVER_B = 1.0F / 6;

SIMD_INLINE void source_line(const vec x[6], vec to[6])
{
    const vec even_a = x[4] - x[2] * 2, odd_a = x[3] - x[1] * 2;
    const vec even_b = x[4] - x[2] * 0.5F, odd_b = x[3] - x[1] * 0.5F;
    to[0] = x[0] + x[4] - x[2] * 2.5F;
    to[1] = even_a + odd_a * A;
    to[2] = even_a - odd_a * A;
    to[3] = even_b + odd_b * B;
    to[4] = even_b - odd_b * B;
    to[5] = x[1] + x[5] - x[3] * 2.5F;
}

SIMD_INLINE void gradient_line(const vec dy[4], vec to[6])
{
    const vec even_a = dy[0] + dy[2] * 0.5F, odd_a = dy[1] + dy[3] * 0.5F;
    const vec even_b = dy[0] + dy[2] * 2, odd_b = dy[1] + dy[3] * 2;
    to[0] = dy[0];
    to[1] = even_a + odd_a * A;
    to[2] = even_a - odd_a * A;
    to[3] = even_b + odd_b * B;
    to[4] = even_b - odd_b * B;
    to[5] = dy[3];
}

SIMD_INLINE void result_line(const vec m[6], vec y[4])
{
    const vec even_a = m[1] + m[2], odd_a = (m[1] - m[2]) * A;
    const vec even_b = m[3] + m[4], odd_b = (m[3] - m[4]) * B;
    y[0] = m[0] + even_a + even_b;
    y[1] = odd_a + odd_b;
    y[2] = even_a * 0.5F + even_b * 2;
    y[3] = m[5] + odd_a * 0.5F + odd_b * 2;
}

SIMD_INLINE void filter_line(const vec w[3], vec to[6])
{
    const vec even_a = (w[0] + w[2] * 0.5F) * OVER_A, even_b = (w[0] + w[2] * 2) * OVER_B;
    to[0] = w[0];
    to[1] = even_a + w[1] * (A * OVER_A);
    to[2] = even_a - w[1] * (A * OVER_A);
    to[3] = even_b + w[1] * (B * OVER_B);
    to[4] = even_b - w[1] * (B * OVER_B);
    to[5] = w[2];
}

SIMD_INLINE void filter_gradient_line(const vec m[6], vec dw[3])
{
    const vec even_a = (m[1] + m[2]) * OVER_A, even_b = (m[3] + m[4]) * OVER_B;
    dw[0] = m[0] + even_a + even_b;
    dw[1] = (m[1] - m[2]) * (A * OVER_A) + (m[3] - m[4]) * (B * OVER_B);
    dw[2] = m[5] + even_a * 0.5F + even_b * 2;
}

/* Loads `side` vectors `from_stride` apart, of which only [begin, end) exist, and stores their six
 * points.
 */
SIMD_INLINE void spread_line(int side, const float *from, int64_t from_stride, int64_t begin,
                             int64_t end, float *to, int64_t to_stride)
{
    vec line[INPUT_SIDE], points[INPUT_SIDE];
    UNROLLED
    for (int i = 0; i < side; i++)
        line[i] = i >= begin && i < end ? vec_load(from + (i - begin) * from_stride) : (vec){0};
    if (side == INPUT_SIDE)
        source_line(line, points);
    else
        gradient_line(line, points);
    UNROLLED
    for (int i = 0; i < INPUT_SIDE; i++)
        vec_store(to + i * to_stride, points[i]);
}

/* An image [extent][channels] whose tiles have `side` pixels each way and begin at `origin`. */
struct tiled_image {
    const float *data;
    int64_t extent[2], channels, origin[2];
};

SIMD_INLINE void spread_down(int side, const struct tiled_image *image, struct tile_rows rows,
                             int64_t row, float *strip, int64_t strip_step)
{
    const int64_t top = row % rows.down * OUTPUT_SIDE + image->origin[0],
                  pitch = image->extent[1] * image->channels;
    const int64_t begin = max64(0, -top), end = min64(side, image->extent[0] - top);
    const int64_t span = (rows.across - 1) * OUTPUT_SIDE + side, margin = -image->origin[1];
    const int64_t pixels = min64(image->extent[1], span - margin);
    for (int64_t i = 0; i < INPUT_SIDE; i++) {
        for (int64_t at = 0; at < margin * rows.channels; at += LANES)
            vec_store(strip + i * strip_step + at, (vec){0});
        for (int64_t at = (margin + pixels) * rows.channels; at < span * rows.channels; at += LANES)
            vec_store(strip + i * strip_step + at, (vec){0});
    }
    /* With all channels, the row is one run. */
    const bool whole = rows.channels == image->channels;
    const int64_t runs = whole ? 1 : pixels, run = whole ? pixels * rows.channels : rows.channels;
    const float *from = image->data + (row / rows.down * image->extent[0] + top + begin) * pitch +
                        rows.first_channel;
    float *to = strip + margin * rows.channels;
    for (int64_t i = 0; i < runs; i++, from += image->channels, to += rows.channels) {
        if (begin == 0 && end == side) {
            for (int64_t at = 0; at < run; at += LANES)
                spread_line(side, from + at, pitch, 0, side, to + at, strip_step);
        } else {
            for (int64_t at = 0; at < run; at += LANES)
                spread_line(side, from + at, pitch, begin, end, to + at, strip_step);
        }
    }
}

SIMD_INLINE void spread_tiles(int side, struct tiled_image image, struct tile_rows rows,
                              struct points to, float *strip)
{
    const int64_t strip_step = strip_floats(rows.across, rows.channels) / INPUT_SIDE;
    for (int64_t row = 0; row < rows.count; row++) {
        spread_down(side, &image, rows, rows.first + row, strip, strip_step);
        for (int64_t i = 0; i < INPUT_SIDE; i++) {
            const float *from = strip + i * strip_step;
            float *points =
                to.data + i * INPUT_SIDE * to.point_step + row * rows.across * to.row_step;
            for (int64_t tile = 0; tile < rows.across;
                 tile++, from += OUTPUT_SIDE * rows.channels, points += to.row_step) {
                for (int64_t c = 0; c < rows.channels; c += LANES)
                    spread_line(side, from + c, rows.channels, 0, side, points + c, to.point_step);
            }
        }
    }
}

void tiles_from_source(const struct patches *patches, struct tile_rows rows, struct points to,
                       float *strip)
{
    const struct tiled_image x = {patches->source,
                                  {patches->extent[0], patches->extent[1]},
                                  patches->channels,
                                  {patches->origin[0], patches->origin[1]}};
    spread_tiles(INPUT_SIDE, x, rows, to, strip);
}

void tiles_from_gradient(const struct weight_gradient *job, struct tile_rows rows, struct points to,
                         float *strip)
{
    const struct tiled_image dy = {
        job->dy, {job->patches.grid[0], job->patches.grid[1]}, job->outputs, {0, 0}};
    spread_tiles(OUTPUT_SIDE, dy, rows, to, strip);
}

/* Loads six points `step` apart, and stores the first `count` of their four outputs. */
SIMD_INLINE void collect_line(const float *from, int64_t step, float *to, int64_t to_step,
                              int64_t count, bool accumulate)
{
    vec points[INPUT_SIDE], line[OUTPUT_SIDE];
    UNROLLED
    for (int i = 0; i < INPUT_SIDE; i++)
        points[i] = vec_load(from + i * step);
    result_line(points, line);
    UNROLLED
    for (int i = 0; i < OUTPUT_SIDE; i++) {
        if (i < count)
            vec_put_part(to + i * to_step, LANES, line[i], accumulate);
    }
}

static void collect_down(const struct correlation *job, struct tile_rows rows, int64_t row,
                         const float *strip, int64_t strip_step)
{
    const int64_t *grid = job->patches.grid, outputs = job->filter.outputs,
                  pitch = grid[1] * outputs;
    const int64_t top = row % rows.down * OUTPUT_SIDE, count = min64(OUTPUT_SIDE, grid[0] - top);
    const bool whole = rows.channels == outputs, accumulate = job->accumulate;
    const int64_t runs = whole ? 1 : grid[1], run = whole ? pitch : rows.channels;
    float *to = job->result + (row / rows.down * grid[0] + top) * pitch + rows.first_channel;
    for (int64_t i = 0; i < runs; i++, to += outputs, strip += rows.channels) {
        for (int64_t at = 0; at < run; at += LANES)
            collect_line(strip + at, strip_step, to + at, pitch, count, accumulate);
    }
}

void tiles_to_result(const struct correlation *job, struct tile_rows rows, struct points from,
                     float *strip)
{
    const int64_t strip_step = strip_floats(rows.across, rows.channels) / INPUT_SIDE;
    for (int64_t row = 0; row < rows.count; row++) {
        for (int64_t i = 0; i < INPUT_SIDE; i++) {
            const float *points =
                from.data + i * INPUT_SIDE * from.point_step + row * rows.across * from.row_step;
            float *to = strip + i * strip_step;
            for (int64_t tile = 0; tile < rows.across;
                 tile++, to += OUTPUT_SIDE * rows.channels, points += from.row_step) {
                for (int64_t k = 0; k < rows.channels; k += LANES)
                    collect_line(points + k, from.point_step, to + k, rows.channels, OUTPUT_SIDE,
                                 false);
            }
        }
        collect_down(job, rows, rows.first + row, strip, strip_step);
    }
}

void points_from_filter(const float *filter, int64_t tap_step, int64_t floats, float *to,
                        int64_t point_step)
{
    for (int64_t at = 0; at < floats; at += LANES) {
        vec columns[3][INPUT_SIDE], points[INPUT_SIDE];
        UNROLLED
        for (int s = 0; s < 3; s++) {
            const float *w = filter + s * tap_step + at;
            filter_line(
                (vec[]){vec_load(w), vec_load(w + 3 * tap_step), vec_load(w + 6 * tap_step)},
                columns[s]);
        }
        UNROLLED
        for (int64_t i = 0; i < INPUT_SIDE; i++) {
            filter_line((vec[]){columns[0][i], columns[1][i], columns[2][i]}, points);
            UNROLLED
            for (int j = 0; j < INPUT_SIDE; j++)
                vec_store(to + (i * INPUT_SIDE + j) * point_step + at, points[j]);
        }
    }
}

void points_to_filter(const float *from, int64_t point_step, int64_t floats, float *filter,
                      int64_t tap_step, bool accumulate)
{
    for (int64_t at = 0; at < floats; at += LANES) {
        vec rows[INPUT_SIDE][3], points[INPUT_SIDE], taps[3];
        UNROLLED
        for (int64_t i = 0; i < INPUT_SIDE; i++) {
            UNROLLED
            for (int j = 0; j < INPUT_SIDE; j++)
                points[j] = vec_load(from + (i * INPUT_SIDE + j) * point_step + at);
            filter_gradient_line(points, rows[i]);
        }
        UNROLLED
        for (int s = 0; s < 3; s++) {
            UNROLLED
            for (int i = 0; i < INPUT_SIDE; i++)
                points[i] = rows[i][s];
            filter_gradient_line(points, taps);
            UNROLLED
            for (int64_t r = 0; r < 3; r++)
                vec_put_part(filter + (r * 3 + s) * tap_step + at, LANES, taps[r], accumulate);
        }
    }
}
