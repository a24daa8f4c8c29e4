#include "layers/batch_norm/cpu_drelu.h"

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

SIMD_INLINE void drelu_rows(struct drelu drelu, struct post_ops post_ops, struct drelu_rows rows,
                            const float *dy, float *g, bool accumulate, float *sums)
{
    drelu.post_ops = post_ops;
    for (int64_t row = 0; row < rows.count; row++)
        FOR_EACH_VECTOR(rows.channels, drelu_step, drelu, rows.first + row * rows.step,
                        rows.first_channel, dy, g, accumulate, sums);
}

/* The two cases of a ResNet's convolutions get loops with no tests. */
void drelu_run(const struct drelu *drelu, struct drelu_rows rows, const float *dy, float *g,
               bool accumulate, float *sums)
{
    if (!drelu->post_ops.relu || !g || g != dy || accumulate)
        drelu_rows(*drelu, drelu->post_ops, rows, dy, g, accumulate, sums);
    else if (drelu->post_ops.residual)
        drelu_rows(*drelu, (struct post_ops){.residual = true, .relu = true}, rows, g, g, false,
                   sums);
    else
        drelu_rows(*drelu, (struct post_ops){.relu = true}, rows, g, g, false, sums);
}

void drelu_sums_clear(const struct drelu *drelu, int64_t first_channel, int64_t channels,
                      float *sums)
{
    for (int64_t row = 0; row < SUM_ROWS; row++)
        memset(sums + row * drelu->channels + first_channel, 0, (size_t)channels * sizeof *sums);
}
