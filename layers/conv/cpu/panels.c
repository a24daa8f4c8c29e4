#include "layers/conv/cpu/panels.h"

#include "core/parallel.h"

void panels_pack(struct matrix from, float *to, int64_t step)
{
    const int64_t panels = from.columns / PANEL, rest = from.columns % PANEL;
    for (int64_t i = 0; i < from.rows; i++, from.data += from.row_step, to += PANEL) {
        for (int64_t panel = 0; panel < panels; panel++) {
            UNROLLED
            for (int64_t j = 0; j < PANEL; j += LANES)
                vec_store(to + panel * step + j, vec_load(from.data + panel * PANEL + j));
        }
        for (int64_t j = 0; j < rest; j += LANES)
            vec_store(to + panels * step + j,
                      vec_load_part(from.data + panels * PANEL + j, rest - j));
    }
}

void panels_pack_pairs(struct matrix from, float *to, int64_t step)
{
    for (int64_t i = 0; i < from.rows; i += 2, to += PANEL) {
        const float *row = from.data + i * from.row_step;
        for (int64_t j = 0; j < from.columns; j += PANEL)
            pair_rows(row + j, i + 1 < from.rows ? row + from.row_step + j : NULL,
                      min64(PANEL, from.columns - j), to + j / PANEL * step);
    }
}

/* Every instruction set transposes four by four in eight shuffles. */
typedef float quad __attribute__((vector_size(16), aligned(4)));

SIMD_INLINE void transpose_quads(const float *from, int64_t from_step, float *to, int64_t to_step,
                                 bool accumulate)
{
    quad pairs[2][2];
    UNROLLED
    for (int64_t i = 0; i < 2; i++) {
        const quad a = *(const quad *)(from + 2 * i * from_step);
        const quad b = *(const quad *)(from + (2 * i + 1) * from_step);
        pairs[i][0] = (quad){a[0], b[0], a[1], b[1]};
        pairs[i][1] = (quad){a[2], b[2], a[3], b[3]};
    }
    UNROLLED
    for (int64_t j = 0; j < 4; j++) {
        const quad a = pairs[0][j / 2], b = pairs[1][j / 2];
        const quad column = j % 2 ? (quad){a[2], a[3], b[2], b[3]} : (quad){a[0], a[1], b[0], b[1]};
        quad *place = (quad *)(to + j * to_step);
        *place = accumulate ? *place + column : column;
    }
}

static void transpose_singly(struct matrix from, int64_t first_row, int64_t first_column, float *to,
                             int64_t to_step, bool accumulate)
{
    for (int64_t i = first_row; i < from.rows; i++) {
        for (int64_t j = first_column; j < from.columns; j++) {
            const float value = from.data[i * from.row_step + j];
            to[j * to_step + i] = accumulate ? to[j * to_step + i] + value : value;
        }
    }
}

void matrix_transpose(struct matrix from, float *to, int64_t to_step, bool accumulate)
{
    const int64_t rows = from.rows / 4 * 4, columns = from.columns / 4 * 4;
    /* Either side's rows may all share one cache set, so only four of them are open at a time: the
     * source's if it is wide, and the result's otherwise. */
    if (columns > rows) {
        for (int64_t i = 0; i < rows; i += 4) {
            for (int64_t j = 0; j < columns; j += 4)
                transpose_quads(from.data + i * from.row_step + j, from.row_step,
                                to + j * to_step + i, to_step, accumulate);
        }
    } else {
        for (int64_t j = 0; j < columns; j += 4) {
            for (int64_t i = 0; i < rows; i += 4)
                transpose_quads(from.data + i * from.row_step + j, from.row_step,
                                to + j * to_step + i, to_step, accumulate);
        }
    }
    transpose_singly(from, rows, 0, to, to_step, accumulate);
    from.rows = rows;
    transpose_singly(from, 0, columns, to, to_step, accumulate);
}

/* Where a tap, counted in the packed order, lies in the weights. */
static const float *tap_of(const struct filter *filter, int64_t tap)
{
    return filter->first + tap % filter->taps[0] * filter->tap_step[0] +
           tap / filter->taps[0] * filter->tap_step[1];
}

static void pack_outputs(const struct filter *filter, int64_t first, float *panel)
{
    const int64_t outputs = min64(PANEL, filter->outputs - first), channels = filter->channels;
    if (outputs < PANEL)
        memset(panel, 0, (size_t)(filter_depth(filter) * PANEL) * sizeof *panel);
    for (int64_t tap = 0; tap < filter->taps[0] * filter->taps[1]; tap++) {
        const float *from = tap_of(filter, tap) + first * filter->output_step;
        matrix_transpose((struct matrix){from, outputs, channels, filter->output_step},
                         panel + tap * channels * PANEL, PANEL, false);
    }
}

/* From channel `first` of each plane. */
static void pack_channels(const struct filter *filter, int64_t first, float *packed)
{
    const int64_t each = filter->channels / filter->planes, channels = min64(PANEL, each - first);
    for (int64_t i = 0; i < filter->taps[0] * filter->taps[1] * filter->planes; i++) {
        const float *from = tap_of(filter, i / filter->planes) +
                            i % filter->planes * filter->plane_step + first * filter->channel_step;
        panels_pack((struct matrix){from, channels, filter->outputs, filter->channel_step},
                    packed + (i * each + first) * PANEL, panel_step(filter_depth(filter)));
    }
}

/* Either way, an item is one run of the weights. */
void filter_pack(const struct filter *filter, int threads, float *packed)
{
    const bool by_outputs = filter->channel_step == 1;
    const int64_t end = by_outputs ? filter->outputs : filter->channels / filter->planes;
    PARALLEL_FOR(threads)
    for (int64_t first = 0; first < end; first += PANEL) {
        if (by_outputs)
            pack_outputs(filter, first, packed + first / PANEL * panel_step(filter_depth(filter)));
        else
            pack_channels(filter, first, packed);
    }
}
