/* The inner loop holds loads, multiply-adds and next to nothing else. Every other instruction costs
 * time where the core's second hardware thread takes half of the slots. */
#include "layers/conv/cpu/gemm.h"

/* Steps of depth in one pass of the inner loop, which fetches at most a cache line for each walk.
 * AVX-512's steps do more, and eight of them would let Winograd's next images arrive too slowly. */
enum { ROUND = LANES == 16 ? 4 : 8 };

/* A walk through a lookahead, which advances by `pace` bytes in each round. Where a line a round
 * is too few, as for a 1x1 layer of 256 channels to 64, each tile first asks for `surplus` bytes.
 */
struct walk {
    const char *at, *row_end;
    int64_t pace, surplus, rows_left, row_bytes, stride_bytes;
};

SIMD_INLINE struct walk walk_begin(const struct gemm *g, const struct lookahead *area)
{
    const int64_t rounds = g->depth / ROUND, unit = sizeof(float);
    if (area->rows <= 0 || area->floats <= 0 || rounds == 0)
        return (struct walk){.at = (const char *)g->b, .row_end = (const char *)(g->b + 1)};
    const bool one_run = area->floats == area->stride;
    const int64_t rows = one_run ? 1 : area->rows;
    const int64_t row_bytes = (one_run ? area->rows : 1) * area->floats * unit;
    const int64_t tiles = ceil_div(g->rows, TILE_ROWS) * ceil_div(g->columns, PANEL);
    const int64_t pace = ceil_div(row_bytes, (rows == 1 ? tiles : max64(1, tiles / rows)) * rounds);
    const char *first = (const char *)area->data;
    const int64_t surplus = max64(0, min64(pace - LINE_BYTES, LINE_BYTES)) * rounds;
    return (struct walk){first,    first + row_bytes, min64(pace, LINE_BYTES), surplus,
                         rows - 1, row_bytes,         area->stride * unit};
}

SIMD_INLINE void walk_to(struct walk *walk, const char *at)
{
    if (__builtin_expect(at < walk->row_end, 1)) {
        walk->at = at;
    } else if (walk->rows_left-- > 0) {
        walk->row_end += walk->stride_bytes;
        walk->at = walk->row_end - walk->row_bytes;
    } else {
        walk->pace = walk->surplus = 0;
    }
}

SIMD_INLINE const char *walk_past_surplus(const struct walk *walk)
{
    const char *at = walk->at;
    for (int64_t left = walk->surplus; left > 0; left -= LINE_BYTES)
        __builtin_prefetch(at += LINE_BYTES, 0, 2);
    return at;
}

/* A constant in each copy of the functions that take it. */
struct form {
    int rows, vectors;
    bool transposed, paired;
};

/* Depth p + step, where `b` is at p. `a` holds the rows' addresses, or if A is transposed, the
 * first row's alone. */
SIMD_INLINE void multiply_step(struct form form, const float *const *a, const int64_t *a_at,
                               const float *b, int64_t p, int64_t step,
                               vec sums[TILE_ROWS][TILE_VECTORS])
{
    vec across[TILE_VECTORS];
    UNROLLED
    for (int64_t j = 0; j < form.vectors; j++)
        across[j] = vec_load(b + step * PANEL + j * LANES);
    UNROLLED
    for (int64_t i = 0; i < form.rows; i++) {
        const float *from = form.transposed ? a[0] + (a_at + p)[step] + i : a[i] + p + step;
        if (form.vectors == 1 && !form.paired) {
            sums[i][0] = vec_add_multiple(sums[i][0], from, across[0]);
            continue;
        }
        const vec down = form.paired ? vec_splat_pair(from) : vec_splat(*from);
        UNROLLED
        for (int64_t j = 0; j < form.vectors; j++)
            sums[i][j] = form.paired ? vec_add_pairs(sums[i][j], down, across[j])
                                     : vec_add_product(sums[i][j], down, across[j]);
    }
}

SIMD_INLINE void multiply_tile(struct form form, const struct gemm *g, int64_t row, const float *b,
                               float *c, struct walk walks[2])
{
    const int64_t *a_at = g->a_at, *c_at = g->c_at + row, depth = g->depth;
    const float *a[TILE_ROWS];
    vec sums[TILE_ROWS][TILE_VECTORS];
    UNROLLED
    for (int64_t i = 0; i < form.rows; i++) {
        a[i] = g->a + (form.transposed ? row : a_at[row + i]);
        UNROLLED
        for (int64_t j = 0; j < form.vectors; j++) {
            sums[i][j] = (vec){0};
            if (j * LANES % CACHE_LINE_FLOATS == 0)
                __builtin_prefetch(c + c_at[i] + j * LANES, 1);
        }
    }
    const char *first = walk_past_surplus(&walks[0]), *second = walk_past_surplus(&walks[1]);
    int64_t p = 0;
    for (; (!form.paired || HAS_PAIRS) && p <= depth - ROUND;
         p += ROUND, b += (int64_t)ROUND * PANEL) {
        __builtin_prefetch(first += walks[0].pace, 0, 2);
        __builtin_prefetch(second += walks[1].pace, 0, 2);
        UNROLLED
        for (int64_t step = 0; step < ROUND; step++)
            multiply_step(form, a, a_at, b, p, step, sums);
        /* Keeps one index, where GCC would advance six addresses. */
        __asm__("" : "+r"(p));
    }
#pragma GCC unroll 1
    for (; p < depth; p++, b += PANEL)
        multiply_step(form, a, a_at, b, p, 0, sums);
    walk_to(&walks[0], first);
    walk_to(&walks[1], second);

    const bool accumulate = g->accumulate;
    UNROLLED
    for (int64_t i = 0; i < form.rows; i++) {
        float *to = c + c_at[i];
        UNROLLED
        for (int64_t j = 0; j < form.vectors; j++)
            vec_put_part(to + j * LANES, LANES, sums[i][j], accumulate);
    }
}

