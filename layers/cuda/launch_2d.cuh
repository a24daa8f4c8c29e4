/* 2-D launches, over a matrix of [rows][columns], which are usually [pixels][vectors of
 * channels].
 *
 * A thread keeps one column, so it loads that column's constants once and sums it in registers. A
 * block is `lanes` neighbouring columns wide, which coalesces its accesses, and works down one
 * *band* of rows. The shape alone decides who adds what, so sums have the same bits every time. */
#ifndef LAYERS_CUDA_LAUNCH_2D_CUH
#define LAYERS_CUDA_LAUNCH_2D_CUH

#include "layers/cuda/vector.cuh"

extern "C" {
#include "layers/cuda/limits.h"
}

struct grid_2d {
    int rows, columns;
    int lanes, depth; /* the block is lanes x depth threads, and depth is a power of two */
    int strips;       /* blocks across the columns */
    int band_rows, bands;
};

/* Rows that a thread loads before it uses the first, to keep enough bytes in flight. */
constexpr int GRID_UNROLL = 4;
constexpr int GRID_MAX_THREADS = 1024, GRID_BLOCKS_PER_SM = 12;

static inline struct grid_2d grid_of_blocks(int64_t rows, int64_t columns, int64_t lanes, int depth)
{
    lanes = min64(lanes, columns);
    return {(int)rows, (int)columns, (int)lanes, depth, (int)ceil_div(columns, lanes), (int)rows,
            1};
}

static inline int64_t bands_to_fill(struct device *device, const struct grid_2d &grid)
{
    return ceil_div((int64_t)GRID_BLOCKS_PER_SM * cuda_device_of(device)->multiprocessors,
                    grid.strips);
}

/* A 2-D launch in blocks of at most BLOCK_THREADS, with enough bands to fill the GPU several times
 * over if that leaves each thread its `least_rows`. */
static inline struct grid_2d grid_in_bands(struct device *device, int64_t rows, int64_t columns,
                                           int64_t least_rows = GRID_UNROLL)
{
    const int64_t lanes = ceil_div(columns, ceil_div(columns, WARP_THREADS));
    int depth = 1;
    while (2 * depth * lanes <= BLOCK_THREADS && depth < rows)
        depth *= 2;
    struct grid_2d grid = grid_of_blocks(rows, columns, lanes, depth);
    grid.band_rows = (int)round_up(ceil_div(rows, bands_to_fill(device, grid)), depth * least_rows);
    grid.bands = (int)ceil_div(rows, grid.band_rows);
    return grid;
}

/* The most bands that grid_in_bands gives for `rows` or fewer. */
static inline int64_t grid_most_bands(struct device *device, int64_t rows, int64_t columns)
{
    const struct grid_2d grid = grid_in_bands(device, rows, columns);
    return min64(bands_to_fill(device, grid), ceil_div(rows, (int64_t)grid.depth * GRID_UNROLL));
}

/* A 2-D launch in which each sample has the same number of bands, at most `most_bands`. */
static inline struct grid_2d grid_by_samples(struct device *device, int64_t samples, int64_t pixels,
                                             int64_t columns, int64_t most_bands)
{
    struct grid_2d grid = grid_in_bands(device, pixels, columns);
    int64_t each = min64(most_bands, max64(pixels / grid.depth / GRID_UNROLL, 1));
    while (pixels % each != 0)
        each--;
    grid.band_rows = (int)(pixels / each);
    grid.bands = (int)(samples * each);
    grid.rows = (int)(samples * pixels);
    return grid;
}

/* A 2-D launch of one band over floats, for the last stage of a sum. Tall matrices get blocks that
 * are only one 32-byte sector wide. */
static inline struct grid_2d grid_whole_columns(int64_t rows, int64_t columns)
{
    constexpr int SECTOR = 8;
    int depth = 1;
    while (depth * GRID_UNROLL < rows && depth * SECTOR < GRID_MAX_THREADS)
        depth *= 2;
    return grid_of_blocks(rows, columns, max64(SECTOR, BLOCK_THREADS / depth), depth);
}

