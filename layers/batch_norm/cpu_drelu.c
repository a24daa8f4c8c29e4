#include "layers/batch_norm/cpu_drelu.h"

enum { MOST_NARROW_VECTORS = 4 };

/* `pixel` is the offset of channel 0. */
SIMD_INLINE void drelu_step(struct drelu drelu, int64_t pixel, int64_t first_channel,
                            const float *dy, float *g, bool accumulate, float *sums, int64_t c,
                            int64_t left)
{
    c += first_channel;
    const int64_t at = pixel + c;
    const struct affine_vec map = affine_load(drelu.affine, drelu.channels, c, left);
    const vec x = vec_load_part(drelu.x + at, left);
    const vec gradient = drelu_pass(drelu, map, x, vec_load_part(dy + at, left), at, left);
    if (g)
        vec_put_part(g + at, left, gradient, accumulate);
    vec_put_part(sums + SUM_PLAIN * drelu.channels + c, left, gradient, true);
    vec_put_part(sums + SUM_WEIGHTED * drelu.channels + c, left, gradient * (x - map.center), true);
}

/* A short row would wait for the sums that the row before has stored, so they stay in registers. */
SIMD_INLINE void drelu_narrow(struct drelu drelu, struct drelu_rows rows, float *g, float *sums,
                              int64_t vectors)
{
    struct affine_vec maps[MOST_NARROW_VECTORS];
    vec plain[MOST_NARROW_VECTORS], weighted[MOST_NARROW_VECTORS];
    float *of_plain = sums + SUM_PLAIN * drelu.channels + rows.first_channel;
    float *of_weighted = sums + SUM_WEIGHTED * drelu.channels + rows.first_channel;
    UNROLLED
    for (int64_t j = 0; j < vectors; j++) {
        maps[j] = affine_load(drelu.affine, drelu.channels, rows.first_channel + j * LANES, LANES);
        plain[j] = vec_load(of_plain + j * LANES);
        weighted[j] = vec_load(of_weighted + j * LANES);
    }
    for (int64_t row = 0; row < rows.count; row++) {
        UNROLLED
        for (int64_t j = 0; j < vectors; j++) {
            const int64_t at = rows.first + row * rows.step + rows.first_channel + j * LANES;
            const vec x = vec_load(drelu.x + at);
            const vec gradient = drelu_pass(drelu, maps[j], x, vec_load(g + at), at, LANES);
            vec_store(g + at, gradient);
            plain[j] += gradient;
            weighted[j] += gradient * (x - maps[j].center);
        }
    }
    UNROLLED
    for (int64_t j = 0; j < vectors; j++) {
        vec_store(of_plain + j * LANES, plain[j]);
        vec_store(of_weighted + j * LANES, weighted[j]);
    }
}

SIMD_INLINE void drelu_rows(struct drelu drelu, struct post_ops post_ops, struct drelu_rows rows,
                            const float *dy, float *g, bool accumulate, float *sums)
{
    drelu.post_ops = post_ops;
    for (int64_t row = 0; row < rows.count; row++)
        FOR_EACH_VECTOR(rows.channels, drelu_step, drelu, rows.first + row * rows.step,
                        rows.first_channel, dy, g, accumulate, sums);
}

SIMD_INLINE void drelu_in_place(struct drelu drelu, struct post_ops post_ops,
                                struct drelu_rows rows, float *g, float *sums)
{
    drelu.post_ops = post_ops;
    const int64_t vectors = rows.channels % LANES ? 0 : rows.channels / LANES;
    if (vectors == 1)
        drelu_narrow(drelu, rows, g, sums, 1);
    else if (vectors == 2)
        drelu_narrow(drelu, rows, g, sums, 2);
    else if (vectors == MOST_NARROW_VECTORS)
        drelu_narrow(drelu, rows, g, sums, MOST_NARROW_VECTORS);
    else
        drelu_rows(drelu, post_ops, rows, g, g, false, sums);
}

/* The two cases of a ResNet's convolutions get loops with no tests. */
void drelu_run(const struct drelu *drelu, struct drelu_rows rows, const float *dy, float *g,
               bool accumulate, float *sums)
{
    if (!drelu->post_ops.relu || !g || g != dy || accumulate)
        drelu_rows(*drelu, drelu->post_ops, rows, dy, g, accumulate, sums);
    else if (drelu->post_ops.residual)
        drelu_in_place(*drelu, (struct post_ops){.residual = true, .relu = true}, rows, g, sums);
    else
        drelu_in_place(*drelu, (struct post_ops){.relu = true}, rows, g, sums);
}

void drelu_sums_clear(const struct drelu *drelu, int64_t first_channel, int64_t channels,
                      float *sums)
{
    for (int64_t row = 0; row < SUM_ROWS; row++)
        memset(sums + row * drelu->channels + first_channel, 0, (size_t)channels * sizeof *sums);
}