/* One function for each form of tile. Apart, each has all the registers to itself; inlined in the
 * loops below, their addresses spill. Forms wider than this instruction set's are never called. */
typedef void tile_function(const struct gemm *g, int64_t row, const float *b, float *c,
                           struct walk walks[2]);

#define DEFINE_TILE(rows, vectors, way)                                                            \
    static void tile_##rows##x##vectors##_##way(const struct gemm *g, int64_t row, const float *b, \
                                                float *c, struct walk walks[2])                    \
    {                                                                                              \
        if ((vectors) <= TILE_VECTORS)                                                             \
            multiply_tile((struct form){rows, vectors, (way) % 2, (way) / 2}, g, row, b, c,        \
                          walks);                                                                  \
    }
#define NAME_TILE(rows, vectors, way) \
    [way][(rows)-1][(vectors)-1] = tile_##rows##x##vectors##_##way,
#define EACH_WAY(DO, rows, vectors) \
    DO(rows, vectors, 0) DO(rows, vectors, 1) DO(rows, vectors, 2) DO(rows, vectors, 3)
#define EACH_WIDTH(DO, rows) \
    EACH_WAY(DO, rows, 1) EACH_WAY(DO, rows, 2) EACH_WAY(DO, rows, 3) EACH_WAY(DO, rows, 4)
#define EACH_TILE(DO) \
    EACH_WIDTH(DO, 1) \
    EACH_WIDTH(DO, 2) EACH_WIDTH(DO, 3) EACH_WIDTH(DO, 4) EACH_WIDTH(DO, 5) EACH_WIDTH(DO, 6)

EACH_TILE(DEFINE_TILE)
static tile_function *const tiles[4][TILE_ROWS][4] = {EACH_TILE(NAME_TILE)};

/* By their count of vectors, less one. */
static tile_function *const *tiles_of(const struct gemm *g, int64_t rows)
{
    return tiles[g->a_transposed + 2 * (g->products != PRODUCTS_FP32)][rows - 1];
}

/* A last, partial panel goes through `edge`, so that no tile has a partial store. */
static void ragged_tile(const struct gemm *g, int64_t row, int64_t rows, const float *b, float *c,
                        struct walk walks[2])
{
    const int64_t columns = g->columns % PANEL;
    float edge[TILE_ROWS * PANEL];
    int64_t edge_at[TILE_ROWS];
    struct gemm into_edge = *g;
    into_edge.a += g->a_transposed ? row : 0;
    into_edge.a_at += g->a_transposed ? 0 : row;
    into_edge.c_at = table_of_steps(edge_at, TILE_ROWS, PANEL);
    into_edge.accumulate = false;
    tiles_of(g, rows)[columns / LANES](&into_edge, 0, b, edge, walks);
    for (int64_t i = 0; i < rows; i++) {
        for (int64_t j = 0; j < columns; j += LANES)
            vec_put_part(c + g->c_at[row + i] + j, columns - j, vec_load(edge + i * PANEL + j),
                         g->accumulate);
    }
}

/* All columns of the rows [row, end), in tiles of `rows` rows. */
static void multiply_rows(const struct gemm *g, int64_t row, int64_t end, int64_t rows,
                          struct walk walks[2])
{
    const int64_t rest = g->columns % PANEL, b_panel = g->b_panel;
    const float *whole_end = g->c + g->columns - rest;
    tile_function *const *widths = row < end ? tiles_of(g, rows) : NULL;
    for (; row < end; row += rows) {
        const float *b = g->b;
        float *c = g->c;
        for (; c < whole_end; b += b_panel, c += PANEL)
            widths[TILE_VECTORS - 1](g, row, b, c, walks);
        if (rest % LANES != 0)
            ragged_tile(g, row, rows, b, c, walks);
        else if (rest > 0)
            widths[rest / LANES - 1](g, row, b, c, walks);
    }
}

/* Rows are dealt evenly among the tiles, since a short tile leaves the arithmetic units idle. */
void gemm_run(const struct gemm *g)
{
    if (g->rows == 0)
        return;
    if (g->products == PRODUCTS_AMX) {
        amx_gemm_run(g);
        return;
    }
    if (gemm_is_narrow(g)) {
        narrow_gemm_run(g);
        return;
    }
    struct walk walks[] = {walk_begin(g, &g->next[0]), walk_begin(g, &g->next[1])};
    const int64_t down = ceil_div(g->rows, TILE_ROWS), rows = g->rows / down;
    const int64_t in_taller_tiles = g->rows % down * (rows + 1);
    multiply_rows(g, 0, in_taller_tiles, rows + 1, walks);
    multiply_rows(g, in_taller_tiles, g->rows, rows, walks);
}
