/* wgrad as an implicit GEMM: dw[k][tap][c] is the sum, over pixels, of x[pixel + tap][c] x
 * dy[pixel][k]. Both operands are MN-major. x is A, so that it can pass through registers to be
 * normalised, and so the result comes out transposed. Each slab of A is 64 channels of one tap.
 *
 * The pixels are cut into splits to make enough work items, and another kernel adds those up in
 * order. */
#ifndef LAYERS_CONV_CUDA_HOPPER_WGRAD_KERNEL_CUH
#define LAYERS_CONV_CUDA_HOPPER_WGRAD_KERNEL_CUH

#include "layers/conv/cuda/hopper/pipeline.cuh"

/* Two consumers, each with SLABS x 64 rows of N sums. */
template <int SLABS_, int N_> struct wgrad_tile {
    static constexpr int SLABS = SLABS_, N = N_, M = 2 * SLABS * SLAB;
    static constexpr int STAGE_BYTES = (M + N) * ROW_BYTES;
};

struct wgrad_arguments {
    struct windows x;
    CUtensorMap dy;
    struct fused_norm norm;
    struct ring_layout layout;
    struct divisor tiles_down, tiles_across;
    struct divisor tap_slabs, filter_width;
    int slabs, channels, filters, patch;
    int dilation_y, dilation_x;
    int work_items, steps, split_steps;
    bool padded;
    bool adds;     /* there is one split, so `result` is the gradient itself */
    float *result; /* [splits][K][R x S x C] */
};

struct wgrad_slab {
    int channel, tap, dy, dx;
};

static DEVICE wgrad_slab slab_at(const wgrad_arguments &arguments, int index)
{
    const struct division slab = divide(index, arguments.tap_slabs);
    const struct division tap = divide(slab.quotient, arguments.filter_width);
    return {slab.remainder * SLAB, slab.quotient, tap.quotient * arguments.dilation_y,
            tap.remainder * arguments.dilation_x};
}

/* Neighbouring work items read the same pixels, so L2 serves all but the first. */
template <typename Tile> struct wgrad_work {
    int first_slab, left, split, first_pixel, steps;

    DEVICE wgrad_work(const wgrad_arguments &arguments, int index)
    {
        const struct position at = locate(index, arguments.tiles_across, arguments.tiles_down);
        first_slab = at.x * Tile::M / SLAB;
        left = at.y * Tile::N;
        split = at.n;
        first_pixel = split * arguments.split_steps * SLAB;
        steps = min(arguments.split_steps, arguments.steps - split * arguments.split_steps);
    }
};

/* Slabs past the filter's end are not loaded. Their sums are rubbish, and are not stored. */
template <typename Tile>
static DEVICE void wgrad_produce(const wgrad_arguments &arguments, ring stages)
{
    for (int index = (int)blockIdx.x; index < arguments.work_items; index += (int)gridDim.x) {
        const wgrad_work<Tile> work(arguments, index);
        const int slabs = min(Tile::M / SLAB, arguments.slabs - work.first_slab);
        for (int step = 0; step < work.steps; step++, stages.advance()) {
            const int pixel = work.first_pixel + step * SLAB;
            const struct position corner = arguments.x.corner(pixel);
            stages.begin_fill(slabs * SLAB_BYTES + Tile::N * ROW_BYTES);
#pragma unroll
            for (int i = 0; i < Tile::N / SLAB; i++)
                tma_load(stages.stage() + Tile::M * ROW_BYTES + i * SLAB_BYTES, &arguments.dy,
                         stages.full(), work.left + i * SLAB, pixel, 0, 0);
#pragma unroll 1
            for (int i = 0; i < slabs; i++) {
                const wgrad_slab slab = slab_at(arguments, work.first_slab + i);
                arguments.x.load(stages.stage() + i * SLAB_BYTES, stages.full(), slab.channel,
                                 pixel, corner, slab.dy, slab.dx);
            }
        }
    }
}

/* A thread's rows g and g + 8 of one slab, for applying the norm. */
struct normalized_slab {
    channel_norm<1> constants[2];
    int dy, dx;
    uint32_t real[2]; /* a bit for each of the step's pixels that is not padding */

    DEVICE void begin(const wgrad_arguments &arguments, wgrad_slab slab, int row)
    {
#pragma unroll
        for (int i = 0; i < 2; i++) {
            constants[i] = load_norm<1>(arguments.norm,
                                        min(slab.channel + row + 8 * i, arguments.channels - 1));
            real[i] = ~0U;
        }
        dy = slab.dy;
        dx = slab.dx;
    }

    DEVICE void fetch(uint32_t (&fragment)[4], uint32_t a, int split,
                      const struct fused_norm &norm) const
    {
        const int lane = lane_index(), chunk = (int)threadIdx.x / WARP_THREADS % GROUP_WARPS * 2;
        const int row = split * WGMMA_DEPTH + lane % 8 + lane / 16 * 8;
        uint32_t loaded[4];
        ldmatrix_x4_trans(loaded, shared_at<void>(a + swizzled(row, chunk + lane / 8 % 2)));
#pragma unroll
        for (int j = 0; j < 4; j++) {
            const channel_norm<1> &one = constants[j % 2];
            const channel_norm<2> both = {{{one.mean[0], one.mean[0]}},
                                          {{one.scale[0], one.scale[0]}},
                                          {{one.bias[0], one.bias[0]}}};
            const uint32_t bits = real[split / 2] >> (split % 2 * 16 + j / 2 * 8 + lane % 4 * 2);
            fragment[j] = apply_norm(norm, both, bf16x2{loaded[j]}).pair &
                          ((bits & 1 ? 0xffffU : 0) | (bits & 2 ? 0xffff0000U : 0));
        }
    }
};

