/* One block's tile of a bf16 matrix product, on tensor cores: sums[M][N] = A[M][K] B[K][N].
 *
 * K is taken in *steps* of 64. While one step is multiplied, cp.async brings the next two into
 * shared memory. A *source* says where an operand's vectors lie in global memory; that is all that
 * makes the product a convolution. */
#ifndef LAYERS_CONV_CUDA_MMA_TILE_CUH
#define LAYERS_CONV_CUDA_MMA_TILE_CUH

#include "core/cuda/ptx.cuh"
#include "layers/cuda/vector.cuh"

constexpr int VEC = bf16x8::N, STEP = 64, STEP_VECS = STEP / VEC, STAGES = 3;

/* One ldmatrix loads a FRAGMENT x FRAGMENT square, which is one A or two Bs for an mma. */
constexpr int FRAGMENT = 16;

/* A tile of M x N, shared among WARPS_M x WARPS_N warps, of which BLOCKS fit on an H100's SM. */
template <int M_, int N_, int WARPS_M_, int WARPS_N_, int BLOCKS_> struct tile {
    static constexpr int M = M_, N = N_, WARPS_M = WARPS_M_, BLOCKS = BLOCKS_;
    static constexpr int THREADS = WARPS_M_ * WARPS_N_ * WARP_THREADS;
    static constexpr int WARP_M = M / WARPS_M_, WARP_N = N / WARPS_N_;
    static constexpr int STAGE_VECS = (M + N) * STEP_VECS;
    static constexpr int SHARED_BYTES = STAGES * STAGE_VECS * (int)sizeof(bf16x8);

    /* A warp's part, in mma's own 16 x 8 pieces. */
    using sums = float[WARP_M / 16][WARP_N / 8][4];

    /* Where this thread's warp begins in the tile. */
    static DEVICE int warp_m()
    {
        return (int)(threadIdx.x / WARP_THREADS % WARPS_M) * WARP_M;
    }
    static DEVICE int warp_n()
    {
        return (int)(threadIdx.x / WARP_THREADS / WARPS_M) * WARP_N;
    }
};

/* One step of one operand in shared memory. Its rows run the way they do in global memory: along K,
 * as [EXTENT][STEP], or across it, as [STEP][EXTENT].
 *
 * Both cp.async and ldmatrix reach eight vectors at once, along a row or down a column. Mixing the
 * row's number into the column's spreads either eight over all 32 banks. */
template <int THREADS, int EXTENT, bool ALONG_K_> struct panel {
    static constexpr bool ALONG_K = ALONG_K_;
    static constexpr int ROWS = ALONG_K ? EXTENT : STEP, COLUMNS = (ALONG_K ? STEP : EXTENT) / VEC;
    static_assert(COLUMNS == 4 || COLUMNS % 8 == 0, "the swizzle has no other form");

    /* A thread copies MY_ROWS x MY_COLUMNS vectors, ROW_JUMP and COLUMN_JUMP apart. */
    static constexpr int COLUMN_JUMP = COLUMNS < 8 ? COLUMNS : 8, ROW_JUMP = THREADS / COLUMN_JUMP;
    static constexpr int MY_ROWS = ROWS / ROW_JUMP, MY_COLUMNS = COLUMNS / COLUMN_JUMP;
    static_assert(ROWS % ROW_JUMP == 0 && ROW_JUMP % 8 == 0, "a jump must keep the swizzle");

    static DEVICE int my_row(int i)
    {
        return (int)(threadIdx.x / COLUMN_JUMP) + i * ROW_JUMP;
    }
    static DEVICE int my_column(int j)
    {
        return (int)(threadIdx.x % COLUMN_JUMP) + j * COLUMN_JUMP;
    }
    static DEVICE int place(int row, int column)
    {
        return row * COLUMNS + (column ^ (COLUMNS == 4 ? row >> 1 & 3 : row & 7));
    }

    static DEVICE int my_place(int i, int j)
    {
        return place(my_row(0), my_column(0)) + i * ROW_JUMP * COLUMNS + j * COLUMN_JUMP;
    }

    /* Starts to copy tensor[offset] to this thread's vector (i, j); or zeros, with any offset. */
    static DEVICE void copy(bf16x8 *shared, int i, int j, const bf16x8 *tensor, uint32_t offset,
                            bool valid)
    {
        cp_async(shared + my_place(i, j), tensor + offset, valid);
    }

    /* The row that this lane gives ldmatrix for the fragment at `origin` of M or N, and 0 of K. mma
     * wants A's four 8 x 8 quarters with K changing last, and B's with K changing first. */
    template <bool IS_A> static DEVICE int fragment_place(int origin)
    {
        const int lane = (int)(threadIdx.x % WARP_THREADS);
        const int row = IS_A == ALONG_K ? lane % 16 : lane % 8 + lane / 16 * 8;
        const int column = IS_A == ALONG_K ? lane / 16 : lane / 8 % 2;
        return ALONG_K ? place(origin + row, column) : place(row, origin / VEC + column);
    }

    /* Loads the fragment that is `index` fragments on in M or N from `first`, and `k` on in K. */
    static DEVICE void load(uint32_t (&fragment)[4], const bf16x8 *shared, int first, int index,
                            int k)
    {
        constexpr int DOWN = FRAGMENT * COLUMNS, ACROSS = FRAGMENT / VEC;
        if constexpr (ALONG_K)
            ldmatrix_x4(fragment, shared + (first ^ k * ACROSS) + index * DOWN);
        else
            ldmatrix_x4_trans(fragment, shared + (first ^ index * ACROSS) + k * DOWN);
    }
};

