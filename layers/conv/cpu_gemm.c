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
    for (int64_t i = 0; i < rows; i++) {
        UNROLLED
        for (int64_t j = 0; j < vectors; j++) {
            sums[i][j] = (vec){0};
            if (j * LANES % CACHE_LINE_FLOATS == 0)
                __builtin_prefetch(c + i * c_row + j * LANES, 1);
        }
    }
    int64_t steps = g->depth;
#pragma GCC unroll 2
    do {
        vec across[TILE_VECTORS];
        UNROLLED
        for (int64_t j = 0; j < vectors; j++)
            across[j] = vec_load(b + j * LANES);
        UNROLLED
        for (int64_t i = 0; i < rows; i++) {
            const vec down = vec_splat(a[i * a_row]);
            UNROLLED
            for (int64_t j = 0; j < vectors; j++)
                sums[i][j] += down * across[j];
        }
        a += a_depth;
        b += b_depth;
    } while (--steps > 0);
    const bool accumulate = g->accumulate;
    UNROLLED
    for (int64_t i = 0; i < rows; i++, c += c_row) {
        UNROLLED
        for (int64_t j = 0; j < vectors; j++)
            vec_put_part(c + j * LANES, LANES, sums[i][j], accumulate);
    }
}

/* One function for each size of tile. Apart, each has all the registers to itself; inlined in the
 * loops below, their addresses spill. Sizes wider than this instruction set's are never called. */
typedef void tile_function(const struct gemm *g, const float *a, const float *b, float *c);

#define DEFINE_TILE(rows, vectors)                                                            \
    static void tile_##rows##x##vectors(const struct gemm *g, const float *a, const float *b, \
                                        float *c)                                             \
    {                                                                                         \
        if ((vectors) <= TILE_VECTORS)                                                        \
            tile(g, rows, vectors, a, b, c);                                                  \
    }
#define NAME_TILE(rows, vectors) [(rows)-1][(vectors)-1] = tile_##rows##x##vectors,
#define EACH_WIDTH(DO, rows) DO(rows, 1) DO(rows, 2) DO(rows, 3) DO(rows, 4)
#define EACH_TILE(DO) \
    EACH_WIDTH(DO, 1) \
    EACH_WIDTH(DO, 2) EACH_WIDTH(DO, 3) EACH_WIDTH(DO, 4) EACH_WIDTH(DO, 5) EACH_WIDTH(DO, 6)

EACH_TILE(DEFINE_TILE)
static tile_function *const tiles[TILE_ROWS][4] = {EACH_TILE(NAME_TILE)};

/* Columns that end inside a vector go through `edge`, so that no tile has a partial store. */
static void ragged_tile(const struct gemm *g, int64_t rows, int64_t columns, const float *a,
                        const float *b, float *c)
{
    float edge[TILE_ROWS * PANEL];
    struct gemm into_edge = *g;
    into_edge.c_row = PANEL;
    into_edge.accumulate = false;
    tiles[rows - 1][columns / LANES](&into_edge, a, b, edge);
    for (int64_t i = 0; i < rows; i++) {
        for (int64_t j = 0; j < columns; j += LANES)
            vec_put_part(c + i * g->c_row + j, columns - j, vec_load(edge + i * PANEL + j),
                         g->accumulate);
    }
}

static int64_t lines_for_each_tile(const struct gemm *g)
{
    int64_t lines = 0;
    for (int i = 0; i < COUNT_OF(g->next); i++)
        lines += g->next[i].rows * ceil_div(g->next[i].floats, CACHE_LINE_FLOATS);
    return lines ? ceil_div(lines, ceil_div(g->rows, TILE_ROWS) * ceil_div(g->columns, PANEL)) : 0;
}

void gemm_run(const struct gemm *g)
{
    struct walk walk = {NULL, NULL, g->next[0].rows, g->next, &g->next[COUNT_OF(g->next) - 1]};
    const int64_t lines = lines_for_each_tile(g);
    for (int64_t row = 0, rows = 0; row < g->rows; row += rows) {
        /* Fewer than four rows leave the arithmetic units idle, so 7 or 8 go as 4 and the rest. */
        const int64_t left = g->rows - row;
        rows = left == 7 || left == 8 ? 4 : min64(left, TILE_ROWS);
        const float *a = g->a + row * g->a_row, *b = g->b;
        float *c = g->c + row * g->c_row;
        for (int64_t columns = g->columns; columns > 0;
             columns -= PANEL, b += g->b_panel, c += PANEL) {
            walk_ahead(&walk, lines);
            if (columns >= PANEL)
                tiles[rows - 1][TILE_VECTORS - 1](g, a, b, c);
            else if (columns % LANES == 0)
                tiles[rows - 1][columns / LANES - 1](g, a, b, c);
            else
                ragged_tile(g, rows, columns, a, b, c);
        }
    }
}
