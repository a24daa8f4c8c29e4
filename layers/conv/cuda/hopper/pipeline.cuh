/* What the Hopper kernels share. A block stays on its SM for the whole kernel. One thread of its
 * first warpgroup, the producer, fills a ring of stages by TMA; the others, the consumers, multiply
 * what is in them by wgmma.
 *
 * Operands come in slabs of 64 rows of 64 values. A stage holds one step of 64 along the sum. */
#ifndef LAYERS_CONV_CUDA_HOPPER_PIPELINE_CUH
#define LAYERS_CONV_CUDA_HOPPER_PIPELINE_CUH

#include "core/cuda/ptx_sm90.cuh"
#include "layers/batch_norm/cuda_fused.cuh"
#include "layers/cuda/window.cuh"

constexpr int GROUP_WARPS = 4, GROUP_THREADS = GROUP_WARPS * WARP_THREADS;
constexpr int SLAB = 64, SLAB_BYTES = SLAB * ROW_BYTES;
constexpr int WGMMA_DEPTH = 16, STEP_WGMMAS = ROW_VALUES / WGMMA_DEPTH;
constexpr int MBARRIER_BYTES = 8;

/* Shared memory holds a kernel's own buffers, then the stages, then the mbarriers. */
struct ring_layout {
    static constexpr int MOST_STAGES = 12, BARRIERS_BYTES = 512, MOST_BYTES = 227 << 10;
    int buffer_bytes, stage_bytes, stages;

    static ring_layout fitting(int buffer_bytes, int stage_bytes)
    {
        const int room = MOST_BYTES - BARRIERS_BYTES - buffer_bytes;
        return {buffer_bytes, stage_bytes, (int)min64(room / stage_bytes, MOST_STAGES)};
    }
    int shared_bytes() const
    {
        return buffer_bytes + stages * stage_bytes + BARRIERS_BYTES;
    }
};

static DEVICE uint32_t shared_start()
{
    return shared_address(dynamic_shared<unsigned char>());
}

static DEVICE int lane_index()
{
    return (int)(threadIdx.x % WARP_THREADS);
}

/* The shuffle tells the compiler that all lanes have the same result. */
static DEVICE int warp_index()
{
    return __shfl_sync(~0U, (int)(threadIdx.x / WARP_THREADS), 0);
}

/* A thread's place in the ring. Each stage has a "full" and an "empty" mbarrier. */
struct ring {
    const ring_layout &layout;
    int index = 0;
    uint32_t lap = 0;

    DEVICE uint32_t stage() const
    {
        return shared_start() + layout.buffer_bytes + index * layout.stage_bytes;
    }
    DEVICE uint32_t mbarrier(int i) const
    {
        return shared_start() + layout.buffer_bytes + layout.stages * layout.stage_bytes +
               i * MBARRIER_BYTES;
    }
    DEVICE uint32_t full() const
    {
        return mbarrier(2 * index);
    }
    DEVICE uint32_t empty() const
    {
        return full() + MBARRIER_BYTES;
    }
    /* For the kernel's other uses. */
    DEVICE uint32_t spare(int i) const
    {
        return mbarrier(2 * ring_layout::MOST_STAGES + i);
    }
    DEVICE void init(int reading_warps) const
    {
        for (int i = 0; i < layout.stages; i++) {
            mbarrier_init(mbarrier(2 * i), 1);
            mbarrier_init(mbarrier(2 * i + 1), reading_warps);
        }
    }
    /* On the first lap it does not wait. */
    DEVICE void begin_fill(int bytes) const
    {
        mbarrier_wait(empty(), ~lap & 1);
        mbarrier_arrive_expect(full(), bytes);
    }
    DEVICE void wait_full() const
    {
        mbarrier_wait(full(), lap & 1);
    }
    DEVICE void advance()
    {
        if (++index == layout.stages) {
            index = 0;
            lap++;
        }
    }
    DEVICE void skip(int steps)
    {
        lap += (index + steps) / layout.stages;
        index = (index + steps) % layout.stages;
    }
};

static DEVICE void arrive_as_warp(uint32_t mbarrier)
{
    if (lane_index() == 0)
        mbarrier_arrive(mbarrier);
}

/* Runs a consumer's next `steps` steps. multiply(stage, i) starts and commits one's products, which
 * run on under the next step's wait unless it has waited for them itself. `issued` is called before
 * the last are waited for. */
template <bool WAITS_ITSELF, typename Multiply, typename Issued>
static DEVICE void consume_steps(ring &stages, int steps, Multiply multiply, Issued issued)
{
    uint32_t previous = 0;
    for (int i = 0; i < steps; i++, stages.advance()) {
        stages.wait_full();
        multiply(stages.stage(), i);
        if constexpr (WAITS_ITSELF) {
            arrive_as_warp(stages.empty());
        } else {
            wgmma_wait<1>();
            if (i > 0)
                arrive_as_warp(previous);
            previous = stages.empty();
        }
    }
    issued();
    wgmma_wait<0>();
    if (!WAITS_ITSELF && steps > 0)
        arrive_as_warp(previous);
}

