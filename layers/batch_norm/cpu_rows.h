/* Batch norm's work on one block of a [pixels][channels] matrix. Its neighbours call it too, on
 * each block that they have just written and that is still in the cache.
 *
 * Passes over memory go strictly in order. Going down a few rows at a time would keep the constants
 * in registers, but it defeats the prefetcher and takes twice as long. */
#ifndef LAYERS_BATCH_NORM_CPU_ROWS_H
#define LAYERS_BATCH_NORM_CPU_ROWS_H

#include "core/simd.h"
#include "layers/batch_norm/batch_norm.h"
#include "util/numeric.h"

#define affine_from_stats PER_ISA(affine_from_stats)
#define affine_apply PER_ISA(affine_apply)
#define stats_of_block PER_ISA(stats_of_block)
#define stats_merge PER_ISA(stats_merge)
#define sums_of_block PER_ISA(sums_of_block)
#define sums_merge PER_ISA(sums_merge)

struct block {
    int64_t first_row, rows;
    int64_t first_channel, channels;
    int64_t stride; /* all of the matrix's channels */
};

/* A per-channel map, [AFFINE_ROWS][channels]: y = (x - center) * scale + shift. Subtracting first
 * keeps the digits of a channel whose mean is far larger than its spread. */
enum { AFFINE_CENTER, AFFINE_SCALE, AFFINE_SHIFT, AFFINE_ROWS };

/* `norm` points at batch norm's parameters, in their declared order. */
void affine_from_stats(float *affine, int64_t channels, const void *const *norm, const float *mean,
                       const float *variance, double epsilon);

/* The map of one vector of channels. */
struct affine_vec {
    vec center, scale, shift;
};

SIMD_INLINE struct affine_vec affine_load(const float *affine, int64_t stride, int64_t c,
                                          int64_t left)
{
    return (struct affine_vec){vec_load_part(affine + AFFINE_CENTER * stride + c, left),
                               vec_load_part(affine + AFFINE_SCALE * stride + c, left),
                               vec_load_part(affine + AFFINE_SHIFT * stride + c, left)};
}

/* Forward and backward both get ReLU's input from here, so that they agree on its sign. */
SIMD_INLINE vec affine_of(struct affine_vec map, vec x)
{
    return (x - map.center) * map.scale + map.shift;
}

/* A batch norm that its consumer applies as it loads each value. */
struct applied_norm {
    int64_t channels; /* 0 if there is none */
    const float *affine;
    bool relu;
};

static inline struct applied_norm applied_norm_of(const struct layer *consumer, const void *saved)
{
    return (struct applied_norm){consumer->taken[0].prologue ? consumer->inputs[0].c : 0, saved,
                                 consumer->offered[0].relu};
}

SIMD_INLINE struct affine_vec norm_load(struct applied_norm norm, int64_t c, int64_t left)
{
    return affine_load(norm.affine, norm.channels, c, left);
}

SIMD_INLINE vec norm_apply(struct affine_vec map, bool relu, vec x)
{
    return relu ? vec_relu(affine_of(map, x)) : affine_of(map, x);
}

/* y = epilogue(affine(x)). All pointers are to whole matrices, and y may be x. */
void affine_apply(const float *affine, struct post_ops post_ops, const float *x,
                  const float *residual, float *y, struct block block);

/* One block of rows' part in the batch statistics, [PARTIAL_ROWS][channels]. */
enum { PARTIAL_COUNT, PARTIAL_MEAN, PARTIAL_SQUARES, PARTIAL_ROWS };

/* Fills the block's channels of `partial`. */
void stats_of_block(const float *x, struct block block, float *partial);

/* Joins `count` partials, in order and in double precision, into batch statistics [2][channels]. */
void stats_merge(const float *partials, int64_t count, int64_t channels, int threads, float *stats);

/* Sets sums[channels] to the sums down a block that has all of the channels. */
void sums_of_block(const float *x, struct block block, float *sums);

/* Adds up sums [count][floats], in order and in double precision. `total` may be the first. */
void sums_merge(const float *sums, int64_t count, int64_t floats, int threads, float *total);

#endif
