/* The epilogue of forward and dgrad. A warp takes its sums out in pieces of 16 pixels and 64
 * channels: into a buffer of its own, where each lane can work down two channels, and on to a TMA
 * store. What else it needs, TMA brings while the products run. No other warp takes part. */
#ifndef LAYERS_CONV_CUDA_HOPPER_OUTPUT_CUH
#define LAYERS_CONV_CUDA_HOPPER_OUTPUT_CUH

#include "layers/conv/cuda/epilogue.cuh"
#include "layers/conv/cuda/hopper/pipeline.cuh"
#include "layers/cuda/batch_stats.cuh"

constexpr int PIECE_ROWS = 16, PIECE_BYTES = PIECE_ROWS * ROW_BYTES;
constexpr int OUTPUT_WARPS = 2 * GROUP_WARPS, MOST_CLASSES = 4;

struct output_arguments {
    /* Of the same pixels in three tensors. A strided dgrad has a set for each class of pixels. */
    struct {
        CUtensorMap result, addend, x;
    } maps[MOST_CLASSES];
    bool im2col;
    int channels;
    epilogue<bf16x2> steps;
    struct fused_norm norm; /* for dgrad's dReLU */
    float *partials; /* [bands][2][channels] of batch statistics or of a dReLU's sums; or NULL */
    int warp_bytes;
};

/* The buffers of a warp that has so many pieces in a tile. With nothing to load, it uses two in
 * turn. A dReLU's result takes the place of its x, and any other that of its addend. */
static inline int warp_buffer_bytes(int pieces, bool adds, bool fuses_drelu)
{
    return (adds && fuses_drelu ? 2 * pieces
            : fuses_drelu       ? pieces + 1
            : adds              ? pieces
                                : 2) *
           PIECE_BYTES;
}

/* Where 16 rows of sums go. */
struct piece_place {
    int w, h, n;    /* in the maps */
    int rows;       /* that exist, which may be none */
    int lane_pixel; /* of row lane / 2, in the whole tensor */
};

/* The lane's two channels of a row. */
static DEVICE bf16x2 &own_pair(uint32_t buffer, int row)
{
    return *shared_at<bf16x2>(buffer + swizzled(row, lane_index() / 4) + lane_index() % 4 * 4);
}

