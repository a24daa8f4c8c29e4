/* The product of pairs on AMX's eight tile registers: two of A, two of B and four of C. A tile is
 * 16 rows of one vector. Where the instruction set lacks them, they are emulated. */
#include "layers/conv/cpu/gemm.h"
#include "layers/conv/cpu/panels.h"

enum { TILE = LANES, STRIP_ROWS = 2 * TILE, STRIP_DEPTH = 256 };

#if defined(SIMD_BF16) && !defined(__SANITIZE_ADDRESS__)

struct registers {
    uint8_t palette, start_row, reserved[14];
    uint16_t row_bytes[16];
    uint8_t rows[16];
};

static void tiles_begin(struct registers *config)
{
    *config = (struct registers){.palette = 1};
    for (int i = 0; i < 8; i++) {
        config->row_bytes[i] = sizeof(vec);
        config->rows[i] = TILE;
    }
    __asm__ volatile("ldtilecfg %0" : : "m"(*config));
}

#define TILES_END(all) __asm__ volatile("tilerelease")
#define TILE_ZERO(all, t) __asm__ volatile("tilezero %%tmm" #t : :)
#define TILE_LOAD(all, t, from, step)                  \
    __asm__ volatile("tileloadd (%0,%1,4), %%tmm" #t   \
                     :                                 \
                     : "r"(from), "r"((int64_t)(step)) \
                     : "memor"                         \
                       "y")
#define TILE_STORE(all, t, to, step)                     \
    __asm__ volatile("tilestored %%tmm" #t ", (%0,%1,4)" \
                     :                                   \
                     : "r"(to), "r"((int64_t)(step))     \
                     : "memory")
