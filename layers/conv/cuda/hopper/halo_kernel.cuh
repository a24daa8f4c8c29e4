/* All passes of a 3x3 layer with stride 1 and at most 64 channels on each side, as in a ResNet's
 * first stage. With so little work for each pixel, im2col's nine reads of it from L2 would set the
 * pace. Here a square of 8x8 pixels is loaded once, with its halo, and a tap is only another start
 * address in the wgmma descriptor: each row of the square is one group of 8 rows of the operand,
 * and the descriptor's stride skips the halo. */
#ifndef LAYERS_CONV_CUDA_HOPPER_HALO_KERNEL_CUH
#define LAYERS_CONV_CUDA_HOPPER_HALO_KERNEL_CUH

#include "layers/conv/cuda/hopper/output.cuh"

constexpr int HALO_KERNEL = 3, HALO_TAPS = HALO_KERNEL * HALO_KERNEL;
constexpr int SQUARE_SIDE = 8, HALO_SIDE = SQUARE_SIDE + HALO_KERNEL - 1;
constexpr int HALO_PITCH = HALO_SIDE * ROW_BYTES, HALO_BYTES = HALO_SIDE * HALO_PITCH;
constexpr int HALO_STAGE_BYTES = (HALO_BYTES + 1023) / 1024 * 1024;

struct halo_arguments {
    CUtensorMap in, other; /* the other is the weights, or wgrad's dy */
    struct output_arguments out;
    struct fused_norm norm; /* for forward and wgrad to apply */
    struct ring_layout layout;
    struct divisor squares_down, squares_across;
    int squares, band_squares;
    int channels, filters; /* for wgrad, */
    float *partials;       /* which leaves [bands][K][R x S x C] */

    DEVICE int first_square() const
    {
        return (int)blockIdx.x * band_squares;
    }
    DEVICE int my_squares() const
    {
        return min(band_squares, squares - first_square());
    }
    /* Of the block's `index`th square. */
    DEVICE struct position corner(int index) const
    {
        const struct position at = locate(first_square() + index, squares_down, squares_across);
        return {at.n, at.y * SQUARE_SIDE, at.x * SQUARE_SIDE};
    }
    DEVICE int height() const
    {
        return squares_down.value * SQUARE_SIDE;
    }
    DEVICE int width() const
    {
        return squares_across.value * SQUARE_SIDE;
    }
};

/* A stage of wgrad's holds dy's square after x's. */
template <bool WGRAD> static DEVICE void halo_produce(const halo_arguments &arguments, ring stages)
{
    for (int i = 0; i < arguments.my_squares(); i++, stages.advance()) {
        const struct position at = arguments.corner(i);
        stages.begin_fill(HALO_BYTES + (WGRAD ? SLAB_BYTES : 0));
        tma_load(stages.stage(), &arguments.in, stages.full(), 0, at.x - 1, at.y - 1, at.n);
        if (WGRAD)
            tma_load(stages.stage() + HALO_STAGE_BYTES, &arguments.other, stages.full(), 0, at.x,
                     at.y, at.n);
    }
}

/* So many consumer threads normalise a square and its halo in place, and then meet. Each keeps to
 * one vector of channels. Padding stays zero. */
template <int THREADS> struct halo_norm {
    static constexpr int VECS = ROW_VALUES / bf16x8::N;
    channel_norm<bf16x8::N> constants;

    static DEVICE int thread()
    {
        return ((int)threadIdx.x - GROUP_THREADS) % THREADS;
    }
    DEVICE void begin(const struct fused_norm &norm)
    {
        constants = load_norm<bf16x8::N>(norm, min(thread() % VECS, norm.channels / bf16x8::N - 1));
    }
    DEVICE void apply(const halo_arguments &arguments, uint32_t stage, struct position corner,
                      int barrier) const
    {
#pragma unroll 2
        for (int row = thread() / VECS; row < HALO_SIDE * HALO_SIDE; row += THREADS / VECS) {
            bf16x8 &vec = *shared_at<bf16x8>(stage + swizzled(row, thread() % VECS));
            if ((unsigned)(corner.y - 1 + row / HALO_SIDE) < (unsigned)arguments.height() &&
                (unsigned)(corner.x - 1 + row % HALO_SIDE) < (unsigned)arguments.width())
                vec = apply_norm(arguments.norm, constants, vec);
        }
        fence_proxy_async();
        named_barrier(barrier, THREADS);
    }
};

/* The weights stay in shared memory, after the warps' buffers. dgrad takes the taps in reverse. */
template <bool DGRAD>
static DEVICE void multiply_square(float (&sums)[SLAB / 2], uint32_t stage, uint32_t weights)
{
    constexpr enum major WEIGHTS = DGRAD ? MN_MAJOR : K_MAJOR;
    wgmma_fence();
#pragma unroll
    for (int tap = 0; tap < HALO_TAPS; tap++) {
        const uint32_t a = stage + tap / HALO_KERNEL * HALO_PITCH + tap % HALO_KERNEL * ROW_BYTES;
        const uint32_t b = weights + (DGRAD ? HALO_TAPS - 1 - tap : tap) * SLAB_BYTES;
#pragma unroll
        for (int k = 0; k < STEP_WGMMAS; k++)
            wgmma<K_MAJOR, WEIGHTS>(sums, WGMMA_DESCRIPTOR(a + 2 * k * WGMMA_DEPTH, 0, HALO_PITCH),
                                    operand<WEIGHTS>(b, k), tap > 0 || k > 0);
    }
    wgmma_commit();
    wgmma_wait<0>();
    pin_registers(sums);
}

