/* The implicit-GEMM kernels: one for each pass, as templates on the tile.
 *
 * Blocks are numbered along N first, so those that run together share their A through L2. */
#ifndef LAYERS_CONV_CUDA_MMA_KERNELS_CUH
#define LAYERS_CONV_CUDA_MMA_KERNELS_CUH

#include "layers/conv/cuda_epilogue.cuh"
#include "layers/conv/cuda_mma_sources.cuh"
#include "layers/cuda_moments.cuh"

/* A tile's sums pass through shared memory to be regrouped: mma leaves a thread two channels of
 * many pixels, and it takes back one pack of MY_ROWS pixels, so that a warp stores whole lines.
 *
 * The two halves of each pack lie in two padded planes, which keeps both sides off each other's
 * banks. The sums stay in fp32, so a result is rounded once. */
template <typename Tile> struct staging {
    static constexpr int PACKS = Tile::N / PACK, ROW_JUMP = Tile::THREADS / PACKS;
    static constexpr int MY_ROWS = Tile::M / ROW_JUMP;
    static constexpr int PITCH = Tile::N / 2 + 4, PLANE = Tile::M * PITCH + 16;
    static_assert(2 * PLANE * sizeof(float) <= Tile::SHARED_BYTES, "the planes must fit");

    static DEVICE int my_row(int i)
    {
        return (int)(threadIdx.x / PACKS) + i * ROW_JUMP;
    }
    static DEVICE int my_pack()
    {
        return (int)(threadIdx.x % PACKS);
    }

    static DEVICE void put(const typename Tile::sums &sums)
    {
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

    static DEVICE floats<PACK> take(int row)
    {
        const float *from = dynamic_shared<float>() + row * PITCH + 4 * my_pack();
        const float4 low = *(const float4 *)from, high = *(const float4 *)(from + PLANE);
        return {{low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w}};
    }
};

/* Stores a tile to out[pixels][packs], of which the first `rows` rows exist. Row r goes to pixel
 * pixel_of(r), and `finish(sums, addend)` gives each pack that is stored. */
template <typename Tile, typename PixelOf, typename Finish>
static DEVICE void store_tile(const typename Tile::sums &sums, bf16x8 *out, const bf16x8 *addend,
                              int rows, int packs, int first_pack, PixelOf pixel_of, Finish finish)
{
    using Staging = staging<Tile>;
    const int pack = first_pack + Staging::my_pack();
    const int my_rows = pack < packs ? rows : 0;
    __syncthreads();
    Staging::put(sums);

    /* All the addends are asked for at once, into the registers that the sums have just left. */
    uint32_t offsets[Staging::MY_ROWS];
    bf16x8 addends[Staging::MY_ROWS] = {};
#pragma unroll
    for (int i = 0; i < Staging::MY_ROWS; i++) {
        offsets[i] = pixel_of(Staging::my_row(i)) * packs + pack;
        if (addend && Staging::my_row(i) < my_rows)
            addends[i] = addend[offsets[i]];
    }
    __syncthreads();
#pragma unroll
    for (int i = 0; i < Staging::MY_ROWS; i++) {
        if (Staging::my_row(i) < my_rows)
            out[offsets[i]] = finish(Staging::take(Staging::my_row(i)), addends[i]);
    }
}

/* Takes the moments of the tile that store_tile has just stored with no epilogue, from the values
 * as they were rounded, and leaves them in moments[2][channels]. */
template <typename Tile>
static DEVICE void take_tile_moments(float *moments, int rows, int packs, int first_pack)
{
    using Staging = staging<Tile>;
    const auto stored = [](int row) { return widen(narrow<bf16x8>(Staging::take(row))); };
    const floats<PACK> pivot = stored(0);
    floats<2 *PACK> sums = {};
#pragma unroll 4
    for (int row = Staging::my_row(0); row < rows; row += Staging::ROW_JUMP)
        add_deviations(sums, stored(row), pivot);
    __syncthreads();
    sum_over_block(sums, dynamic_shared<float>(), (int)threadIdx.x, Staging::PACKS, Tile::THREADS);
    const int pack = first_pack + Staging::my_pack();
    if (threadIdx.x < Staging::PACKS && pack < packs)
        store_band_moments(moments, packs * PACK, pack, sums, pivot, rows);
}

struct forward_arguments {
    struct patches x;
    struct matrix w;
    struct divisor tiles_across;
    epilogue<bf16x8> steps;
    bf16x8 *y;
    float *tile_moments; /* [tiles down][2][K], or NULL */
};

template <typename Tile>
static __global__ void __launch_bounds__(Tile::THREADS, Tile::BLOCKS)
    mma_forward(const struct forward_arguments arguments)
{
    const struct division place = divide((int)blockIdx.x, arguments.tiles_across);
    const int top = place.quotient * Tile::M, left = place.remainder * Tile::N;
    typename Tile::sums sums = {};
    multiply_tile<Tile>(sums, patch_rows<Tile>(arguments.x, top),
                        matrix_rows<Tile>{arguments.w, left}, 0,
                        (arguments.x.packs + STEP_PACKS - 1) / STEP_PACKS);

    const int rows = min(Tile::M, arguments.x.pixels - top), packs = arguments.w.rows / PACK;
    const int pack = min(left / PACK + staging<Tile>::my_pack(), packs - 1);
    const auto affine = load_affine<PACK>(arguments.steps.affine, packs, pack);
    store_tile<Tile>(
        sums, arguments.y, arguments.steps.addend, rows, packs, left / PACK,
        [&](int row) { return (uint32_t)(top + row); },
        [&](const floats<PACK> &values, bf16x8 addend) {
            return apply_epilogue(arguments.steps, affine, values, addend);
        });
    if (arguments.tile_moments)
        take_tile_moments<Tile>(arguments.tile_moments + (int64_t)place.quotient * 2 * packs * PACK,
                                rows, packs, left / PACK);
}

/* The input pixels whose row and column leave one pair of remainders by the stride. The same taps
 * reach them all, so their gradient is a convolution of dy with stride 1 and no wasted products. */
struct stride_class {
    struct patches dy; /* whose window's outputs are the pixels of the class */
    struct filters w;
    int first_y, first_x;
};

/* All the classes of a stride of 2 go in one launch, one for each blockIdx.y. */
constexpr int CLASSES_PER_LAUNCH = 4;

struct dgrad_arguments {
    struct stride_class classes[CLASSES_PER_LAUNCH];
    struct divisor tiles_across;
    int height, width, stride_y, stride_x;
    bf16x8 *dx;
    const bf16x8 *addend;
};

template <typename Tile>
static __global__ void __launch_bounds__(Tile::THREADS, Tile::BLOCKS)
    mma_dgrad(const struct dgrad_arguments arguments)
{
    const struct division place = divide((int)blockIdx.x, arguments.tiles_across);
    const struct stride_class &mine = arguments.classes[blockIdx.y];
    const int top = place.quotient * Tile::M, left = place.remainder * Tile::N;
    if (top >= mine.dy.pixels)
        return;
    typename Tile::sums sums = {};
    multiply_tile<Tile>(sums, patch_rows<Tile>(mine.dy, top), filter_taps<Tile>{mine.w, left}, 0,
                        (mine.dy.packs + STEP_PACKS - 1) / STEP_PACKS);

    store_tile<Tile>(
        sums, arguments.dx, arguments.addend, mine.dy.pixels - top, mine.w.tap_packs, left / PACK,
        [&](int row) {
            const struct cuda_window &window = mine.dy.window;
            const struct position at = locate(top + row, window.y.output, window.x.output);
            const int y = mine.first_y + at.y * arguments.stride_y;
            const int x = mine.first_x + at.x * arguments.stride_x;
            return ((uint32_t)at.n * arguments.height + y) * arguments.width + x;
        },
        [](const floats<PACK> &values, bf16x8 addend) {
            return narrow<bf16x8>(values + widen(addend));
        });
}

struct wgrad_arguments {
    struct patches x;
    struct matrix dy;
    struct divisor tiles_across;
    int steps, slice_steps;
    float *partials; /* [slices][K][R x S x C] */
};

/* The sum over pixels is cut into slices, one for each blockIdx.y, to make enough blocks. */
template <typename Tile>
static __global__ void __launch_bounds__(Tile::THREADS, Tile::BLOCKS)
    mma_wgrad(const struct wgrad_arguments arguments)
{
    const struct division place = divide((int)blockIdx.x, arguments.tiles_across);
    const int top = place.quotient * Tile::M, left = place.remainder * Tile::N;
    const int begin = (int)blockIdx.y * arguments.slice_steps;
    typename Tile::sums sums = {};
    multiply_tile<Tile>(sums, patch_columns<Tile>(arguments.x, top),
                        matrix_columns<Tile>{arguments.dy, left}, begin,
                        min(begin + arguments.slice_steps, arguments.steps));

    /* The tile is stored transposed. Eight lanes hold neighbouring rows: a whole 32-byte sector. */
    const int patch = arguments.x.packs * PACK, filters = arguments.dy.packs * PACK;
    float *const slice = arguments.partials + (int64_t)blockIdx.y * filters * patch;
    const int first_row = top + Tile::warp_m() + (int)(threadIdx.x % WARP_THREADS / 4);
    const int first_column = left + Tile::warp_n() + (int)(threadIdx.x % 4) * 2;
#pragma unroll
    for (int n = 0; n < Tile::WARP_N / 8; n++) {
#pragma unroll
        for (int m = 0; m < Tile::WARP_M / 16; m++) {
#pragma unroll
            for (int i = 0; i < 4; i++) {
                const int row = first_row + 16 * m + i / 2 * 8, k = first_column + 8 * n + i % 2;
                if (row < patch && k < filters)
                    slice[(int64_t)k * patch + row] = sums[m][n][i];
            }
        }
    }
}

#endif