template <int SLABS>
static DEVICE void find_padding(const struct windows &x, int pixel, normalized_slab (&slabs)[SLABS])
{
#pragma unroll
    for (int half = 0; half < 2; half++) {
        const struct position corner = x.corner(pixel + half * WARP_THREADS + lane_index());
#pragma unroll
        for (normalized_slab &slab : slabs)
            slab.real[half] = __ballot_sync(~0U, x.in_bounds(corner, slab.dy, slab.dx));
    }
}

/* Eight lanes hold neighbouring channels: a whole 32-byte sector. Each batch of loads comes before
 * its stores, which the compiler cannot arrange. */
template <int COUNT>
static DEVICE void store_slab(const wgrad_arguments &arguments, const float (&sums)[COUNT],
                              float *split, wgrad_slab slab, int row, int left)
{
    constexpr int BATCH = 16;
    const int channel = slab.channel + row, first_filter = left + lane_index() % 4 * 2;
    float *const first =
        split + (int64_t)first_filter * arguments.patch + slab.tap * arguments.channels + channel;
    const auto filter_of = [](int i) { return i / 4 * 8 + i % 2; };
    const auto address_of = [&](int i) {
        return first + (int64_t)filter_of(i) * arguments.patch + i / 2 % 2 * 8;
    };
    const auto exists = [&](int i) {
        return channel + i / 2 % 2 * 8 < arguments.channels && left + i / 4 * 8 < arguments.filters;
    };
#pragma unroll
    for (int begin = 0; begin < COUNT; begin += BATCH) {
        float earlier[BATCH];
#pragma unroll
        for (int i = 0; i < BATCH; i++)
            earlier[i] = arguments.adds && exists(begin + i) ? *address_of(begin + i) : 0;
#pragma unroll
        for (int i = 0; i < BATCH; i++) {
            if (exists(begin + i))
                *address_of(begin + i) = earlier[i] + sums[begin + i];
        }
    }
}

template <typename Tile, bool NORM>
static DEVICE void wgrad_consume(const wgrad_arguments &arguments, ring stages, int warp)
{
    const int own = warp / GROUP_WARPS * Tile::SLABS, a = own * SLAB_BYTES, b = Tile::M * ROW_BYTES;
    const int row = warp % GROUP_WARPS * 16 + lane_index() / 4;
    float sums[Tile::SLABS][Tile::N / 2];
    for (int index = (int)blockIdx.x; index < arguments.work_items; index += (int)gridDim.x) {
        const wgrad_work<Tile> work(arguments, index);
        normalized_slab slabs[Tile::SLABS];
#pragma unroll
        for (int i = 0; NORM && i < Tile::SLABS; i++)
            slabs[i].begin(arguments, slab_at(arguments, work.first_slab + own + i), row);
        const auto step = [&](uint32_t stage, int i) {
            if constexpr (!NORM) {
                multiply_step<MN_MAJOR, MN_MAJOR>(sums, stage + a, stage + b, i == 0);
            } else {
                if (arguments.padded)
                    find_padding(arguments.x, work.first_pixel + i * SLAB, slabs);
                const auto fetch = [&](int split, uint32_t(&fragments)[Tile::SLABS][4]) {
#pragma unroll
                    for (int j = 0; j < Tile::SLABS; j++)
                        slabs[j].fetch(fragments[j], stage + a + j * SLAB_BYTES, split,
                                       arguments.norm);
                };
                multiply_fetched_step<MN_MAJOR>(sums, fetch, stage + b, i == 0);
            }
        };
        consume_steps<NORM>(stages, work.steps, step, [] {});
        float *split = arguments.result + (int64_t)work.split * arguments.filters * arguments.patch;
#pragma unroll
        for (int i = 0; i < Tile::SLABS; i++) {
            const int slab = work.first_slab + own + i;
            pin_registers(sums[i]);
            if (slab < arguments.slabs)
                store_slab(arguments, sums[i], split, slab_at(arguments, slab), row, work.left);
        }
    }
}

template <typename Tile, bool NORM>
static __global__ void __launch_bounds__(roles<2>::THREADS, 1)
    hopper_wgrad(const __grid_constant__ wgrad_arguments arguments)
{
    const ring stages = {arguments.layout};
    roles<2>::play(
        [&] {
            tma_prefetch_map(&arguments.x.map);
            tma_prefetch_map(&arguments.dy);
            stages.init(2 * GROUP_WARPS);
        },
        [&] { wgrad_produce<Tile>(arguments, stages); },
        [&](int warp) { wgrad_consume<Tile, NORM>(arguments, stages, warp); });
}

#endif