static DEVICE uint32_t halo_weights(const halo_arguments &arguments)
{
    return shared_start() + OUTPUT_WARPS * arguments.out.warp_bytes;
}

/* The two groups take squares in turn. There is an even number of stages, so each keeps its own. */
template <bool DGRAD, bool NORM>
static DEVICE void halo_consume(const halo_arguments &arguments, ring stages, int warp)
{
    const int group = warp / GROUP_WARPS, row = lane_index() / 2;
    warp_output<1, SLAB, DGRAD> output = {
        arguments.out, shared_start() + warp * arguments.out.warp_bytes, stages.spare(1 + warp), 0};
    halo_norm<GROUP_THREADS> norm;
    if (NORM)
        norm.begin(arguments.norm);
    float sums[1][SLAB / 2];
    mbarrier_wait(stages.spare(0), 0);
    stages.skip(group);
    for (int i = group; i < arguments.my_squares(); i += 2, stages.advance(), stages.advance()) {
        const struct position at = arguments.corner(i);
        const auto place = [&](int) {
            const int y = at.y + warp % GROUP_WARPS * PIECE_ROWS / SQUARE_SIDE;
            const int line = at.n * arguments.height() + y + row / SQUARE_SIDE;
            return piece_place{at.x, y, at.n, PIECE_ROWS,
                               line * arguments.width() + at.x + row % SQUARE_SIDE};
        };
        output.prefetch(0, place);
        stages.wait_full();
        if (NORM)
            norm.apply(arguments, stages.stage(), at, 2 + group);
        multiply_square<DGRAD>(sums[0], stages.stage(), halo_weights(arguments));
        arrive_as_warp(stages.empty());
        output.store(0, place, sums);
    }
    output.finish((int)blockIdx.x);
}

/* Spare mbarrier 0 is for the weights, and the rest for each warp's loads. */
template <bool DGRAD, bool NORM>
static __global__ void __launch_bounds__(roles<2>::THREADS, 1)
    hopper_halo(const __grid_constant__ halo_arguments arguments)
{
    const ring stages = {arguments.layout};
    roles<2>::play(
        [&] {
            stages.init(GROUP_WARPS);
            for (int i = 0; i < 1 + OUTPUT_WARPS; i++)
                mbarrier_init(stages.spare(i), 1);
        },
        [&] {
            mbarrier_arrive_expect(stages.spare(0), HALO_TAPS * SLAB_BYTES);
            for (int tap = 0; tap < HALO_TAPS; tap++)
                tma_load(halo_weights(arguments) + tap * SLAB_BYTES, &arguments.other,
                         stages.spare(0), 0, tap, 0, 0);
            halo_produce<false>(arguments, stages);
        },
        [&](int warp) { halo_consume<DGRAD, NORM>(arguments, stages, warp); });
}

constexpr int HALO_WGRAD_SUMS = HALO_KERNEL * SLAB / 2;

static DEVICE void store_filter_row(const halo_arguments &arguments,
                                    const float (&sums)[HALO_WGRAD_SUMS], int warp)
{
    const int lane = lane_index(), patch = HALO_TAPS * arguments.channels;
    const int filter = warp % GROUP_WARPS * 16 + lane / 4;
    float *first = arguments.partials + ((int64_t)blockIdx.x * arguments.filters + filter) * patch +
                   warp / GROUP_WARPS * HALO_KERNEL * arguments.channels + lane % 4 * 2;
#pragma unroll
    for (int i = 0; i < HALO_WGRAD_SUMS; i += 2) {
        const int down = i / 2 % 2 * 8, tap = i / 4 * 8 / SLAB, channel = i / 4 * 8 % SLAB;
        if (filter + down < arguments.filters && channel < arguments.channels)
            *(float2 *)(first + down * patch + tap * arguments.channels + channel) = {sums[i],
                                                                                      sums[i + 1]};
    }
}

/* dy is A. Each of three groups has a row of the filter, whose three taps of x are one B: the
 * descriptor's leading offset, from each 64 of N to the next, is one pixel. */
template <bool NORM>
static DEVICE void halo_consume_wgrad(const halo_arguments &arguments, ring stages, int warp)
{
    halo_norm<HALO_KERNEL * GROUP_THREADS> norm;
    if (NORM)
        norm.begin(arguments.norm);
    float sums[HALO_WGRAD_SUMS];
    const auto step = [&](uint32_t stage, int i) {
        if (NORM)
            norm.apply(arguments, stage, arguments.corner(i), 1);
        wgmma_fence();
#pragma unroll
        for (int k = 0; k < STEP_WGMMAS; k++) {
            const uint32_t x = stage + (warp / GROUP_WARPS + 2 * k) * HALO_PITCH;
            wgmma<MN_MAJOR, MN_MAJOR>(sums, operand<MN_MAJOR>(stage + HALO_STAGE_BYTES, k),
                                      WGMMA_DESCRIPTOR(x, ROW_BYTES, HALO_PITCH), i > 0 || k > 0);
        }
        wgmma_commit();
    };
    consume_steps<false>(stages, arguments.my_squares(), step, [] {});
    pin_registers(sums);
    store_filter_row(arguments, sums, warp);
}

template <bool NORM>
static __global__ void __launch_bounds__(roles<HALO_KERNEL>::THREADS, 1)
    hopper_halo_wgrad(const __grid_constant__ halo_arguments arguments)
{
    const ring stages = {arguments.layout};
    roles<HALO_KERNEL>::play([&] { stages.init(HALO_KERNEL * GROUP_WARPS); },
                             [&] { halo_produce<true>(arguments, stages); },
                             [&](int warp) { halo_consume_wgrad<NORM>(arguments, stages, warp); });
}

#endif
