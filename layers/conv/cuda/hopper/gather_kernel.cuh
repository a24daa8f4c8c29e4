/* Forward and dgrad as implicit GEMMs: out[pixel][n] is the sum, over taps and channels, of
 * in[pixel + tap][channel] x weight. Both read the one copy of the weights, [K][R x S][C]: forward
 * as K-major, and dgrad as MN-major.
 *
 * A block keeps one range of output channels for a band of tiles, so its batch statistics stay in
 * registers. Blocks are numbered along N first, so those of one band share their input through
 * L2. */
#ifndef LAYERS_CONV_CUDA_HOPPER_GATHER_KERNEL_CUH
#define LAYERS_CONV_CUDA_HOPPER_GATHER_KERNEL_CUH

#include "layers/conv/cuda/hopper/output.cuh"

constexpr int MOST_TAPS = 64;

/* Two consumers, each with SLABS x 64 rows of N sums. They share a tile or, in PING_PONG, take
 * tiles in turn, so that one's epilogue runs under the other's products. */
template <int SLABS_, int N_, bool PING_PONG_> struct gather_tile {
    static constexpr int SLABS = SLABS_, N = N_, M = (PING_PONG_ ? 1 : 2) * SLABS * SLAB;
    static constexpr bool PING_PONG = PING_PONG_;
    static constexpr int STAGE_BYTES = (M + N) * ROW_BYTES, PIECES = SLABS * N / SLAB;
};

struct gather_tap {
    uint8_t dy, dx, index; /* from a window's corner; and among the weights' taps */
};

/* A strided dgrad's pixels fall into classes, by the remainders of their row and column. Each class
 * is a convolution of stride 1 with only the taps that reach it. */
struct pixel_class {
    int first_tap, end_tap;
    int first_pixel; /* in dx */
};

struct gather_arguments {
    struct windows in;
    CUtensorMap weights;
    struct output_arguments out;
    struct fused_norm norm; /* for forward to apply */
    struct ring_layout layout;
    int pixels, channels; /* of a class, and of the input */
    int band_tiles;
    struct divisor tiles_across;
    int row_jump, column_jump; /* in dx, between the pixels of a class */
    int class_count;
    struct pixel_class classes[MOST_CLASSES];
    struct gather_tap taps[MOST_TAPS];
};

template <typename Tile> struct gather_band {
    int index, left, top, bottom;

    DEVICE explicit gather_band(const gather_arguments &arguments)
    {
        const struct division place = divide((int)blockIdx.x, arguments.tiles_across);
        index = place.quotient;
        left = place.remainder * Tile::N;
        top = index * arguments.band_tiles * Tile::M;
        bottom = min(top + arguments.band_tiles * Tile::M, arguments.pixels);
    }
};

template <typename Tile, bool DGRAD>
static DEVICE void load_weights(const CUtensorMap *weights, uint32_t to, uint32_t full, int tap,
                                int channel, int left)
{
    if constexpr (DGRAD) {
#pragma unroll
        for (int i = 0; i < Tile::N / SLAB; i++)
            tma_load(to + i * SLAB_BYTES, weights, full, left + i * SLAB, tap, channel, 0);
    } else {
        tma_load(to, weights, full, channel, tap, left, 0);
    }
}

template <typename Tile, bool DGRAD>
static DEVICE void gather_produce(const gather_arguments &arguments, ring stages)
{
    const gather_band<Tile> band(arguments);
    const int taps = arguments.classes[arguments.class_count - 1].end_tap;
    for (int top = band.top; top < band.bottom; top += Tile::M) {
        const struct position corner = arguments.in.corner(top);
        for (int i = 0; i < taps; i++) {
            const struct gather_tap tap = arguments.taps[i];
            for (int channel = 0; channel < arguments.channels; channel += SLAB, stages.advance()) {
                stages.begin_fill(Tile::STAGE_BYTES);
                arguments.in.load(stages.stage(), stages.full(), channel, top, corner, tap.dy,
                                  tap.dx);
                load_weights<Tile, DGRAD>(&arguments.weights, stages.stage() + Tile::M * ROW_BYTES,
                                          stages.full(), tap.index, channel, band.left);
            }
        }
    }
}

/* Normalises the warp's rows of 16 channels. Bit 16 x slab + row of `real` is clear for padding,
 * which must stay zero. */
template <int SLABS>
static DEVICE void fetch_normalized_rows(uint32_t (&fragments)[SLABS][4], uint32_t a, int slice,
                                         const struct fused_norm &norm, int channel, uint32_t real)
{
    const int lane = lane_index(), row = (int)threadIdx.x / WARP_THREADS % GROUP_WARPS * 16;
    const int pair = (channel + slice * WGMMA_DEPTH) / 2 + lane % 4, last = norm.channels / 2 - 1;
    const channel_norm<2> constants[2] = {load_norm<2>(norm, min(pair, last)),
                                          load_norm<2>(norm, min(pair + 4, last))};
#pragma unroll
    for (int i = 0; i < SLABS; i++) {
        uint32_t loaded[4];
        ldmatrix_x4(loaded, shared_at<void>(a + i * SLAB_BYTES +
                                            swizzled(row + lane % 16, 2 * slice + lane / 16)));
#pragma unroll
        for (int j = 0; j < 4; j++) {
            const bf16x2 normalized = apply_norm(norm, constants[j / 2], bf16x2{loaded[j]});
            fragments[i][j] = real >> (16 * i + 8 * (j % 2) + lane / 4) & 1 ? normalized.pair : 0;
        }
    }
}

