/* The operands of convolution's three products, as sources for multiply_tile.
 *
 *            M               N    K             A                       B
 *   forward  output pixels   K    R x S x C     patch_rows of x         matrix_rows of w
 *   dgrad    input pixels    C    R x S x K     patch_rows of dy        filter_taps of w
 *   wgrad    R x S x C       K    output pixels patch_columns of x      matrix_columns of dy
 *
 * Channels are counted in vectors of eight, and offsets are 32-bit counts of vectors. Whatever lies
 * in the padding or past an edge is copied as zeros. A source works out all it can when it is made,
 * so that a copy costs a few instructions. */
#ifndef LAYERS_CONV_CUDA_MMA_SOURCES_CUH
#define LAYERS_CONV_CUDA_MMA_SOURCES_CUH

#include "layers/batch_norm/cuda_fused.cuh"
#include "layers/conv/cuda/mma/groups.cuh"

/* Each row or column of a window gets one byte of a 64-bit mask. */
constexpr int MMA_MAX_KERNEL = 8;

/* The matrix that im2col would write of one span of the channels: [pixels][vectors]. */
struct patches {
    const bf16x8 *tensor;
    struct cuda_window window;
    struct group_spans spans;
    struct divisor span_vecs;
    int pitch, pixels, vecs;
};

static inline struct patches make_patches(const void *tensor, struct cuda_window window,
                                          int64_t batch, int64_t channels, struct group_spans spans)
{
    const int64_t pixels = batch * window.y.output.value * window.x.output.value;
    const int64_t vecs = (int64_t)spans.vecs * window.y.kernel.value * window.x.kernel.value;
    return {(const bf16x8 *)tensor, window,      spans,    make_divisor(spans.vecs),
            (int)(channels / VEC),  (int)pixels, (int)vecs};
}

/* A column of the patches: its tap and its vector of channels, and its distance in the tensor from
 * the window's corner. */
struct patch_column {
    int r, s, channel;
    uint32_t offset;
};

static DEVICE struct patch_column locate_column(const struct patches &from, int vec)
{
    const struct division channel = divide(vec, from.span_vecs);
    const struct division tap = divide(channel.quotient, from.window.x.kernel);
    const uint32_t pixel = input_pixel(from.window, 0, tap.quotient * from.window.y.dilation.value,
                                       tap.remainder * from.window.x.dilation.value);
    return {tap.quotient, tap.remainder, channel.remainder, pixel * from.pitch + channel.remainder};
}

static DEVICE uint32_t corner_offset(const struct patches &from, const struct position &corner)
{
    return input_pixel(from.window, corner.n, corner.y, corner.x) * from.pitch;
}

/* Byte i is 1 if tap i along the axis misses the padding. */
static DEVICE uint64_t mask_inside(const struct window_axis &axis, int corner)
{
    constexpr uint64_t ONES = 0x0101010101010101;
    const struct tap_range taps = taps_inside(axis, corner);
    const int count = taps.end - taps.begin;
    return count > 0 ? ONES >> 8 * (MMA_MAX_KERNEL - count) << 8 * taps.begin : 0;
}

/* The two sources of patches. Their copy returns a byte, whose bit i + j x MY_ROWS says that the
 * thread's vector (i, j) came from the tensor, and channel(step, j) says which channels it
 * holds. */

/* Patches from pixel `first`, for the tile whose channels begin at `left`, with K running through
 * each patch. */
