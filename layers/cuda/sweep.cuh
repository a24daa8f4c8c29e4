/* Sweeps: launches over a matrix of [rows][columns], which are usually [pixels][vectors of
 * channels].
 *
 * A thread keeps one column, so it loads that column's constants once and sums it in registers. A
 * block is `lanes` neighbouring columns wide, which coalesces its accesses, and works down one
 * *band* of rows. The shape alone decides who adds what, so sums have the same bits every time. */
#ifndef LAYERS_CUDA_SWEEP_CUH
#define LAYERS_CUDA_SWEEP_CUH

#include "layers/cuda/vector.cuh"

extern "C" {
#include "layers/cuda/limits.h"
}

struct sweep {
    int rows, columns;
    int lanes, depth; /* the block is lanes x depth threads, and depth is a power of two */
    int strips;       /* blocks across the columns */
    int band_rows, bands;
};

/* Rows that a thread loads before it uses the first, to keep enough bytes in flight. */
constexpr int SWEEP_UNROLL = 4;
constexpr int SWEEP_MAX_THREADS = 1024, SWEEP_BLOCKS_PER_SM = 12;

static inline struct sweep sweep_of_blocks(int64_t rows, int64_t columns, int64_t lanes, int depth)
{
    lanes = min64(lanes, columns);
    return {(int)rows, (int)columns, (int)lanes, depth, (int)ceil_div(columns, lanes), (int)rows,
            1};
}

static inline int64_t bands_to_fill(struct device *device, const struct sweep &sweep)
{
    return ceil_div((int64_t)SWEEP_BLOCKS_PER_SM * cuda_device_of(device)->multiprocessors,
                    sweep.strips);
}

/* A sweep in blocks of at most BLOCK_THREADS, with enough bands to fill the GPU several times over
 * if that leaves each thread its `least_rows`. */
static inline struct sweep sweep_in_bands(struct device *device, int64_t rows, int64_t columns,
                                          int64_t least_rows = SWEEP_UNROLL)
{
    const int64_t lanes = ceil_div(columns, ceil_div(columns, WARP_THREADS));
    int depth = 1;
    while (2 * depth * lanes <= BLOCK_THREADS && depth < rows)
        depth *= 2;
    struct sweep sweep = sweep_of_blocks(rows, columns, lanes, depth);
    sweep.band_rows =
        (int)round_up(ceil_div(rows, bands_to_fill(device, sweep)), depth * least_rows);
    sweep.bands = (int)ceil_div(rows, sweep.band_rows);
    return sweep;
}

/* The most bands that sweep_in_bands gives for `rows` or fewer. */
static inline int64_t sweep_most_bands(struct device *device, int64_t rows, int64_t columns)
{
    const struct sweep sweep = sweep_in_bands(device, rows, columns);
    return min64(bands_to_fill(device, sweep), ceil_div(rows, (int64_t)sweep.depth * SWEEP_UNROLL));
}

/* A sweep of one band over floats, for the last stage of a sum. Tall matrices get blocks that are
 * only one 32-byte sector wide. */
static inline struct sweep sweep_whole_columns(int64_t rows, int64_t columns)
{
    constexpr int SECTOR = 8;
    int depth = 1;
    while (depth * SWEEP_UNROLL < rows && depth * SECTOR < SWEEP_MAX_THREADS)
        depth *= 2;
    return sweep_of_blocks(rows, columns, max64(SECTOR, BLOCK_THREADS / depth), depth);
}

/* The size of the whole matrix, if it holds Ts. */
template <typename T> static inline int64_t sweep_bytes(const struct sweep &sweep)
{
    return (int64_t)sweep.rows * sweep.columns * (int64_t)sizeof(T);
}

/* Launches kernel(sweep, ...) on the compute stream. It moves `bytes`. */
#define LAUNCH_SWEEP(kernel, device, bytes, sweep, ...)                                  \
    LAUNCH(kernel, (sweep).strips *(sweep).bands, dim3((sweep).lanes, (sweep).depth), 0, \
           cuda_stream_moving(device, bytes), sweep, __VA_ARGS__)

/* One thread's share: rows first, first + step and so on below end, in `column`. */
struct share {
    int column, band, first, end, step;
    bool active; /* false past the last column; such a thread has column 0 and no rows */
    bool leads;  /* it is its column's first thread in the band */
};

static DEVICE struct share my_share(const struct sweep &sweep)
{
    const int band = (int)(blockIdx.x / sweep.strips),
              strip = (int)blockIdx.x - band * sweep.strips;
    const int column = strip * sweep.lanes + (int)threadIdx.x, top = band * sweep.band_rows;
    const bool active = column < sweep.columns;
    return {active ? column : 0,
            band,
            top + (int)threadIdx.y,
            active ? top + min(sweep.band_rows, sweep.rows - top) : 0,
            sweep.depth,
            active,
            active && threadIdx.y == 0};
}

/* Calls use(at, load(at)) for the offset of each row in the share. Each batch of loads comes before
 * its uses, which the compiler cannot arrange where an output may share an input's memory. */
template <int BATCH = SWEEP_UNROLL, typename Load, typename Use>
static DEVICE void for_each_row(const struct sweep &sweep, const struct share &share, Load load,
                                Use use)
{
    const int64_t jump = (int64_t)share.step * sweep.columns;
    int64_t at = (int64_t)share.first * sweep.columns + share.column;
    int row = share.first;
    for (; row + (BATCH - 1) * share.step < share.end; row += BATCH * share.step) {
        decltype(load(at)) loaded[BATCH];
#pragma unroll
        for (int i = 0; i < BATCH; i++)
            loaded[i] = load(at + i * jump);
#pragma unroll
        for (int i = 0; i < BATCH; i++)
            use(at + i * jump, loaded[i]);
        at += BATCH * jump;
    }
#pragma unroll 1
    for (; row < share.end; row += share.step, at += jump)
        use(at, load(at));
}

/* Adds up `sums` over the threads that are equal modulo `lanes`, leaving each total in the lowest
 * of them. All `threads` of the block call it, and they number lanes times a power of two.
 * `scratch` is N x threads floats of shared memory. */
template <int N>
static DEVICE void sum_over_block(floats<N> &sums, float *scratch, int thread, int lanes,
                                  int threads)
{
#pragma unroll 1
    for (int half = threads / 2; half >= lanes; half /= 2) {
        if (thread >= half && thread < 2 * half) {
#pragma unroll
            for (int i = 0; i < N; i++)
                scratch[i * threads + thread] = sums[i];
        }
        __syncthreads();
        if (thread < half) {
#pragma unroll
            for (int i = 0; i < N; i++)
                sums[i] += scratch[i * threads + thread + half];
        }
    }
}

/* sum_over_block for a sweep's blocks, once in a kernel: the thread that leads gets the totals. */
template <int MAX_THREADS, int N> static DEVICE void sum_over_band(floats<N> &sums)
{
    __shared__ float scratch[N * MAX_THREADS];
    sum_over_block(sums, scratch, (int)(threadIdx.y * blockDim.x + threadIdx.x), (int)blockDim.x,
                   (int)(blockDim.x * blockDim.y));
}

/* In a sweep_whole_columns, gives the thread that leads the sum of its column. */
static DEVICE float sum_column(const struct sweep &sweep, const struct share &share,
                               const float *matrix)
{
    floats<1> sum = {};
    for_each_row(
        sweep, share, [&](int64_t at) { return matrix[at]; },
        [&](int64_t, float value) { sum[0] += value; });
    sum_over_band<SWEEP_MAX_THREADS>(sum);
    return sum[0];
}

#endif
