/* A product with one vector of columns gives a tile too few sums to hide a multiply-add's latency,
 * and too little work to pay for its start. Here a square operand, B or C, stays in registers
 * through the whole product instead. The sums keep their order, and so their bits. */
#include "layers/conv/cpu/gemm.h"

enum { NARROW_ROWS = 8 };

/* Asks for the first run of each lookahead, in even steps of at most a cache line. */
struct pacer {
    const char *at[2];
    int64_t pace[2];
};

SIMD_INLINE struct pacer pacer_begin(const struct gemm *g, int64_t steps)
{
    struct pacer pacer;
    for (int i = 0; i < 2; i++) {
        const struct lookahead *area = &g->next[i];
        const int64_t rows = area->floats == area->stride ? area->rows : min64(area->rows, 1);
        const int64_t bytes = max64(0, rows) * max64(0, area->floats) * (int64_t)sizeof(float);
        pacer.at[i] = (const char *)(bytes > 0 ? area->data : g->b);
        pacer.pace[i] = min64(bytes / max64(1, steps), LINE_BYTES);
    }
    return pacer;
}

SIMD_INLINE void pacer_step(struct pacer *pacer)
{
    __builtin_prefetch(pacer->at[0] += pacer->pace[0], 0, 2);
    __builtin_prefetch(pacer->at[1] += pacer->pace[1], 0, 2);
}

SIMD_INLINE void narrow_rows(int rows, const struct gemm *g, int64_t row, const vec b[LANES],
                             struct pacer *pacer)
{
    const float *a[NARROW_ROWS];
    vec sums[NARROW_ROWS];
    UNROLLED
    for (int i = 0; i < rows; i++) {
        a[i] = opaque_address(g->a + g->a_at[row + i]);
        sums[i] = (vec){0};
    }
    UNROLLED
    for (int p = 0; p < LANES; p++) {
        if (p % max64(1, LANES / rows) == 0)
            pacer_step(pacer);
        UNROLLED
        for (int i = 0; i < rows; i++)
            sums[i] = vec_add_multiple(sums[i], a[i] + p, b[p]);
    }
    UNROLLED
    for (int i = 0; i < rows; i++)
        vec_put_part(g->c + g->c_at[row + i], LANES, sums[i], g->accumulate);
}

static void multiply_keeping_b(const struct gemm *gemm)
{
    const struct gemm g = *gemm;
    struct pacer pacer = pacer_begin(&g, g.rows);
    vec b[LANES];
    UNROLLED
    for (int64_t p = 0; p < LANES; p++)
        b[p] = vec_load(g.b + p * PANEL);
    int64_t row = 0;
    for (; row + NARROW_ROWS <= g.rows; row += NARROW_ROWS)
        narrow_rows(NARROW_ROWS, &g, row, b, &pacer);
    for (; row < g.rows; row++)
        narrow_rows(1, &g, row, b, &pacer);
}

static void multiply_keeping_c(const struct gemm *g)
{
    struct pacer pacer = pacer_begin(g, g->depth);
    vec sums[LANES] = {0};
    for (int64_t p = 0; p < g->depth; p++) {
        const float *a = opaque_address(g->a + g->a_at[p]);
        const vec b = vec_load(g->b + p * PANEL);
        pacer_step(&pacer);
        UNROLLED
        for (int i = 0; i < LANES; i++)
            sums[i] = vec_add_multiple(sums[i], a + i, b);
    }
    UNROLLED
    for (int i = 0; i < LANES; i++)
        vec_put_part(g->c + g->c_at[i], LANES, sums[i], g->accumulate);
}

void narrow_gemm_run(const struct gemm *g)
{
    (g->a_transposed ? multiply_keeping_c : multiply_keeping_b)(g);
}