/* The size of the whole matrix, if it holds Ts. */
template <typename T> static inline int64_t grid_bytes(const struct grid_2d &grid)
{
    return (int64_t)grid.rows * grid.columns * (int64_t)sizeof(T);
}

/* Launches kernel(grid, ...) on the compute stream. It moves `bytes`. */
#define LAUNCH_2D(kernel, device, bytes, grid, ...)                                  \
    LAUNCH(kernel, (grid).strips *(grid).bands, dim3((grid).lanes, (grid).depth), 0, \
           cuda_stream_moving(device, bytes), grid, __VA_ARGS__)

/* One thread's share: rows first, first + step and so on below end, in `column`. */
struct share {
    int column, band, first, end, step;
    bool active; /* false past the last column; such a thread has column 0 and no rows */
    bool leads;  /* it is its column's first thread in the band */
};

static DEVICE struct share my_share(const struct grid_2d &grid)
{
    const int band = (int)(blockIdx.x / grid.strips), strip = (int)blockIdx.x - band * grid.strips;
    const int column = strip * grid.lanes + (int)threadIdx.x, top = band * grid.band_rows;
    const bool active = column < grid.columns;
    return {active ? column : 0,
            band,
            top + (int)threadIdx.y,
            active ? top + min(grid.band_rows, grid.rows - top) : 0,
            grid.depth,
            active,
            active && threadIdx.y == 0};
}

/* A thread's vector in one row. It stands for its offset in the matrix. */
struct row_at {
    int64_t offset;
    int row;

    DEVICE operator int64_t() const
    {
        return offset;
    }

    /* Its offset in a matrix whose rows are `gap` vectors further apart. */
    DEVICE int64_t spread(int gap) const
    {
        return offset + (int64_t)row * gap;
    }
};

/* Calls use(at, load(at)) for the offset of each row in the share. Each batch of loads comes before
 * its uses, which the compiler cannot arrange where an output may share an input's memory. */
template <int BATCH = GRID_UNROLL, typename Load, typename Use>
static DEVICE void for_each_row(const struct grid_2d &grid, const struct share &share, Load load,
                                Use use)
{
    const int64_t jump = (int64_t)share.step * grid.columns;
    int64_t at = (int64_t)share.first * grid.columns + share.column;
    int row = share.first;
    for (; row + (BATCH - 1) * share.step < share.end; row += BATCH * share.step) {
        decltype(load(row_at{})) loaded[BATCH];
#pragma unroll
        for (int i = 0; i < BATCH; i++)
            loaded[i] = load(row_at{at + i * jump, row + i * share.step});
#pragma unroll
        for (int i = 0; i < BATCH; i++)
            use(row_at{at + i * jump, row + i * share.step}, loaded[i]);
        at += BATCH * jump;
    }
#pragma unroll 1
    for (; row < share.end; row += share.step, at += jump)
        use(row_at{at, row}, load(row_at{at, row}));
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

/* sum_over_block for a 2-D launch's blocks, once in a kernel: the thread that leads gets the
 * totals. */
template <int MAX_THREADS, int N> static DEVICE void sum_over_band(floats<N> &sums)
{
    __shared__ float scratch[N * MAX_THREADS];
    sum_over_block(sums, scratch, (int)(threadIdx.y * blockDim.x + threadIdx.x), (int)blockDim.x,
                   (int)(blockDim.x * blockDim.y));
}

/* Adds up the band's sums, into partials[bands][channels]. */
template <int N>
static DEVICE void store_band_sums(const struct grid_2d &grid, const struct share &share,
                                   floats<N> &sums, float *partials)
{
    sum_over_band<BLOCK_THREADS>(sums);
#pragma unroll
    for (int i = 0; share.leads && i < N; i++)
        partials[((int64_t)share.band * grid.columns + share.column) * N + i] = sums[i];
}

/* In a grid_whole_columns, gives the thread that leads the sum of its column. */
static DEVICE float sum_column(const struct grid_2d &grid, const struct share &share,
                               const float *matrix)
{
    floats<1> sum = {};
    for_each_row(
        grid, share, [&](int64_t at) { return matrix[at]; },
        [&](int64_t, float value) { sum[0] += value; });
    sum_over_band<GRID_MAX_THREADS>(sum);
    return sum[0];
}

#endif
