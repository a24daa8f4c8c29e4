/* The register-blocked matrix product under every CPU convolution. */
#ifndef LAYERS_CONV_CPU_GEMM_H
#define LAYERS_CONV_CPU_GEMM_H

#include "core/simd.h"

#define gemm_run PER_ISA(gemm_run)

/* A tile of C stays in registers: 12 of the 16 that SSE and AVX2 have, or 24 of AVX-512's 32. */
enum { TILE_ROWS = 6, TILE_VECTORS = LANES == 16 ? 4 : 2, PANEL = TILE_VECTORS * LANES };

/* Rows of memory that the caller will read next. The product asks for them a few lines at a time,
 * so that they arrive while it computes. */
struct lookahead {
    const float *data;
    int64_t rows, floats, stride;
};

/* C [rows][columns] = A [rows][depth] x B [depth][columns], on the calling thread.
 *
 * A(i, p) is a[i * a_row + p * a_depth], so A may be transposed.
 * B(p, j) is b[j / PANEL * b_panel + p * b_depth + j % PANEL], so B may be packed in panels or be
 * an ordinary matrix. B is read in whole vectors: its rows must be padded to that length.
 *
 * Six rows of A stay in the first-level cache while all of B streams past, so B should fit the
 * second level. Each element is summed in order of depth. */
struct gemm {
    int64_t rows, columns, depth;
    const float *a;
    int64_t a_row, a_depth;
    const float *b;
    int64_t b_panel, b_depth;
    float *c;
    int64_t c_row;
    bool accumulate;
    struct lookahead next[2];
};

void gemm_run(const struct gemm *gemm);

/* A row length of at least `floats` whose multiples spread over the cache's sets: an odd number of
 * cache lines. */
static inline int64_t spread_stride(int64_t floats)
{
    return (((floats + CACHE_LINE_FLOATS - 1) / CACHE_LINE_FLOATS) | 1) * CACHE_LINE_FLOATS;
}

#endif