/* For a warp with 16 rows in each of SLABS slabs, of N channels from `left`. */
template <int SLABS, int N, bool DGRAD> struct warp_output {
    static constexpr int COLUMNS = N / SLAB, PIECES = SLABS * COLUMNS;
    const output_arguments &to;
    const uint32_t buffers, loaded; /* the warp's own, and its mbarrier */
    const int left;
    uint32_t tiles = 0, stores = 0;
    uint32_t masks[PIECES] = {}; /* half a row's bits */
    int pixels = 0;
    floats<2> pivots[COLUMNS] = {};
    floats<4> sums[COLUMNS] = {};

    DEVICE bool fuses_drelu() const
    {
        return DGRAD && to.norm.saved;
    }
    DEVICE bool loads() const
    {
        return fuses_drelu() || to.steps.addend;
    }
    DEVICE uint32_t addend_buffer(int piece) const
    {
        const int index = !fuses_drelu() ? piece : to.steps.addend ? PIECES + piece : PIECES;
        return buffers + index * PIECE_BYTES;
    }
    DEVICE bool exists(const piece_place &place, int column) const
    {
        return place.rows > 0 && left + column * SLAB < to.channels;
    }
    /* The pair of channels `pair` of a column, or the last pair for one past the end. */
    DEVICE int channel_pair(int column, int pair) const
    {
        return min((left + column * SLAB) / 2 + pair, to.channels / 2 - 1);
    }

    DEVICE void load(uint32_t buffer, const CUtensorMap *map, int channel,
                     const piece_place &at) const
    {
        if (DGRAD && to.im2col)
            tma_load_im2col(buffer, map, loaded, channel, at.w, at.h, at.n, 0, 0);
        else
            tma_load(buffer, map, loaded, channel, at.w, at.h, at.n);
    }

    DEVICE void start_loads(int kind, const piece_place (&places)[SLABS]) const
    {
        int count = 0;
#pragma unroll
        for (int i = 0; i < PIECES; i++)
            count += exists(places[i / COLUMNS], i % COLUMNS);
        mbarrier_arrive_expect(loaded, count * (fuses_drelu() + !!to.steps.addend) * PIECE_BYTES);
#pragma unroll
        for (int i = 0; i < PIECES; i++) {
            const int channel = left + i % COLUMNS * SLAB;
            if (!exists(places[i / COLUMNS], i % COLUMNS))
                continue;
            if (to.steps.addend)
                load(addend_buffer(i), &to.maps[kind].addend, channel, places[i / COLUMNS]);
            if (fuses_drelu())
                load(buffers + i * PIECE_BYTES, &to.maps[kind].x, channel, places[i / COLUMNS]);
        }
    }

    DEVICE uint32_t load_mask(const piece_place &place, int column) const
    {
        const int words = to.channels / 32, word = (left + column * SLAB) / 32 + lane_index() % 2;
        if (lane_index() / 2 >= place.rows || word >= words)
            return 0;
        return __ldg((const uint32_t *)to.norm.mask + (int64_t)place.lane_pixel * words + word);
    }

    /* Before a tile's products. place_of(slab) gives a piece_place. */
    template <typename PlaceOf> DEVICE void prefetch(int kind, PlaceOf place_of)
    {
        if (!loads())
            return;
        piece_place places[SLABS];
#pragma unroll
        for (int i = 0; i < SLABS; i++)
            places[i] = place_of(i);
        tma_wait_read<0>();
        if (elect_one())
            start_loads(kind, places);
        if (DGRAD && to.norm.mask) {
#pragma unroll
            for (int i = 0; i < PIECES; i++)
                masks[i] = load_mask(places[i / COLUMNS], i % COLUMNS);
        }
    }

    /* Rounds a thread's 32 sums into the buffer. With STEPS they first go through the epilogue,
     * whose addend is in that buffer. */
    template <bool STEPS> DEVICE void stage(uint32_t buffer, const float *from, int column) const
    {
        const int lane = lane_index();
#pragma unroll
        for (int j = 0; j < 4; j++) {
            const uint32_t row = buffer + swizzled(lane % PIECE_ROWS, 2 * j + lane / PIECE_ROWS);
            uint32_t pairs[4] = {};
            if (STEPS && to.steps.addend)
                ldmatrix_x4(pairs, shared_at<void>(row));
#pragma unroll
            for (int i = 0; i < 4; i++) {
                const floats<2> two = {{from[8 * j + 2 * i], from[8 * j + 2 * i + 1]}};
                pairs[i] = STEPS ? finished(two, {pairs[i]}, column, 8 * j + i / 2 * 4 + lane % 4)
                                 : narrow<bf16x2>(two).pair;
            }
            stmatrix_x4(row, pairs);
        }
    }

    DEVICE uint32_t finished(floats<2> two, bf16x2 addend, int column, int pair) const
    {
        if constexpr (DGRAD) {
            return narrow<bf16x2>(two + widen(addend)).pair;
        } else {
            const auto affine =
                load_affine<2>(to.steps.affine, to.channels / 2, channel_pair(column, pair));
            return apply_epilogue(to.steps, affine, two, addend).pair;
        }
    }

    DEVICE void stage_any(uint32_t buffer, const float *from, int column) const
    {
        if (to.steps.addend || (!DGRAD && (to.steps.affine || to.steps.with_relu)))
            stage<true>(buffer, from, column);
        else
            stage<false>(buffer, from, column);
    }

    /* The sums are of the gradient as it is stored, less what an earlier dReLU has counted. */
    DEVICE uint32_t stage_drelu_done(int piece, const float *from)
    {
        const int column = piece % COLUMNS, lane = lane_index();
        const uint32_t gradient = addend_buffer(piece), x = buffers + piece * PIECE_BYTES;
        drelu<bf16x2> mine(to.norm, channel_pair(column, lane));
        mine.sums = sums[column];
        if (to.norm.drelu_done && to.steps.addend) {
#pragma unroll 4
            for (int row = 0; row < PIECE_ROWS; row++)
                mine.count(floats<2>{} - widen(own_pair(gradient, row)), own_pair(x, row));
            __syncwarp();
        }
        stage_any(gradient, from, column);
        __syncwarp();
        bf16x2 drelu_done[PIECE_ROWS]; /* stored afterwards, so that no load waits behind a store */
#pragma unroll
        for (int row = 0; row < PIECE_ROWS; row++) {
            drelu_inputs<bf16x2> inputs = {own_pair(x, row), 0};
            if (to.norm.mask)
                inputs.mask = __shfl_sync(~0U, masks[piece], 2 * row + lane / 16) >> lane % 16 * 2;
            const floats<2> values = mine.masked(widen(own_pair(gradient, row)), inputs);
            mine.count(values, inputs.x);
            drelu_done[row] = narrow<bf16x2>(values);
        }
#pragma unroll
        for (int row = 0; row < PIECE_ROWS; row++)
            own_pair(x, row) = drelu_done[row];
        sums[column] = mine.sums;
        return x;
    }

    /* Gives the buffer that holds the piece. */
    DEVICE uint32_t stage_piece(int piece, const float *from)
    {
        if (fuses_drelu())
            return stage_drelu_done(piece, from);
        uint32_t buffer = addend_buffer(piece);
        if (!to.steps.addend) {
            buffer = buffers + stores++ % 2 * PIECE_BYTES;
            tma_wait_read<1>();
            __syncwarp();
        }
        stage_any(buffer, from, piece % COLUMNS);
        return buffer;
    }

    /* From the values as they were rounded. The pivot is the warp's first pixel. */
    DEVICE void take_stats(uint32_t buffer, int column, int rows)
    {
        if (pixels == 0)
            pivots[column] = widen(own_pair(buffer, 0));
#pragma unroll
        for (int row = 0; row < PIECE_ROWS; row++) {
            if (row < rows)
                add_deviations(sums[column], widen(own_pair(buffer, row)), pivots[column]);
        }
    }

    DEVICE void send(uint32_t buffer, int kind, int channel, const piece_place &at) const
    {
        fence_proxy_async();
        __syncwarp();
        if (!elect_one())
            return;
        if (DGRAD && to.im2col)
            tma_store_im2col(&to.maps[kind].result, buffer, channel, at.w, at.h, at.n);
        else
            tma_store(&to.maps[kind].result, buffer, channel, at.w, at.h, at.n);
        tma_commit();
    }

    template <typename PlaceOf>
    DEVICE void store(int kind, PlaceOf place_of, const float (&tile)[SLABS][N / 2])
    {
        if (loads())
            mbarrier_wait(loaded, tiles++ % 2);
#pragma unroll
        for (int slab = 0; slab < SLABS; slab++) {
            const piece_place place = place_of(slab);
#pragma unroll
            for (int column = 0; column < COLUMNS; column++) {
                if (!exists(place, column))
                    continue;
                const uint32_t buffer =
                    stage_piece(slab * COLUMNS + column, tile[slab] + column * SLAB / 2);
                send(buffer, kind, left + column * SLAB, place);
                if (!DGRAD && to.partials)
                    take_stats(buffer, column, place.rows);
            }
            pixels += place.rows;
        }
    }

    /* What a warp leaves in its buffers at the end. */
    struct totals {
        float sum[N], second_sum[N], pivot[N];
        int pixels;
    };
    static_assert(sizeof(totals) <= 2 * PIECE_BYTES, "the totals must fit");

    DEVICE void publish() const
    {
        totals &mine = *shared_at<totals>(buffers);
#pragma unroll
        for (int i = 0; i < 2 * COLUMNS; i++) {
            const int channel = i / 2 * SLAB + 2 * lane_index() + i % 2;
            mine.sum[channel] = sums[i / 2][i % 2];
            mine.second_sum[channel] = sums[i / 2][2 + i % 2];
            mine.pivot[channel] = pivots[i / 2][i % 2];
        }
        if (lane_index() == 0)
            mine.pixels = pixels;
    }

    /* Adds the warps' totals in a fixed order, moving each to the first warp's pivot. */
    DEVICE void merge(int channel, float *band) const
    {
        const floats<1> pivot = {{shared_at<totals>(shared_start())->pivot[channel]}};
        floats<2> total = {};
        int count = 0;
        for (int warp = 0; warp < OUTPUT_WARPS; warp++) {
            const totals &its = *shared_at<totals>(shared_start() + warp * to.warp_bytes);
            const float shift = its.pivot[channel] - pivot[0], moved = (float)its.pixels * shift;
            total[0] += its.sum[channel] + moved;
            total[1] += its.second_sum[channel] + shift * (2 * its.sum[channel] + moved);
            count += its.pixels;
        }
        if constexpr (DGRAD) {
            band[left + channel] = total[0];
            band[to.channels + left + channel] = total[1];
        } else {
            store_band_stats(band, to.channels, left + channel, total, pivot, count);
        }
    }

    /* All consumer warps call it once, after their last tile. It uses named barrier 1. */
    DEVICE void finish(int band) const
    {
        tma_wait_read<0>();
        if (!to.partials)
            return;
        __syncwarp();
        publish();
        named_barrier(1, OUTPUT_WARPS * WARP_THREADS);
        const int channel = (int)threadIdx.x - GROUP_THREADS;
        if (channel < N && left + channel < to.channels)
            merge(channel, to.partials + (int64_t)band * 2 * to.channels);
    }
};

#endif