template <typename Tile> struct patch_rows {
    using Panel = panel<Tile::THREADS, Tile::M, true>;
    static_assert(Panel::MY_ROWS <= 8, "each of a thread's pixels gets one bit of a byte");
    const struct patches &from;
    const int first_vec;
    uint32_t corners[Panel::MY_ROWS];
    uint64_t rows_inside = 0, columns_inside = 0;

    DEVICE patch_rows(const struct patches &matrix, int first, int left)
        : from(matrix), first_vec(matrix.spans.first_vec(left))
    {
#pragma unroll
        for (int i = 0; i < Panel::MY_ROWS; i++) {
            /* Past the edge it repeats the last pixel, since those rows are not stored. */
            const int pixel = min(first + Panel::my_row(i), from.pixels - 1);
            const struct position corner = window_corner(from.window, pixel);
            corners[i] = corner_offset(from, corner) + first_vec;
            rows_inside |= mask_inside(from.window.y, corner.y) << i;
            columns_inside |= mask_inside(from.window.x, corner.x) << i;
        }
    }

    DEVICE int channel(int step, int) const
    {
        return first_vec + divide(step * STEP_VECS + Panel::my_column(0), from.span_vecs).remainder;
    }

    DEVICE void finish(bf16x8 *, int) const
    {
    }

    DEVICE uint8_t copy(bf16x8 *shared, int step) const
    {
        const int vec = step * STEP_VECS + Panel::my_column(0);
        const struct patch_column column = locate_column(from, min(vec, from.vecs - 1));
        const uint32_t inside =
            vec < from.vecs
                ? (uint32_t)(rows_inside >> 8 * column.r & columns_inside >> 8 * column.s)
                : 0;
#pragma unroll
        for (int i = 0; i < Panel::MY_ROWS; i++)
            Panel::copy(shared, i, 0, from.tensor, corners[i] + column.offset, inside >> i & 1);
        return (uint8_t)inside;
    }
};

/* Columns of the patches from value `first`, with K running through the pixels. */
template <typename Tile> struct patch_columns {
    using Panel = panel<Tile::THREADS, Tile::M, false>;
    const struct patches &from;
    struct patch_column columns[Panel::MY_COLUMNS];

    /* Past the edge it repeats the last column, since those rows of the product are not stored. */
    DEVICE patch_columns(const struct patches &matrix, int first, int left) : from(matrix)
    {
        const int first_vec = from.spans.first_vec(left);
#pragma unroll
        for (int j = 0; j < Panel::MY_COLUMNS; j++) {
            columns[j] = locate_column(from, min(first / VEC + Panel::my_column(j), from.vecs - 1));
            columns[j].channel += first_vec;
            columns[j].offset += first_vec;
        }
    }

    DEVICE int channel(int, int j) const
    {
        return columns[j].channel;
    }

    DEVICE void finish(bf16x8 *, int) const
    {
    }

    DEVICE uint8_t copy(bf16x8 *shared, int step) const
    {
        uint32_t copied = 0;
#pragma unroll
        for (int i = 0; i < Panel::MY_ROWS; i++) {
            const int pixel = step * STEP + Panel::my_row(i);
            const struct position corner = window_corner(from.window, pixel);
            const uint32_t offset = corner_offset(from, corner);
#pragma unroll
            for (int j = 0; j < Panel::MY_COLUMNS; j++) {
                const int y = corner.y + columns[j].r * from.window.y.dilation.value;
                const int x = corner.x + columns[j].s * from.window.x.dilation.value;
                const bool inside = inside_input(from.window, y, x) && pixel < from.pixels;
                Panel::copy(shared, i, j, from.tensor, offset + columns[j].offset, inside);
                copied |= (uint32_t)inside << (i + j * Panel::MY_ROWS);
            }
        }
        return (uint8_t)copied;
    }
};

/* Patches of a batch norm's input, which become patches of its output. Each thread normalises the
 * vectors that it copied, in shared memory, so that the warps that share a vector do not repeat the
 * work. It skips the zeros that stand for padding, which would otherwise become ReLU(bias). */