#define TILE_MULTIPLY(all, c, a, b) \
    __asm__ volatile("tdpbf16ps %%tmm" #b ", %%tmm" #a ", %%tmm" #c : :)

#else

struct registers {
    float tiles[8][TILE * TILE];
};

static void tiles_begin(struct registers *all)
{
}

static void copy_tile(float *to, int64_t to_step, const float *from, int64_t from_step)
{
    for (int64_t i = 0; i < TILE; i++)
        vec_store(to + i * to_step, vec_load(from + i * from_step));
}

static void multiply_tiles(float *c, const float *a, const float *b)
{
    for (int64_t i = 0; i < TILE; i++, c += TILE) {
        for (int64_t p = 0; p < TILE; p++)
            vec_store(c, vec_add_pairs(vec_load(c), vec_splat_pair(a++), vec_load(b + p * TILE)));
    }
}

#define TILES_END(all) (void)(all)
#define TILE_ZERO(all, t) memset((all)->tiles[t], 0, sizeof(all)->tiles[t])
#define TILE_LOAD(all, t, from, step) copy_tile((all)->tiles[t], TILE, from, step)
#define TILE_STORE(all, t, to, step) copy_tile(to, step, (all)->tiles[t], TILE)
#define TILE_MULTIPLY(all, c, a, b) \
    multiply_tiles((all)->tiles[c], (all)->tiles[a], (all)->tiles[b])

#endif

/* Tiles need evenly spaced rows and a whole depth, so A is copied, with zeros around it. */
struct strip {
    _Alignas(64) float a[STRIP_ROWS * STRIP_DEPTH];
    int64_t row, rows, first, depth, step; /* `first` and `depth` are along the depth */
};

static void copy_strip(const struct gemm *g, struct strip *strip)
{
    if (strip->rows < STRIP_ROWS || strip->depth < strip->step)
        memset(strip->a, 0, (size_t)(STRIP_ROWS * strip->step) * sizeof(float));
    if (g->a_transposed) {
        const int64_t *at = g->a_at + strip->first, step = strip->depth > 1 ? at[1] - at[0] : 0;
        matrix_transpose(
            (struct matrix){g->a + at[0] + strip->row, strip->depth, strip->rows, step}, strip->a,
            strip->step, false);
        return;
    }
    for (int64_t i = 0; i < strip->rows; i++)
        memcpy(strip->a + i * strip->step, g->a + g->a_at[strip->row + i] + strip->first,
               (size_t)strip->depth * sizeof(float));
}

/* Sums up to two vectors of columns, into c [STRIP_ROWS][2 * TILE]. */
static void multiply_strip(struct registers *all, const struct strip *strip, const float *b,
                           bool both, float *c)
{
    _Alignas(64) float tail[TILE * PANEL];
    TILE_ZERO(all, 0);
    TILE_ZERO(all, 1);
    TILE_ZERO(all, 2);
    TILE_ZERO(all, 3);
    for (int64_t p = 0; p < strip->depth; p += TILE, b += (int64_t)TILE * PANEL) {
        const bool whole = p + TILE <= strip->depth;
        for (int64_t i = 0; !whole && i < TILE; i++) {
            for (int64_t j = 0; j <= both; j++)
                vec_store(tail + i * PANEL + j * TILE,
                          p + i < strip->depth ? vec_load(b + i * PANEL + j * TILE) : (vec){0});
        }
        TILE_LOAD(all, 4, strip->a + p, strip->step);
        TILE_LOAD(all, 5, strip->a + TILE * strip->step + p, strip->step);
        TILE_LOAD(all, 6, whole ? b : tail, PANEL);
        TILE_MULTIPLY(all, 0, 4, 6);
        TILE_MULTIPLY(all, 2, 5, 6);
        if (!both)
            continue;
        TILE_LOAD(all, 7, (whole ? b : tail) + TILE, PANEL);
        TILE_MULTIPLY(all, 1, 4, 7);
        TILE_MULTIPLY(all, 3, 5, 7);
    }
    const int64_t step = STRIP_ROWS;
    TILE_STORE(all, 0, c, step);
    TILE_STORE(all, 1, c + TILE, step);
    TILE_STORE(all, 2, c + TILE * step, step);
    TILE_STORE(all, 3, c + TILE * step + TILE, step);
}

static void multiply_columns(struct registers *all, const struct gemm *g, const struct strip *strip)
{
    _Alignas(64) float c[STRIP_ROWS * STRIP_ROWS];
    for (int64_t column = 0; column < g->columns; column += STRIP_ROWS) {
        const int64_t columns = min64(STRIP_ROWS, g->columns - column);
        const float *b = g->b + column / PANEL * g->b_panel + strip->first * PANEL + column % PANEL;
        multiply_strip(all, strip, b, columns > TILE, c);
        for (int64_t i = 0; i < strip->rows; i++) {
            for (int64_t j = 0; j < columns; j += TILE)
                vec_put_part(g->c + g->c_at[strip->row + i] + column + j, columns - j,
                             vec_load(c + i * STRIP_ROWS + j), g->accumulate || strip->first > 0);
        }
    }
}

void amx_gemm_run(const struct gemm *g)
{
    _Alignas(64) struct registers all;
    struct strip strip;
    tiles_begin(&all);
    for (strip.row = 0; strip.row < g->rows; strip.row += STRIP_ROWS) {
        strip.rows = min64(STRIP_ROWS, g->rows - strip.row);
        for (strip.first = 0; strip.first < g->depth; strip.first += STRIP_DEPTH) {
            strip.depth = min64(STRIP_DEPTH, g->depth - strip.first);
            strip.step = round_up(strip.depth, TILE);
            copy_strip(g, &strip);
            multiply_columns(&all, g, &strip);
        }
    }
    TILES_END(&all);
}

/* Small whole numbers, so that every order of summing gives the same. */
bool amx_agrees(void)
{
    enum { ROWS = 37, DEPTH = 21, FLOATS = ROWS * PANEL };
    float values[2 * FLOATS], pairs[FLOATS], sums[2][FLOATS];
    int64_t at[ROWS];
    for (int i = 0; i < 2 * FLOATS; i++)
        values[i] = (float)(i * i % 23 - 11);
    pair_along(values, 2 * (int64_t)FLOATS, pairs);
    for (int i = 0; i < 2; i++)
        gemm_run(&(struct gemm){.rows = ROWS,
                                .columns = PANEL,
                                .depth = DEPTH,
                                .a = pairs,
                                .a_at = table_of_steps(at, ROWS, DEPTH),
                                .b = pairs,
                                .c = sums[i],
                                .c_at = table_of_steps((int64_t[ROWS]){0}, ROWS, PANEL),
                                .products = i ? PRODUCTS_AMX : PRODUCTS_BF16});
    int differing = 0;
    for (int i = 0; i < FLOATS; i++)
        differing += sums[0][i] != sums[1][i];
    return differing == 0;
}