/* A warp's operands for 16 of K. */
template <typename Tile> struct fragments {
    uint32_t a[Tile::WARP_M / FRAGMENT][4], b[Tile::WARP_N / FRAGMENT][4];
};

template <typename Tile>
static DEVICE void multiply_fragments(typename Tile::sums &sums, const fragments<Tile> &from)
{
#pragma unroll
    for (int m = 0; m < Tile::WARP_M / FRAGMENT; m++) {
#pragma unroll
        for (int n = 0; n < Tile::WARP_N / FRAGMENT; n++) {
            mma_m16n8k16(sums[m][2 * n], from.a[m], from.b[n][0], from.b[n][1]);
            mma_m16n8k16(sums[m][2 * n + 1], from.a[m], from.b[n][2], from.b[n][3]);
        }
    }
}

/* A block's way through the steps. A source has a `Panel` type, and a copy(shared, step) that
 * starts this thread's share of a step. A's also has a finish(shared, step), which may change that
 * share once it has arrived, before any other thread sees it. */
template <typename Tile, typename A, typename B> struct pipeline {
    static constexpr int B_PLACE = Tile::M * STEP_VECS, SLICES = STEP / FRAGMENT;
    A &a;
    const B &b;
    const int a_first = A::Panel::template fragment_place<true>(Tile::warp_m());
    const int b_first = B::Panel::template fragment_place<false>(Tile::warp_n());
    int stage = 0, free_stage = STAGES - 1;
    fragments<Tile> slices[2] = {};

    static DEVICE bf16x8 *memory_of(int index)
    {
        return dynamic_shared<bf16x8>() + index * Tile::STAGE_VECS;
    }

    DEVICE void load_slice(int k)
    {
#pragma unroll
        for (int m = 0; m < Tile::WARP_M / FRAGMENT; m++)
            A::Panel::load(slices[k % 2].a[m], memory_of(stage), a_first, m, k);
#pragma unroll
        for (int n = 0; n < Tile::WARP_N / FRAGMENT; n++)
            B::Panel::load(slices[k % 2].b[n], memory_of(stage) + B_PLACE, b_first, n, k);
    }

    /* Every step commits a group, even an empty one, so that counting groups counts steps. */
    DEVICE void await_stage(int step)
    {
        cp_async_wait<STAGES - 2>();
        a.finish(memory_of(stage), step);
        __syncthreads();
        load_slice(0);
    }

    DEVICE void fill(int begin, int end)
    {
#pragma unroll 1
        for (int i = 0; i < STAGES - 1; i++) {
            if (begin + i < end) {
                a.copy(memory_of(i), begin + i);
                b.copy(memory_of(i) + B_PLACE, begin + i);
            }
            cp_async_commit();
        }
        await_stage(begin);
    }

    /* Each slice is loaded while the one before it is multiplied, also across steps. So a step's
     * barrier comes after its last load, and frees its stage for the next step to refill.
     *
     * A step that refills has no branch, which lets the compiler put the copies' arithmetic in the
     * gaps between the products. */
    template <bool REFILL> DEVICE void run_step(typename Tile::sums &sums, int step, int end)
    {
#pragma unroll
        for (int k = 0; k < SLICES; k++) {
            if (k + 1 < SLICES) {
                load_slice(k + 1);
            } else if (REFILL || step + 1 < end) {
                cp_async_commit();
                free_stage = stage;
                stage = stage + 1 < STAGES ? stage + 1 : 0;
                await_stage(step + 1);
            }
            if (REFILL && k == 0)
                a.copy(memory_of(free_stage), step + STAGES - 1);
            if (REFILL && k == 1)
                b.copy(memory_of(free_stage) + B_PLACE, step + STAGES - 1);
            multiply_fragments<Tile>(sums, slices[k % 2]);
        }
    }
};

/* Adds steps `begin` to `end` of the product to `sums`. On return no copy is in flight, but other
 * warps may still be reading shared memory. */
template <typename Tile, typename A, typename B>
static DEVICE void multiply_tile(typename Tile::sums &sums, A a, const B &b, int begin, int end)
{
    if (begin >= end)
        return;
    pipeline<Tile, A, B> pipe = {a, b};
    pipe.fill(begin, end);
    int step = begin;
#pragma unroll 1
    for (; step + STAGES - 1 < end; step++)
        pipe.template run_step<true>(sums, step, end);
#pragma unroll 1
    for (; step < end; step++)
        pipe.template run_step<false>(sums, step, end);
}

#endif