template <typename Patches> struct normalized_patches {
    using Panel = typename Patches::Panel;
    static_assert(Panel::MY_ROWS * Panel::MY_COLUMNS <= 8 && STAGES <= 4, "a byte for each stage");
    const Patches patches;
    const struct fused_norm &fused;
    uint32_t copied = 0; /* byte step % 4 is that step's */

    DEVICE void copy(bf16x8 *shared, int step)
    {
        const int shift = 8 * (step & 3);
        copied = (copied & ~(0xffU << shift)) | (uint32_t)patches.copy(shared, step) << shift;
    }

    /* A whole vector's constants would not fit beside the sums, so it takes half a vector at a
     * time. Each eight lanes begin with the other half, which keeps them off their neighbours'
     * banks. */
    DEVICE void finish(bf16x8 *shared, int step) const
    {
        const uint32_t real = copied >> 8 * (step & 3);
#pragma unroll 1
        for (int turn = 0; turn < 2; turn++) {
            const int half = (int)(threadIdx.x / 8 + turn) & 1;
#pragma unroll
            for (int j = 0; j < Panel::MY_COLUMNS; j++) {
                const auto constants =
                    load_norm<bf16x4::N>(fused, 2 * patches.channel(step, j) + half);
#pragma unroll
                for (int i = 0; i < Panel::MY_ROWS; i++) {
                    bf16x4 &values = ((bf16x4 *)(shared + Panel::my_place(i, j)))[half];
                    if (real >> (i + j * Panel::MY_ROWS) & 1)
                        values = apply_norm(fused, constants, values);
                }
            }
        }
    }
};

template <bool APPLIES_NORM, typename Patches>
static DEVICE auto behind_norm(const Patches &patches, const struct fused_norm &fused)
{
    if constexpr (APPLIES_NORM)
        return normalized_patches<Patches>{patches, fused};
    else
        return patches;
}

/* A dense [rows][vectors]. */
struct matrix {
    const bf16x8 *tensor;
    int rows, vecs;
};

/* B from a dense matrix, from `first` of N. K runs along its rows, or else down its columns. */
template <typename Tile, bool ALONG_K> struct dense_source {
    using Panel = panel<Tile::THREADS, Tile::N, ALONG_K>;
    const struct matrix &from;
    int first;

    DEVICE void copy(bf16x8 *shared, int step) const
    {
        const int row = (ALONG_K ? first : step * STEP) + Panel::my_row(0);
#pragma unroll
        for (int j = 0; j < Panel::MY_COLUMNS; j++) {
            const int vec = (ALONG_K ? step * STEP_VECS : first / VEC) + Panel::my_column(j);
            const int rows_left = vec < from.vecs ? from.rows - row : 0;
            uint32_t offset = (uint32_t)row * from.vecs + vec;
#pragma unroll
            for (int i = 0; i < Panel::MY_ROWS; i++) {
                Panel::copy(shared, i, j, from.tensor, offset, i * Panel::ROW_JUMP < rows_left);
                offset += (uint32_t)from.vecs * Panel::ROW_JUMP;
            }
        }
    }
};

template <typename Tile> using matrix_rows = dense_source<Tile, true>;
template <typename Tile> using matrix_columns = dense_source<Tile, false>;

/* Weights [K][R][S][C] as dgrad reads them: a grid of some of the taps, in reverse. Tap (r, s) of
 * that grid lies at first - r x row_jump - s x column_jump in each filter. */
struct filters {
    const bf16x8 *tensor;
    struct divisor count, grid_width;
    int rows; /* taps of the grid x K */
    int filter_vecs, tap_vecs;
    uint32_t first, row_jump, column_jump;
};

/* Channels from `first`, with K running through the taps of the grid and then the filters. */
template <typename Tile> struct filter_taps {
    using Panel = panel<Tile::THREADS, Tile::N, false>;
    const struct filters &from;
    int first;

    DEVICE void copy(bf16x8 *shared, int step) const
    {
#pragma unroll
        for (int i = 0; i < Panel::MY_ROWS; i++) {
            const int row = step * STEP + Panel::my_row(i);
            const struct division filter = divide(row, from.count);
            const struct division tap = divide(filter.quotient, from.grid_width);
            const uint32_t offset = (uint32_t)filter.remainder * from.filter_vecs + from.first -
                                    tap.quotient * from.row_jump - tap.remainder * from.column_jump;
#pragma unroll
            for (int j = 0; j < Panel::MY_COLUMNS; j++) {
                const int vec = first / VEC + Panel::my_column(j);
                Panel::copy(shared, i, j, from.tensor, offset + vec,
                            row < from.rows && vec < from.tap_vecs);
            }
        }
    }
};

#endif
