#include "layers/batch_norm/cpu_rows.h"

#include "core/parallel.h"

#include <math.h>

void affine_from_stats(float *affine, int64_t channels, const void *const *norm, const float *mean,
                       const float *variance, double epsilon)
{
    const float *weight = norm[NORM_WEIGHT], *bias = norm[NORM_BIAS];
    for (int64_t c = 0; c < channels; c++) {
        affine[AFFINE_CENTER * channels + c] = mean[c];
        affine[AFFINE_SCALE * channels + c] = (float)(weight[c] / sqrt(variance[c] + epsilon));
        affine[AFFINE_SHIFT * channels + c] = bias[c];
    }
}

SIMD_INLINE void apply_step(const float *affine, int64_t stride, struct post_ops post_ops,
                            const float *x, const float *residual, float *y, int64_t c,
                            int64_t left)
{
    vec value = affine_of(affine_load(affine, stride, c, left), vec_load_part(x + c, left));
    if (post_ops.residual)
        value += vec_load_part(residual + c, left);
    vec_store_part(y + c, left, post_ops.relu ? vec_relu(value) : value);
}

void affine_apply(const float *affine, struct post_ops post_ops, const float *x,
                  const float *residual, float *y, struct block block)
{
    for (int64_t row = block.first_row; row < block.first_row + block.rows; row++) {
        const int64_t at = row * block.stride + block.first_channel;
        FOR_EACH_VECTOR(block.channels, apply_step, affine + block.first_channel, block.stride,
                        post_ops, x + at, post_ops.residual ? residual + at : NULL, y + at);
    }
}

/* Sums take this many rows at a time, which hides the latency of a sum kept in memory. */
enum { ROW_GROUP = 4 };

SIMD_INLINE void sum_step(const float *x, int rows, int64_t stride, const float *pivot, float *sums,
                          float *squares, int64_t c, int64_t left)
{
    const vec origin = vec_load_part(pivot + c, left);
    vec sum = {0}, square = {0};
    UNROLLED
    for (int row = 0; row < rows; row++) {
        const vec offset = vec_load_part(x + row * stride + c, left) - origin;
        sum += offset;
        square += offset * offset;
    }
    vec_put_part(sums + c, left, sum, true);
    vec_put_part(squares + c, left, square, true);
}

/* Values are summed as offsets from the block's first row, so a large mean cancels no digits. */
void stats_of_block(const float *x, struct block block, float *partial)
{
    const int64_t stride = block.stride;
    const float *pivot = x + block.first_row * stride + block.first_channel;
    partial += block.first_channel;
    float *means = partial + PARTIAL_MEAN * stride, *squares = partial + PARTIAL_SQUARES * stride;
    memset(means, 0, (size_t)block.channels * sizeof *means);
    memset(squares, 0, (size_t)block.channels * sizeof *squares);

    int64_t row = 0;
    for (; row + ROW_GROUP <= block.rows; row += ROW_GROUP)
        FOR_EACH_VECTOR(block.channels, sum_step, pivot + row * stride, ROW_GROUP, stride, pivot,
                        means, squares);
    for (; row < block.rows; row++)
        FOR_EACH_VECTOR(block.channels, sum_step, pivot + row * stride, 1, stride, pivot, means,
                        squares);

    const float count = (float)block.rows;
#pragma omp simd
    for (int64_t c = 0; c < block.channels; c++) {
        const float offset = means[c] / count;
        partial[PARTIAL_COUNT * stride + c] = count;
        squares[c] -= means[c] * offset;
        means[c] = pivot[c] + offset;
    }
}

enum { MERGE_CHANNELS = 64 };

static void merge_channels(const float *partials, int64_t count, int64_t stride, int64_t width,
                           float *stats)
{
    double total[MERGE_CHANNELS] = {0}, sum[MERGE_CHANNELS] = {0}, squares[MERGE_CHANNELS] = {0};
    const float *pivot = partials + PARTIAL_MEAN * stride;
    for (int64_t i = 0; i < count; i++) {
        const float *partial = partials + i * PARTIAL_ROWS * stride;
        for (int64_t c = 0; c < width; c++) {
            const double rows = partial[PARTIAL_COUNT * stride + c];
            const double offset = (double)partial[PARTIAL_MEAN * stride + c] - pivot[c];
            total[c] += rows;
            sum[c] += rows * offset;
            squares[c] += partial[PARTIAL_SQUARES * stride + c] + rows * offset * offset;
        }
    }
    for (int64_t c = 0; c < width; c++) {
        const double offset = sum[c] / total[c], variance = squares[c] / total[c] - offset * offset;
        stats[c] = (float)(pivot[c] + offset);
        stats[stride + c] = variance < 0 ? 0 : (float)variance;
    }
}

void stats_merge(const float *partials, int64_t count, int64_t channels, int threads, float *stats)
{
    PARALLEL_FOR(threads)
    for (int64_t c = 0; c < channels; c += MERGE_CHANNELS)
        merge_channels(partials + c, count, channels, min64(MERGE_CHANNELS, channels - c),
                       stats + c);
}

SIMD_INLINE void add_step(const float *x, float *sums, bool accumulate, int64_t c, int64_t left)
{
    vec_put_part(sums + c, left, vec_load_part(x + c, left), accumulate);
}

void sums_of_block(const float *x, struct block block, float *sums)
{
    x += block.first_row * block.stride;
    for (int64_t row = 0; row < block.rows; row++)
        FOR_EACH_VECTOR(block.channels, add_step, x + row * block.stride, sums, row > 0);
}

void sums_merge(const float *sums, int64_t count, int64_t floats, int threads, float *total)
{
    PARALLEL_FOR(threads)
    for (int64_t first = 0; first < floats; first += MERGE_CHANNELS) {
        const int64_t width = min64(MERGE_CHANNELS, floats - first);
        double totals[MERGE_CHANNELS] = {0};
        for (int64_t block = 0; block < count; block++) {
            for (int64_t i = 0; i < width; i++)
                totals[i] += sums[block * floats + first + i];
        }
        for (int64_t i = 0; i < width; i++)
            total[first + i] = (float)totals[i];
    }
}
