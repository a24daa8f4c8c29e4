/* What the CPU's convolution algorithms share.
 *
 * Both passes that make an image are *correlations* of a source with a packed filter. Forward is
 * one. The data gradient is one for each class of input pixels that the stride sets apart, over the
 * taps that reach that class, reversed; so no work is spent on the zeros between strided outputs.
 */
#ifndef LAYERS_CONV_CPU_CONV_H
#define LAYERS_CONV_CPU_CONV_H

#include "core/numeric.h"
#include "layers/batch_norm/cpu_rows.h"
#include "layers/conv/cpu_gemm.h"

#define patches_gather PER_ISA(patches_gather)
#define filter_pack PER_ISA(filter_pack)
#define epilogue_run PER_ISA(epilogue_run)
#define splits_join PER_ISA(splits_join)
#define direct_algorithm PER_ISA(direct_algorithm)
#define winograd_algorithm PER_ISA(winograd_algorithm)

/* The matrix with one row for each pixel of a grid, holding the source's [taps][channels] under
 * that pixel's window. It is never built whole. Pairs are {height, width}. */
struct patches {
    const float *source; /* [batch][extent][pixel_floats] */
    int64_t batch, extent[2], channels;
    int64_t pixel_floats; /* more than `channels` where those are one group's */
    int64_t grid[2];
    /* Tap t of pixel g is at g * step + origin + t * dilation. */
    int64_t taps[2], step[2], origin[2], dilation[2];
};

static inline int64_t patches_rows(const struct patches *patches)
{
    return patches->batch * patches->grid[0] * patches->grid[1];
}

static inline int64_t patches_columns(const struct patches *patches)
{
    return patches->taps[0] * patches->taps[1] * patches->channels;
}

/* Whether the matrix is the source itself, as for a 1x1 convolution. */
static inline bool patches_are_source(const struct patches *p)
{
    return p->taps[0] * p->taps[1] * p->step[0] * p->step[1] == 1 && !p->origin[0] &&
           !p->origin[1] && p->grid[0] == p->extent[0] && p->grid[1] == p->extent[1] &&
           p->pixel_floats == p->channels;
}

/* A plain matrix, or some of its columns, as patches. */
static inline struct patches patches_of_matrix(const float *matrix, int64_t rows, int64_t columns,
                                               int64_t stride)
{
    return (struct patches){matrix, rows,   {1, 1}, columns, stride,
                            {1, 1}, {1, 1}, {1, 1}, {0, 0},  {1, 1}};
}

/* Copies a block of the matrix to rows of `block.stride` floats, padded with zeros to whole
 * vectors. */
void patches_gather(const struct patches *patches, struct block block, float *to);

/* A correlation's filter, as it lies in the layer's weights. */
struct filter {
    const float *first; /* the first tap, from the first channel to the first output */
    int64_t taps[2], channels, outputs;
    int64_t tap_step[2], channel_step, output_step;
};

/* A packed filter is B of a gemm, [panel][taps][channels][width], padded with zeros. */
static inline int64_t packed_width(int64_t outputs)
{
    return min64(PANEL, round_up(outputs, LANES));
}

static inline int64_t packed_floats(int64_t depth, int64_t outputs)
{
    return round_up(ceil_div(outputs, PANEL) * depth * packed_width(outputs), CACHE_LINE_FLOATS);
}

void filter_pack(const struct filter *filter, int threads, float *packed);

/* What happens to each block of forward's output while it is still in the cache. */
struct epilogue {
    const float *affine; /* NULL if there is no bias, norm or tail */
    struct tail tail;
    const float *residual;
    float *partials; /* of the moments, one for each block of rows; NULL if not wanted */
};

void epilogue_run(const struct epilogue *epilogue, float *y, struct block block, int64_t index);

struct correlation {
    struct patches patches;
    struct filter filter;
    /* Grid pixel (n, h, w) goes to result + n * image_step + h * step[0] + w * step[1]. */
    float *result;
    int64_t image_step, result_step[2];
    bool accumulate;
    struct epilogue epilogue; /* only where the result is dense */
    bool keeps_filter;        /* the prepared filter serves many calls */
};

/* The weights' gradient, dw [outputs][taps][channels] += dy^T x patches. */
struct weight_gradient {
    struct patches patches;
    const float *dy; /* [patches' rows][dy_stride] */
    int64_t outputs, dy_stride;
    float *dw;
};

/* When dw alone gives too few items to share out, the sum over pixels is cut into *splits*. Split 0
 * adds to dw itself, each later one fills a copy, and the copies are then added in order. */
enum { ITEMS_WANTED = 16 };

void splits_join(float *dw, const float *copies, int64_t splits, int64_t floats, int threads);

/* Sizes are in floats. Given the largest batch, they cover every smaller one. */
struct conv_algorithm {
    const char *name;
    int64_t (*filter_floats)(const struct correlation *);
    void (*prepare_filter)(const struct correlation *, int threads, float *prepared);
    int64_t (*row_blocks)(const struct correlation *);
    int64_t (*correlate_scratch)(const struct correlation *, int threads);
    void (*correlate)(const struct correlation *, const float *prepared, int threads,
                      float *scratch);
    int64_t (*gradient_scratch)(const struct weight_gradient *, int threads);
    void (*gradient)(const struct weight_gradient *, int threads, float *scratch);
};

extern const struct conv_algorithm direct_algorithm;

/* Only for one group of undilated 3x3 taps, a step of 1, and channels and outputs in whole vectors.
 */
extern const struct conv_algorithm winograd_algorithm;

/* The size of equal parts of `total`, of at most about `most`, in multiples of `unit`. */
static inline int64_t even_part(int64_t total, int64_t most, int64_t unit)
{
    return round_up(ceil_div(total, ceil_div(total, most)), unit);
}

/* The width of an item, in multiples of `unit`, at which `row_blocks` blocks of rows give enough
 * items to keep the threads busy. Columns are independent, so this never changes a result. */
static inline int64_t columns_for_each_item(int64_t columns, int64_t unit, int64_t row_blocks,
                                            int threads)
{
    const int64_t parts = threads > 1 ? ceil_div(2 * (int64_t)threads, row_blocks) : 1;
    return round_up(ceil_div(columns, parts), unit);
}

#endif
