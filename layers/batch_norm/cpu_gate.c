#include "layers/batch_norm/cpu_gate.h"

#include "core/parallel.h"

/* `pixel` is the offset of channel 0. */
SIMD_INLINE void gate_step(struct gate gate, int64_t pixel, int64_t first_channel, const float *dy,
                           float *g, bool accumulate, float *sums, int64_t c, int64_t left)
{
    c += first_channel;
    const int64_t at = pixel + c;
    const struct affine_vec map = affine_load(gate.affine, gate.channels, c, left);
    const vec x = vec_load_part(gate.x + at, left);
    const vec gradient = gate_pass(gate, map, x, vec_load_part(dy + at, left), at, left);
    if (g)
        vec_put_part(g + at, left, gradient, accumulate);
    vec_put_part(sums + SUM_PLAIN * gate.channels + c, left, gradient, true);
    vec_put_part(sums + SUM_WEIGHTED * gate.channels + c, left, gradient * (x - map.center), true);
}

SIMD_INLINE void gate_rows(struct gate gate, struct post_ops post_ops, struct gate_rows rows,
                           const float *dy, float *g, bool accumulate, float *sums)
{
    gate.post_ops = post_ops;
    for (int64_t row = 0; row < rows.count; row++)
        FOR_EACH_VECTOR(rows.channels, gate_step, gate, rows.first + row * rows.step,
                        rows.first_channel, dy, g, accumulate, sums);
}

/* The two cases of a ResNet's convolutions get loops with no tests. */
void gate_run(const struct gate *gate, struct gate_rows rows, const float *dy, float *g,
              bool accumulate, float *sums)
{
    if (!gate->post_ops.relu || !g || g != dy || accumulate)
        gate_rows(*gate, gate->post_ops, rows, dy, g, accumulate, sums);
    else if (gate->post_ops.residual)
        gate_rows(*gate, (struct post_ops){.residual = true, .relu = true}, rows, g, g, false,
                  sums);
    else
        gate_rows(*gate, (struct post_ops){.relu = true}, rows, g, g, false, sums);
}

void gate_sums_clear(const struct gate *gate, int64_t first_channel, int64_t channels, float *sums)
{
    for (int64_t row = 0; row < SUM_ROWS; row++)
        memset(sums + row * gate->channels + first_channel, 0, (size_t)channels * sizeof *sums);
}

enum { MERGE_FLOATS = 64 };

void gate_sums_merge(const float *sums, int64_t count, int64_t channels, int threads, float *total)
{
    const int64_t floats = SUM_ROWS * channels;
    PARALLEL_FOR(threads)
    for (int64_t first = 0; first < floats; first += MERGE_FLOATS) {
        const int64_t width = min64(MERGE_FLOATS, floats - first);
        double totals[MERGE_FLOATS] = {0};
        for (int64_t block = 0; block < count; block++) {
            for (int64_t i = 0; i < width; i++)
                totals[i] += sums[block * floats + first + i];
        }
        for (int64_t i = 0; i < width; i++)
            total[first + i] = (float)totals[i];
    }
}
