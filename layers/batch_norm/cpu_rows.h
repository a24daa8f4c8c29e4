/* Batch norm's work on one block of a [pixels][channels] matrix. Convolution calls it too, on each
 * block that it has just written and that is still in the cache. */
#ifndef LAYERS_BATCH_NORM_CPU_ROWS_H
#define LAYERS_BATCH_NORM_CPU_ROWS_H

#include "core/simd.h"
#include "layers/batch_norm/batch_norm.h"

#define affine_from_moments PER_ISA(affine_from_moments)
#define affine_apply PER_ISA(affine_apply)
#define moments_of_block PER_ISA(moments_of_block)
#define moments_merge PER_ISA(moments_merge)

struct block {
    int64_t first_row, rows;
    int64_t first_channel, channels;
    int64_t stride; /* all of the matrix's channels */
};

/* A per-channel map, [AFFINE_ROWS][channels]: y = (x - center) * scale + shift. Subtracting first
 * keeps the digits of a channel whose mean is far larger than its spread. */
enum { AFFINE_CENTER, AFFINE_SCALE, AFFINE_SHIFT, AFFINE_ROWS };

/* `norm` points at batch norm's parameters, in their declared order. */
void affine_from_moments(float *affine, int64_t channels, const void *const *norm,
                         const float *mean, const float *variance);

/* Forward and backward both get ReLU's input from here, so that they agree on its sign. */
SIMD_INLINE vec affine_of(const float *affine, int64_t stride, vec x, int64_t c, int64_t left)
{
    return (x - vec_load_part(affine + AFFINE_CENTER * stride + c, left)) *
               vec_load_part(affine + AFFINE_SCALE * stride + c, left) +
           vec_load_part(affine + AFFINE_SHIFT * stride + c, left);
}

/* y = tail(affine(x)). All pointers are to whole matrices, and y may be x. */
void affine_apply(const float *affine, struct tail tail, const float *x, const float *residual,
                  float *y, struct block block);

/* One block of rows' part in the moments, [PARTIAL_ROWS][channels]. */
enum { PARTIAL_COUNT, PARTIAL_MEAN, PARTIAL_SQUARES, PARTIAL_ROWS };

/* Fills the block's channels of `partial`. */
void moments_of_block(const float *x, struct block block, float *partial);

/* Joins `count` partials, in order and in double precision, into moments [2][channels]. */
void moments_merge(const float *partials, int64_t count, int64_t channels, int threads,
                   float *moments);

/* Sums over rows take this many at a time, which hides the latency of a sum kept in memory. */
enum { ROW_GROUP = 4 };

#endif
