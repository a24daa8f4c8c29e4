#include "layers/conv/cpu_gemm.h"

#include "core/numeric.h"

/* A walk through the lookaheads, one cache line at a time. */
struct walk {
    const float *at, *row_end;
    int64_t rows_left;
    const struct lookahead *current, *last;
};

static void walk_to_next_row(struct walk *walk)
{
    while (walk->rows_left == 0 && walk->current != walk->last)
        walk->rows_left = (++walk->current)->rows;
    if (walk->rows_left == 0)
        return;
    const struct lookahead *area = walk->current;
    walk->at = area->data + (area->rows - walk->rows_left--) * area->stride;
    walk->row_end = walk->at + area->floats;
}

SIMD_INLINE void walk_ahead(struct walk *walk, int64_t lines)
{
    for (; lines > 0; lines--) {
        if (walk->at >= walk->row_end)
            walk_to_next_row(walk);
        if (walk->at >= walk->row_end)
            return;
        __builtin_prefetch(walk->at, 0, 2);
        walk->at += CACHE_LINE_FLOATS;
    }
}

/* `rows` and `vectors` are constants in each copy of this function. */
SIMD_INLINE void tile(const struct gemm *g, int rows, int vectors, const float *a, const float *b,
                      float *c)
{
    const int64_t a_row = g->a_row, a_depth = g->a_depth, b_depth = g->b_depth, c_row = g->c_row;
    vec sums[TILE_ROWS][TILE_VECTORS];
    UNROLLED
    for (int i = 0; i < rows; i++) {
        UNROLLED
        for (int j = 0; j < vectors; j++) {
            sums[i][j] = (vec){0};
            if (j * LANES % CACHE_LINE_FLOATS == 0)
                __builtin_prefetch(c + i * c_row + j * LANES, 1);
        }
    }
#pragma GCC unroll 2
    for (int64_t p = g->depth; p > 0; p--, a += a_depth, b += b_depth) {
        vec across[TILE_VECTORS];
        UNROLLED
        for (int j = 0; j < vectors; j++)
            across[j] = vec_load(b + j * LANES);
        UNROLLED
        for (int i = 0; i < rows; i++) {
            const vec down = vec_splat(a[i * a_row]);
            UNROLLED
            for (int j = 0; j < vectors; j++)
                sums[i][j] += down * across[j];
        }
    }
    const bool accumulate = g->accumulate;
    UNROLLED
    for (int i = 0; i < rows; i++) {
        UNROLLED
        for (int j = 0; j < vectors; j++)
            vec_put_part(c + i * c_row + j * LANES, LANES, sums[i][j], accumulate);
    }
}

/* The columns after the last whole panel. A ragged last vector goes through `edge`, so that no
 * tile has a partial store, which would push its sums out of the registers. */
SIMD_INLINE void narrow_tile(const struct gemm *g, int rows, int64_t columns, const float *a,
                             const float *b, float *c)
{
    float edge[TILE_ROWS * PANEL];
    struct gemm into = *g;
    const bool ragged = columns % LANES != 0;
    if (ragged) {
        into.c_row = PANEL;
        into.accumulate = false;
    }
    UNROLLED
    for (int vectors = 1; vectors <= TILE_VECTORS; vectors++) {
        if (ceil_div(columns, LANES) == vectors)
            tile(&into, rows, vectors, a, b, ragged ? edge : c);
    }
    for (int64_t i = 0; ragged && i < rows; i++) {
        for (int64_t j = 0; j < columns; j++)
            c[i * g->c_row + j] = edge[i * PANEL + j] + (g->accumulate ? c[i * g->c_row + j] : 0);
    }
}

SIMD_INLINE void band(const struct gemm *g, int rows, int64_t first_row, struct walk *walk,
                      int64_t lines)
{
    const float *a = g->a + first_row * g->a_row, *b = g->b;
    float *c = g->c + first_row * g->c_row;
    int64_t columns = g->columns;
    for (; columns >= PANEL; columns -= PANEL, b += g->b_panel, c += PANEL) {
        walk_ahead(walk, lines);
        tile(g, rows, TILE_VECTORS, a, b, c);
    }
    if (columns > 0) {
        walk_ahead(walk, lines);
        narrow_tile(g, rows, columns, a, b, c);
    }
}

static int64_t lines_for_each_tile(const struct gemm *g)
{
    int64_t lines = 0;
    for (int i = 0; i < COUNT_OF(g->next); i++)
        lines += g->next[i].rows * ceil_div(g->next[i].floats, CACHE_LINE_FLOATS);
    return lines ? ceil_div(lines, ceil_div(g->rows, TILE_ROWS) * ceil_div(g->columns, PANEL)) : 0;
}

void gemm_run(const struct gemm *gemm)
{
    const struct gemm g = *gemm;
    struct walk walk = {NULL, NULL, gemm->next[0].rows, gemm->next,
                        &gemm->next[COUNT_OF(g.next) - 1]};
    const int64_t lines = lines_for_each_tile(gemm);
    for (int64_t row = 0; row < g.rows;) {
        /* Fewer than four rows leave the arithmetic units idle, so 7 or 8 go as 4 and the rest. */
        const int64_t left = g.rows - row;
        const int64_t height = left == 7 || left == 8 ? 4 : min64(left, TILE_ROWS);
        UNROLLED
        for (int rows = TILE_ROWS; rows >= 1; rows--) {
            if (height == rows)
                band(&g, rows, row, &walk, lines);
        }
        row += height;
    }
}
