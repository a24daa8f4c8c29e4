/* The first half of batch norm's backward pass: the gradient g behind its ReLU, and g's sums. The
 * layer that writes the gradient may run it, on each block that is still in the cache. */
#ifndef LAYERS_BATCH_NORM_CPU_GATE_H
#define LAYERS_BATCH_NORM_CPU_GATE_H

#include "layers/batch_norm/cpu_rows.h"

#define gate_run PER_ISA(gate_run)
#define gate_sums_clear PER_ISA(gate_sums_clear)
#define gate_sums_merge PER_ISA(gate_sums_merge)

/* Sums of g and of g * (x - mean), as [SUM_ROWS][channels]. */
enum { SUM_PLAIN, SUM_WEIGHTED, SUM_ROWS };

/* The norm's own operands. Without a residual, x tells where the ReLU was shut, and y is unused. */
struct gate {
    int64_t channels;
    struct post_ops post_ops;
    const float *affine, *x, *y;
};

/* The gate that a layer took from the norm before its first input. */
static inline struct gate gate_of_reader(const struct layer *reader, const struct layer_call *call)
{
    return (struct gate){reader->inputs[0].c,
                         {.residual = reader->offered[0].residual, .relu = reader->offered[0].relu},
                         call->norms[0].saved,
                         call->norms[0].x,
                         call->inputs[0]};
}

/* g from dy, for the vector at offset `at`, where the norm's input is x. */
SIMD_INLINE vec gate_pass(struct gate gate, struct affine_vec map, vec x, vec dy, int64_t at,
                          int64_t left)
{
    if (!gate.post_ops.relu)
        return dy;
    const vec y = gate.post_ops.residual ? vec_load_part(gate.y + at, left) : affine_of(map, x);
    return vec_zero_where(y <= 0, dy);
}

/* Some channels of `count` pixels, which begin `step` apart from offset `first`. */
struct gate_rows {
    int64_t first, count, step;
    int64_t first_channel, channels;
};

/* Adds the rows' part to `sums`. Unless g is NULL, it is stored or added there; it may be dy. */
void gate_run(const struct gate *gate, struct gate_rows rows, const float *dy, float *g,
              bool accumulate, float *sums);

void gate_sums_clear(const struct gate *gate, int64_t first_channel, int64_t channels, float *sums);

/* Adds up `count` blocks' sums, in order and in double precision. `total` may be the first. */
void gate_sums_merge(const float *sums, int64_t count, int64_t channels, int threads, float *total);

#endif