template <typename Tile, bool DGRAD, bool NORM> struct gather_consumer {
    const gather_arguments &arguments;
    const int warp;

    DEVICE int group() const
    {
        return warp / GROUP_WARPS;
    }
    DEVICE int group_row() const
    {
        return Tile::PING_PONG ? 0 : group() * Tile::SLABS * SLAB;
    }
    DEVICE int first_pixel(int top, int slab) const
    {
        return top + group_row() + slab * SLAB + warp % GROUP_WARPS * PIECE_ROWS;
    }

    DEVICE piece_place place_of(int kind, int top, int slab) const
    {
        const int pixel = first_pixel(top, slab);
        piece_place place = {pixel, 0, 0, max(min(arguments.pixels - pixel, PIECE_ROWS), 0),
                             pixel + lane_index() / 2};
        if (DGRAD && arguments.out.im2col) {
            const struct position at = locate(pixel, arguments.in.height, arguments.in.width);
            const struct division mine = divide(place.lane_pixel, arguments.in.width);
            place = {at.x, at.y, at.n, place.rows,
                     arguments.classes[kind].first_pixel + mine.quotient * arguments.row_jump +
                         mine.remainder * arguments.column_jump};
        }
        return place;
    }

    template <typename Issued>
    DEVICE void multiply(float (&sums)[Tile::SLABS][Tile::N / 2], ring &stages, int top, int steps,
                         Issued issued) const
    {
        const int a = group_row() * ROW_BYTES, b = Tile::M * ROW_BYTES, lane = lane_index();
        /* For NORM, each lane minds one of the warp's rows. */
        const struct position corner = arguments.in.corner(first_pixel(top, lane / 16) + lane % 16);
        int tap = 0, channel = 0;
        const auto step = [&](uint32_t stage, int i) {
            if constexpr (!NORM) {
                multiply_step<K_MAJOR, DGRAD ? MN_MAJOR : K_MAJOR>(sums, stage + a, stage + b,
                                                                   i == 0);
            } else {
                const struct gather_tap offset = arguments.taps[tap];
                const uint32_t real =
                    __ballot_sync(~0U, arguments.in.in_bounds(corner, offset.dy, offset.dx));
                const auto fetch = [&](int slice, uint32_t(&fragments)[Tile::SLABS][4]) {
                    fetch_normalized_rows(fragments, stage + a, slice, arguments.norm, channel,
                                          real);
                };
                multiply_fetched_step<K_MAJOR>(sums, fetch, stage + b, i == 0);
                channel = channel + SLAB < arguments.channels ? channel + SLAB : 0;
                tap += channel == 0;
            }
        };
        consume_steps<NORM>(stages, steps, step, issued);
#pragma unroll
        for (auto &slab : sums) {
            pin_registers(slab);
            if (DGRAD && steps == 0) { /* no tap reaches this class */
#pragma unroll
                for (float &sum : slab)
                    sum = 0;
            }
        }
    }

    /* Spare mbarriers 0 and 1 give each group its turn. Without turns, one could run a lap ahead of
     * the other, and take an old phase for its own. Each warp's loads have one of the rest. */
    DEVICE void run(ring stages) const
    {
        const gather_band<Tile> band(arguments);
        const int chunks = (arguments.channels + SLAB - 1) / SLAB;
        warp_output<Tile::SLABS, Tile::N, DGRAD> output = {
            arguments.out, shared_start() + warp * arguments.out.warp_bytes, stages.spare(2 + warp),
            band.left};
        float sums[Tile::SLABS][Tile::N / 2];
        int tile = 0;
        for (int top = band.top; top < band.bottom; top += Tile::M) {
            for (int kind = 0; kind < (DGRAD ? arguments.class_count : 1); kind++, tile++) {
                const struct pixel_class &pixels = arguments.classes[kind];
                const int steps = (pixels.end_tap - pixels.first_tap) * chunks;
                if (Tile::PING_PONG && tile % 2 != group()) {
                    stages.skip(steps);
                    continue;
                }
                const auto place = [&](int slab) { return place_of(kind, top, slab); };
                output.prefetch(kind, place);
                if (Tile::PING_PONG)
                    mbarrier_wait(stages.spare(group()), (tile / 2 + group() + 1) % 2);
                multiply(sums, stages, top, steps, [&] {
                    if (Tile::PING_PONG)
                        pass_turn(stages);
                });
                output.store(kind, place, sums);
            }
        }
        output.finish(band.index);
    }

    /* No lane may still be waiting for the turn that this ends. */
    DEVICE void pass_turn(const ring &stages) const
    {
        __syncwarp();
        arrive_as_warp(stages.spare(1 - group()));
    }
};

template <typename Tile, bool DGRAD, bool NORM>
static __global__ void __launch_bounds__(roles<2>::THREADS, 1)
    hopper_gather(const __grid_constant__ gather_arguments arguments)
{
    const ring stages = {arguments.layout};
    roles<2>::play(
        [&] {
            tma_prefetch_map(&arguments.in.map);
            tma_prefetch_map(&arguments.weights);
            stages.init(Tile::PING_PONG ? GROUP_WARPS : OUTPUT_WARPS);
            for (int i = 0; i < 2 + OUTPUT_WARPS; i++)
                mbarrier_init(stages.spare(i), i < 2 ? GROUP_WARPS : 1);
        },
        [&] { gather_produce<Tile, DGRAD>(arguments, stages); },
        [&](int warp) {
            gather_consumer<Tile, DGRAD, NORM>{arguments, warp}.run(stages);
        });
}

#endif
