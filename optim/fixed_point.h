/* Sums that do not depend on who added what, or in which order. Each micro-batch's fp32 sums are
 * rounded once, to 64-bit fixed point, and from there on they are added as integers.
 *
 * A range with b fraction bits holds a mean over the global batch in steps of 2^-b, or up to twice
 * that where the batch is no power of two. Each micro-batch's own mean must be within 2^(62 - b),
 * so the totals cannot overflow, and whether a step is in range is the same on any ranks. */
#ifndef OPTIM_FIXED_POINT_H
#define OPTIM_FIXED_POINT_H

#include "optim/kernels.h"

enum {
    FIXED_BITS = 62,
    GRADIENT_FRACTION_BITS = 40,  /* 1e-12 is far below AdamW's epsilon; the limit is 4e6 */
    STATISTIC_FRACTION_BITS = 30, /* 1e-9 is far below batch norm's epsilon; the limit is 4e9 */
};

/* The flat gradients' ranges, in order. Status flags are plain sums over the ranks, in steps of
 * 2^-20. */
enum { FIXED_GRADIENTS, FIXED_STATISTICS, FIXED_STATUS_FLAGS, FIXED_RANGES };

struct fixed_point {
    struct device *device;
    const struct optimizer_kernels *kernels;
    float *gradients;
    int64_t *totals; /* on the device; after the ranges comes the mark that they are spoiled */
    int64_t count;   /* of the totals, all of which the ranks must add up */
    int64_t ends[FIXED_RANGES];
    float scales[FIXED_RANGES];
    float limit; /* of what one sample adds to a total */
};

/* Close it also after a failure. */
rondo_status fixed_point_open(struct device *device, float *gradients,
                              const int64_t ends[FIXED_RANGES], int64_t batch_size,
                              struct fixed_point *fixed);

/* Moves gradients [begin, end), which hold one micro-batch of `samples`, into the totals. */
rondo_status fixed_point_add(const struct fixed_point *fixed, int64_t begin, int64_t end,
                             int64_t samples);

/* Moves the totals back into the gradients. All become NaN if any was NaN or out of range. */
rondo_status fixed_point_finish(const struct fixed_point *fixed);

void fixed_point_close(struct fixed_point *fixed);

#endif
