/* Moving matrices into and out of the panels in which a gemm takes its B. */
#ifndef LAYERS_CONV_CPU_PANELS_H
#define LAYERS_CONV_CPU_PANELS_H

#include "layers/conv/cpu/gemm.h"

#define panels_pack PER_ISA(panels_pack)
#define panels_pack_pairs PER_ISA(panels_pack_pairs)
#define matrix_transpose PER_ISA(matrix_transpose)
#define filter_pack PER_ISA(filter_pack)

struct matrix {
    const float *data;
    int64_t rows, columns, row_step;
};

/* The distance between panels of `depth` rows. */
static inline int64_t panel_step(int64_t depth)
{
    return spread_stride(depth * PANEL);
}

static inline int64_t panels_floats(int64_t depth, int64_t columns)
{
    return ceil_div(columns, PANEL) * panel_step(depth);
}

/* Copies a matrix into panels `step` apart, padded with zeros to whole vectors. */
void panels_pack(struct matrix from, float *to, int64_t step);

/* The same, with each two rows rounded to one of pairs. `to` may be `from`, if that is a panel. */
void panels_pack_pairs(struct matrix from, float *to, int64_t step);

/* Stores element (i, j) at to[j * to_step + i], or adds it there. */
void matrix_transpose(struct matrix from, float *to, int64_t to_step, bool accumulate);

/* A correlation's filter, as it lies in the layer's weights. One of the last two steps is 1. */
struct filter {
    const float *first; /* the first tap, from the first channel to the first output */
    int64_t taps[2], channels, outputs;
    /* The channels are so many equal runs, `plane_step` apart; more than one only if output_step is
     * the 1. */
    int64_t planes, plane_step;
    int64_t tap_step[2], channel_step, output_step;
};

static inline int64_t filter_depth(const struct filter *filter)
{
    return filter->taps[0] * filter->taps[1] * filter->channels;
}

/* Packs it as [taps across][taps down][channels] by [outputs], in panels of its whole depth. */
void filter_pack(const struct filter *filter, int threads, float *packed);

#endif