/* The producer's warpgroup gives most of its registers to the consumers. */
template <int CONSUMERS> struct roles {
    static constexpr int THREADS = (1 + CONSUMERS) * GROUP_THREADS;
    static constexpr int PRODUCER_REGISTERS = CONSUMERS == 3 ? 32 : 40;
    static constexpr int CONSUMER_REGISTERS = CONSUMERS == 3 ? 160 : 232;

    /* One thread calls init and then produce. Each consumer warp calls consume with its number. */
    template <typename Init, typename Produce, typename Consume>
    static DEVICE void play(Init init, Produce produce, Consume consume)
    {
        const int warp = warp_index();
        if (threadIdx.x == 0) {
            init();
            fence_proxy_async();
        }
        __syncthreads();
        if (warp < GROUP_WARPS) {
            setmaxnreg_dec<PRODUCER_REGISTERS>();
            if (warp == 0 && elect_one())
                produce();
        } else {
            setmaxnreg_inc<CONSUMER_REGISTERS>();
            consume(warp - GROUP_WARPS);
        }
    }

    /* Refuses a kernel that starts with too few registers, since its setmaxnreg would never end. */
    template <typename Arguments>
    static rondo_status launch(const char *name, void (*kernel)(Arguments), int64_t blocks,
                               cudaStream_t stream, const Arguments &arguments)
    {
        cudaFuncAttributes attributes;
        TRY(CUDA_CALL(cudaFuncGetAttributes(&attributes, (const void *)kernel)));
        if (attributes.numRegs * (1 + CONSUMERS) <
            PRODUCER_REGISTERS + CONSUMERS * CONSUMER_REGISTERS)
            return FAIL(RONDO_ERROR_DEVICE, "%s was compiled with only %d registers", name,
                        attributes.numRegs);
        return cuda_launch(name, kernel, (unsigned)blocks, THREADS, arguments.layout.shared_bytes(),
                           stream, arguments);
    }
};

/* The `slice`th 16 of a step. K-major rows go on from slab to slab. An MN-major operand has a slab
 * for each 64 of M or N. */
template <enum major MAJOR> static DEVICE uint64_t operand(uint32_t address, int slice)
{
    constexpr int SLICE_BYTES = WGMMA_DEPTH * (MAJOR == K_MAJOR ? 2 : ROW_BYTES);
    return WGMMA_DESCRIPTOR(address, SLAB_BYTES, 8 * ROW_BYTES) + slice * SLICE_BYTES / 16;
}

/* Starts and commits one step's products, for each slab of A. */
template <enum major A, enum major B, int SLABS, int COUNT>
static DEVICE void multiply_step(float (&sums)[SLABS][COUNT], uint32_t a, uint32_t b, bool first)
{
    wgmma_fence();
#pragma unroll
    for (int k = 0; k < STEP_WGMMAS; k++) {
#pragma unroll
        for (int i = 0; i < SLABS; i++)
            wgmma<A, B>(sums[i], operand<A>(a + i * SLAB_BYTES, k), operand<B>(b, k),
                        k > 0 || !first);
    }
    wgmma_commit();
}

/* The same with A in registers, where fetch(k, fragments) puts each slab's. It waits for the
 * products, since the next step needs those registers. */
template <enum major B, int SLABS, int COUNT, typename Fetch>
static DEVICE void multiply_fetched_step(float (&sums)[SLABS][COUNT], Fetch fetch, uint32_t b,
                                         bool first)
{
    uint32_t fragments[STEP_WGMMAS][SLABS][4];
#pragma unroll
    for (int k = 0; k < STEP_WGMMAS; k++) {
        fetch(k, fragments[k]);
        wgmma_fence();
#pragma unroll
        for (int i = 0; i < SLABS; i++)
            wgmma<B>(sums[i], fragments[k][i], operand<B>(b, k), k > 0 || !first);
    }
    wgmma_commit();
    wgmma_wait<0>();
}

/* The offset of a row's 16-byte chunk from an address that is a multiple of 1024. */
static DEVICE uint32_t swizzled(int row, int chunk)
{
    return row * ROW_BYTES + (chunk ^ row % 8) * 16;
}

/* A fragment's register, as a vector. */
struct bf16x2 {
    static constexpr int N = 2;
    uint32_t pair;
};

static DEVICE floats<2> widen(bf16x2 vec)
{
    return {{__uint_as_float(vec.pair << 16), __uint_as_float(vec.pair & 0xffff0000U)}};
}

template <> DEVICE bf16x2 narrow<bf16x2>(const floats<2> &values)
{
    return {bf16_pair(values[0], values[1])};
}

template <> DEVICE floats<2> load_channels<2>(const float *vector, int64_t column)
{
    const float2 two = __ldg((const float2 *)vector + column);
    return {{two.x, two.y}};
}

/* The windows over a tensor, in the order of their pixels, and a map that gathers each tap's. */
struct windows {
    CUtensorMap map; /* im2col, or else a plain matrix of [pixels][channels] */
    bool im2col;
    struct divisor height, width; /* of the grid of windows */
    int first_y, first_x, stride_y, stride_x;
    int input_height, input_width;

    DEVICE struct position corner(int pixel) const
    {
        const struct position at = locate(pixel, height, width);
        return {at.n, first_y + at.y * stride_y, first_x + at.x * stride_x};
    }
    DEVICE bool in_bounds(struct position corner, int dy, int dx) const
    {
        return (unsigned)(corner.y + dy) < (unsigned)input_height &&
               (unsigned)(corner.x + dx) < (unsigned)input_width;
    }
    /* From `pixel`, whose corner is `at`. */
    DEVICE void load(uint32_t to, uint32_t mbarrier, int channel, int pixel, struct position at,
                     int dy, int dx) const
    {
        if (im2col)
            tma_load_im2col(to, &map, mbarrier, channel, at.x, at.y, at.n, (uint16_t)dx,
                            (uint16_t)dy);
        else
            tma_load(to, &map, mbarrier, channel, pixel, 0, 0);
    }
};

#endif
