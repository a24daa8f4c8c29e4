/* What the passes of Winograd convolution share. */
#ifndef LAYERS_CONV_CPU_WINOGRAD_H
#define LAYERS_CONV_CPU_WINOGRAD_H

#include "layers/conv/cpu/winograd_tiles.h"

#define multiply_points PER_ISA(multiply_points)
#define winograd_cut_gradient PER_ISA(winograd_cut_gradient)
#define winograd_sum_gradient PER_ISA(winograd_sum_gradient)

/* Runs one product for each point, given the first point's and the steps of its A, B and C. The
 * tiles are its rows, or its depth if A is transposed. Operands that stay in the cache leave it
 * time to fetch the `images` that the transforms touch next. */
void multiply_points(struct gemm gemm, struct tile_rows rows, const int64_t step[3],
                     const struct lookahead images[2]);

struct gradient_cut winograd_cut_gradient(const struct weight_gradient *task);
void winograd_sum_gradient(const struct weight_gradient *task, struct gradient_item item,
                           float *scratch);

#endif
