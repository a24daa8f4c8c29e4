/* The implicit-GEMM kernels: one for each pass, as templates on the tile.
 *
 * Blocks are numbered along N first, so those that run together share their A through L2. */
#ifndef LAYERS_CONV_CUDA_MMA_KERNELS_CUH
#define LAYERS_CONV_CUDA_MMA_KERNELS_CUH

#include "layers/conv/cuda/epilogue.cuh"
#include "layers/conv/cuda/mma/sources.cuh"
#include "layers/conv/cuda/mma/store.cuh"

struct forward_arguments {
    struct patches x;
    struct fused_norm norm;
    struct matrix w;
    struct divisor tiles_across;
    epilogue<bf16x8> steps;
    bf16x8 *y;
    float *tile_stats; /* [tiles down][2][K], or NULL */
};

template <typename Tile, bool APPLIES_NORM>
static __global__ void __launch_bounds__(Tile::THREADS, Tile::BLOCKS)
    mma_forward(const struct forward_arguments arguments)
{
    const struct division place = divide((int)blockIdx.x, arguments.tiles_across);
    const int top = place.quotient * Tile::M, left = place.remainder * Tile::N;
    typename Tile::sums sums = {};
    multiply_tile<Tile>(
        sums, behind_norm<APPLIES_NORM>(patch_rows<Tile>(arguments.x, top, left), arguments.norm),
        matrix_rows<Tile>{arguments.w, left}, 0, (arguments.x.vecs + STEP_VECS - 1) / STEP_VECS);

    const int rows = min(Tile::M, arguments.x.pixels - top), vecs = arguments.w.rows / VEC;
    const int vec = min(left / VEC + staging<Tile>::my_vec(), vecs - 1);
    const auto affine = load_affine<VEC>(arguments.steps.affine, vecs, vec);
    staging<Tile>::put(sums);
    store_tile<Tile>(
        arguments.y, rows, vecs, left / VEC, [&](int row) { return (uint32_t)(top + row); },
        [&](uint32_t at) { return load_addend(arguments.steps.addend, at); },
        [&](const floats<VEC> &values, bf16x8 addend) {
            return apply_epilogue(arguments.steps, affine, values, addend);
        });
    if (arguments.tile_stats)
        take_tile_stats<Tile>(arguments.tile_stats + (int64_t)place.quotient * 2 * vecs * VEC, rows,
                              vecs, left / VEC);
}

/* The input pixels whose row and column leave one pair of remainders by the stride. The same taps
 * reach them all, so their gradient is a convolution of dy with stride 1 and no wasted products. */
struct stride_class {
    struct patches dy; /* whose window's outputs are the pixels of the class */
    struct filters w;
    int first_y, first_x;
    int first_band; /* of its tiles' rows among a dReLU's partial sums */
};

/* All the classes of a stride of 2 go in one launch, one for each blockIdx.y. */
constexpr int CLASSES_PER_LAUNCH = 4;

struct dgrad_arguments {
    struct stride_class classes[CLASSES_PER_LAUNCH];
    struct divisor tiles_across;
    int height, width, stride_y, stride_x;
    bf16x8 *dx;
    const bf16x8 *addend;
    struct fused_norm norm;
    float *partials; /* for a dReLU: [tiles down, of all classes][2][C] */
};

/* store_tile for dgrad, through the dReLU of the batch norm before x. */
template <typename Tile, typename PixelOf>
static DEVICE void store_drelu_done_tile(const struct dgrad_arguments &arguments, int band,
                                         int rows, int first_vec, PixelOf pixel_of)
{
    struct row {
        bf16x8 addend;
        drelu_inputs<bf16x8> inputs;
    };
    const int vecs = arguments.norm.channels / VEC;
    const int vec = min(first_vec + staging<Tile>::my_vec(), vecs - 1);
    drelu<bf16x8> mine(arguments.norm, vec);
    store_tile<Tile>(
        arguments.dx, rows, vecs, first_vec, pixel_of,
        [&](uint32_t at) {
            return row{load_addend(arguments.addend, at), load_drelu<bf16x8>(arguments.norm, at)};
        },
        [&](const floats<VEC> &values, const row &loaded) {
            return mine.pass(values, loaded.addend, loaded.inputs);
        });
    if (sum_over_tile<Tile>(mine.sums, vecs, first_vec))
        mine.store(arguments.partials, band, vec);
}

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
    multiply_tile<Tile>(sums, patch_rows<Tile>(mine.dy, top, left), filter_taps<Tile>{mine.w, left},
                        0, (mine.dy.vecs + STEP_VECS - 1) / STEP_VECS);

    const auto pixel_of = [&](int row) {
        const struct cuda_window &window = mine.dy.window;
        const struct position at = locate(top + row, window.y.output, window.x.output);
        const int y = mine.first_y + at.y * arguments.stride_y;
        const int x = mine.first_x + at.x * arguments.stride_x;
        return ((uint32_t)at.n * arguments.height + y) * arguments.width + x;
    };
    const int rows = mine.dy.pixels - top;
    staging<Tile>::put(sums);
    if (arguments.norm.saved)
        return store_drelu_done_tile<Tile>(arguments, mine.first_band + place.quotient, rows,
                                           left / VEC, pixel_of);
    store_tile<Tile>(
        arguments.dx, rows, mine.w.tap_vecs, left / VEC, pixel_of,
        [&](uint32_t at) { return load_addend(arguments.addend, at); },
        [](const floats<VEC> &values, bf16x8 addend) {
            return narrow<bf16x8>(values + widen(addend));
        });
}

struct wgrad_arguments {
    struct patches x;
    struct fused_norm norm;
    struct matrix dy;
    struct divisor tiles_across;
    int steps, split_steps;
    float *partials; /* [splits][K][R x S x C] */
};

/* The sum over pixels is cut into splits, one for each blockIdx.y, to make enough blocks. */
template <typename Tile, bool APPLIES_NORM>
static __global__ void __launch_bounds__(Tile::THREADS, Tile::BLOCKS)
    mma_wgrad(const struct wgrad_arguments arguments)
{
    const struct division place = divide((int)blockIdx.x, arguments.tiles_across);
    const int top = place.quotient * Tile::M, left = place.remainder * Tile::N;
    const int begin = (int)blockIdx.y * arguments.split_steps;
    typename Tile::sums sums = {};
    multiply_tile<Tile>(
        sums,
        behind_norm<APPLIES_NORM>(patch_columns<Tile>(arguments.x, top, left), arguments.norm),
        matrix_columns<Tile>{arguments.dy, left}, begin,
        min(begin + arguments.split_steps, arguments.steps));

    /* The tile is stored transposed. Eight lanes hold neighbouring rows: a whole 32-byte sector. */
    const int patch = arguments.x.vecs * VEC, filters = arguments.dy.vecs * VEC;
    float *const split = arguments.partials + (int64_t)blockIdx.y * filters * patch;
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
                    split[(int64_t)k * patch + row] = sums[m][n][i];
            }
        }
    }
}

#endif
