/* The register-blocked matrix product under every CPU convolution. */
#ifndef LAYERS_CONV_CPU_GEMM_H
#define LAYERS_CONV_CPU_GEMM_H

#include "core/device.h"
#include "layers/conv/cpu/pairs.h"
#include "util/numeric.h"

#define gemm_run PER_ISA(gemm_run)
#define narrow_gemm_run PER_ISA(narrow_gemm_run)
#define amx_gemm_run PER_ISA(amx_gemm_run)
#define amx_agrees PER_ISA(amx_agrees)

/* A tile of C stays in registers: 12 of the 16 that SSE and AVX2 have, or 24 of the 32 of AVX-512
 * and NEON. */
enum { TILE_ROWS = 6, TILE_VECTORS = VECTOR_REGISTERS / 8, PANEL = TILE_VECTORS * LANES };
enum { LINE_BYTES = CACHE_LINE_FLOATS * sizeof(float) };

/* Rows of memory that the caller will read next. The product asks for them at an even pace, so that
 * they arrive while it computes. */
struct lookahead {
    const float *data;
    int64_t rows, floats, stride;
};

/* C [rows][columns] = A [rows][depth] x B [depth][columns], on the calling thread.
 *
 * A(i, p) is a[a_at[i] + p], or a[a_at[p] + i] if A is transposed. C(i, j) is c[c_at[i] + j].
 * B is packed in panels: B(p, j) is b[j / PANEL * b_panel + p * PANEL + j % PANEL]. It is read in
 * whole vectors, so its rows must be padded to that length.
 *
 * Six rows of A stay in the first-level cache while all of B streams past, so B should fit the
 * second level. Each element is summed in order of depth. */
struct gemm {
    int64_t rows, columns, depth;
    const float *a;
    const int64_t *a_at;
    bool a_transposed;
    const float *b;
    int64_t b_panel;
    float *c;
    const int64_t *c_at;
    bool accumulate;
    struct lookahead next[2];
    enum cpu_products products; /* but in fp32, A and B hold pairs, which the depth counts */
};

void gemm_run(const struct gemm *gemm);

/* Its part for a layer of 16 channels, where those are one vector. */
void narrow_gemm_run(const struct gemm *gemm);

static inline bool gemm_is_narrow(const struct gemm *g)
{
    return LANES == 16 && g->columns == LANES && g->products == PRODUCTS_FP32 &&
           (g->a_transposed ? g->rows : g->depth) == LANES;
}

/* Its part for PRODUCTS_AMX, where the rows of a transposed A must be evenly spaced. */
void amx_gemm_run(const struct gemm *gemm);

/* Whether the tiles give a small product as the vectors do. */
bool amx_agrees(void);

/* A row length of at least `floats` whose multiples spread over the cache's sets: an odd number of
 * cache lines. */
static inline int64_t spread_stride(int64_t floats)
{
    return (ceil_div(floats, CACHE_LINE_FLOATS) | 1) * CACHE_LINE_FLOATS;
}

/* The scratch that a table of `count` offsets takes. */
static inline int64_t table_floats(int64_t count)
{
    return round_up(2 * count, CACHE_LINE_FLOATS);
}

/* Fills a table with the offsets of rows `step` apart. */
static inline int64_t *table_of_steps(void *table, int64_t count, int64_t step)
{
    int64_t *at = table;
    for (int64_t i = 0; i < count; i++)
        at[i] = i * step;
    return at;
}

#endif
