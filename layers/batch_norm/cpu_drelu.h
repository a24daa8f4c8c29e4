/* The first half of batch norm's backward pass: the gradient g behind its ReLU, and g's sums. The
 * layer that writes the gradient may run it, on each block that is still in the cache. */
#ifndef LAYERS_BATCH_NORM_CPU_DRELU_H
#define LAYERS_BATCH_NORM_CPU_DRELU_H

#include "layers/batch_norm/cpu_rows.h"

#define drelu_run PER_ISA(drelu_run)
#define drelu_sums_clear PER_ISA(drelu_sums_clear)

/* Sums of g and of g * (x - mean), as [SUM_ROWS][channels]. */
enum { SUM_PLAIN, SUM_WEIGHTED, SUM_ROWS };

/* The norm's own operands. Without a residual, x tells where the ReLU was shut, and y is unused. */
struct drelu {
    int64_t channels;
    struct post_ops post_ops;
    const float *affine, *x, *y;
};

/* The dReLU that a layer took from the norm before its first input. */
static inline struct drelu drelu_of_consumer(const struct layer *consumer,
                                             const struct layer_call *call)
{
    return (struct drelu){
        consumer->inputs[0].c,
        {.residual = consumer->offered[0].residual, .relu = consumer->offered[0].relu},
        call->norms[0].saved,
        call->norms[0].x,
        call->inputs[0]};
}

/* g from dy, for the vector at offset `at`, where the norm's input is x. */
SIMD_INLINE vec drelu_pass(struct drelu drelu, struct affine_vec map, vec x, vec dy, int64_t at,
                           int64_t left)
{
    if (!drelu.post_ops.relu)
        return dy;
    const vec y = drelu.post_ops.residual ? vec_load_part(drelu.y + at, left) : affine_of(map, x);
    return vec_zero_where(y <= 0, dy);
}

/* Some channels of `count` pixels, which begin `step` apart from offset `first`. */
struct drelu_rows {
    int64_t first, count, step;
    int64_t first_channel, channels;
};

/* Adds the rows' part to `sums`. Unless g is NULL, it is stored or added there; it may be dy. */
void drelu_run(const struct drelu *drelu, struct drelu_rows rows, const float *dy, float *g,
               bool accumulate, float *sums);

void drelu_sums_clear(const struct drelu *drelu, int64_t first_channel, int64_t channels,
                      float *sums);

#endif
