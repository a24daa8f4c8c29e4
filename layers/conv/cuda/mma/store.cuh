/* Storing a tile of activations or of their gradients, and taking sums over its pixels. */
#ifndef LAYERS_CONV_CUDA_MMA_STORE_CUH
#define LAYERS_CONV_CUDA_MMA_STORE_CUH

#include "layers/conv/cuda/mma/tile.cuh"
#include "layers/cuda/batch_stats.cuh"
#include "layers/cuda/launch_2d.cuh"

/* A tile's sums pass through shared memory to be regrouped: mma leaves a thread two channels of
 * many pixels, and it takes back one vector of MY_ROWS pixels, so that a warp stores whole lines.
 *
 * The two halves of each vector lie in two padded planes, which keeps both sides off each other's
 * banks. The sums stay in fp32, so a result is rounded once. */
template <typename Tile> struct staging {
    static constexpr int VECS = Tile::N / VEC, ROW_JUMP = Tile::THREADS / VECS;
    static constexpr int MY_ROWS = Tile::M / ROW_JUMP;
    static constexpr int PITCH = Tile::N / 2 + 4, PLANE = Tile::M * PITCH + 16;
    static_assert(2 * PLANE * sizeof(float) <= Tile::SHARED_BYTES, "the planes must fit");

    static DEVICE int my_row(int i)
    {
        return (int)(threadIdx.x / VECS) + i * ROW_JUMP;
    }
    static DEVICE int my_vec()
    {
        return (int)(threadIdx.x % VECS);
    }

    /* Waits for all warps to be done with the operands, which the planes replace. */
    static DEVICE void put(const typename Tile::sums &sums)
    {
        __syncthreads();
        const int g = (int)(threadIdx.x % WARP_THREADS / 4), t = (int)(threadIdx.x % 4);
        float *const first = dynamic_shared<float>() + t / 2 * PLANE +
                             (Tile::warp_m() + g) * PITCH + Tile::warp_n() / 2 + t % 2 * 2;
#pragma unroll
        for (int m = 0; m < Tile::WARP_M / 16; m++) {
#pragma unroll
            for (int n = 0; n < Tile::WARP_N / 8; n++) {
                float *const to = first + 16 * m * PITCH + 4 * n;
                *(float2 *)to = {sums[m][n][0], sums[m][n][1]};
                *(float2 *)(to + 8 * PITCH) = {sums[m][n][2], sums[m][n][3]};
            }
        }
    }

    static DEVICE floats<VEC> take(int row)
    {
        const float *from = dynamic_shared<float>() + row * PITCH + 4 * my_vec();
        const float4 low = *(const float4 *)from, high = *(const float4 *)(from + PLANE);
        return {{low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w}};
    }
};

/* Stores a tile to out[pixels][vectors], of which the first `rows` rows exist. Row r goes to pixel
 * pixel_of(r), and `finish(sums, load(offset))` gives each vector that is stored. The sums must
 * have been staged. */
template <typename Tile, typename PixelOf, typename Load, typename Finish>
static DEVICE void store_tile(bf16x8 *out, int rows, int vecs, int first_vec, PixelOf pixel_of,
                              Load load, Finish finish)
{
    using Staging = staging<Tile>;
    const int vec = first_vec + Staging::my_vec();
    const int my_rows = vec < vecs ? rows : 0;

    /* All the loads are asked for at once, into the registers that the sums have just left. */
    uint32_t offsets[Staging::MY_ROWS];
    decltype(load(0)) loaded[Staging::MY_ROWS] = {};
#pragma unroll
    for (int i = 0; i < Staging::MY_ROWS; i++) {
        offsets[i] = pixel_of(Staging::my_row(i)) * vecs + vec;
        if (Staging::my_row(i) < my_rows)
            loaded[i] = load(offsets[i]);
    }
    __syncthreads();
#pragma unroll
    for (int i = 0; i < Staging::MY_ROWS; i++) {
        if (Staging::my_row(i) < my_rows)
            out[offsets[i]] = finish(Staging::take(Staging::my_row(i)), loaded[i]);
    }
}

static DEVICE bf16x8 load_addend(const bf16x8 *addend, uint32_t at)
{
    return addend ? addend[at] : bf16x8{};
}

/* Adds up the threads' sums for each vector of a tile, and says whether this thread has a total. */
template <typename Tile>
static DEVICE bool sum_over_tile(floats<2 * VEC> &sums, int vecs, int first_vec)
{
    using Staging = staging<Tile>;
    __syncthreads();
    sum_over_block(sums, dynamic_shared<float>(), (int)threadIdx.x, Staging::VECS, Tile::THREADS);
    return threadIdx.x < Staging::VECS && first_vec + Staging::my_vec() < vecs;
}

/* Takes the batch statistics of the tile that store_tile has just stored with no epilogue, from the
 * values as they were rounded, and leaves them in stats[2][channels]. */
template <typename Tile>
static DEVICE void take_tile_stats(float *stats, int rows, int vecs, int first_vec)
{
    using Staging = staging<Tile>;
    const auto stored = [](int row) { return widen(narrow<bf16x8>(Staging::take(row))); };
    const floats<VEC> pivot = stored(0);
    floats<2 *VEC> sums = {};
#pragma unroll 4
    for (int row = Staging::my_row(0); row < rows; row += Staging::ROW_JUMP)
        add_deviations(sums, stored(row), pivot);
    if (sum_over_tile<Tile>(sums, vecs, first_vec))
        store_band_stats(stats, vecs * VEC, first_vec + Staging::my_vec(), sums, pivot, rows);
}

#endif
