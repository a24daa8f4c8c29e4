/* What the CPU's convolution algorithms share.
 *
 * Both passes that make an image are *correlations* of a source with a packed filter. Forward is
 * one. The data gradient is one for each class of input pixels that the stride sets apart, over the
 * taps that reach that class, reversed; so no work goes to the zeros between strided outputs. */
#ifndef LAYERS_CONV_CPU_CONV_H
#define LAYERS_CONV_CPU_CONV_H

#include "layers/batch_norm/cpu_drelu.h"
#include "layers/conv/cpu/panels.h"
#include "layers/conv/cpu/patches.h"

#define epilogue_run PER_ISA(epilogue_run)
#define copies_add PER_ISA(copies_add)
#define gradient_scratch PER_ISA(gradient_scratch)
#define gradient_run PER_ISA(gradient_run)
#define direct_algorithm PER_ISA(direct_algorithm)
#define winograd_algorithm PER_ISA(winograd_algorithm)

/* What happens to each block of a result while it is still in the cache. */
struct epilogue {
    const float *affine; /* NULL if there is no bias, norm or epilogue */
    struct post_ops post_ops;
    const float *residual;
    float *stats; /* partial, one for each block of rows; NULL if not wanted */
    struct drelu drelu;
    float *drelu_sums; /* likewise */
};

/* What an epilogue reads beside the result, in the same layout; NULL if nothing. */
static inline const float *epilogue_operand(const struct epilogue *epilogue)
{
    return epilogue->drelu_sums ? epilogue->drelu.x : epilogue->residual;
}

struct correlation {
    struct patches patches;
    struct filter filter;
    /* Grid pixel (n, z, h, w) goes to
     * result[first + n * sample_step + z * image_step + h * step[0] + w * step[1]]. */
    float *result;
    int64_t result_first, sample_step, image_step, result_step[2];
    bool accumulate;
    struct epilogue epilogue; /* all but its dReLU need a dense result */
    bool keeps_filter;        /* the prepared filter serves many calls */
};

/* As much of a task as its epilogue needs, for a result [rows][channels]. */
static inline struct correlation dense_result(float *result, int64_t channels,
                                              struct epilogue epilogue)
{
    return (struct correlation){.patches = {.depth.grid = 1, .grid = {1, 1}},
                                .result = result,
                                .sample_step = channels,
                                .image_step = channels,
                                .result_step = {channels, channels},
                                .epilogue = epilogue};
}

/* Where a row of the patches goes in the result. */
static inline int64_t result_offset(const struct correlation *task, int64_t row)
{
    const int64_t *grid = task->patches.grid, line = row / grid[1];
    const int64_t image = line / grid[0], planes = task->patches.depth.grid;
    return task->result_first + image / planes * task->sample_step +
           image % planes * task->image_step + line % grid[0] * task->result_step[0] +
           row % grid[1] * task->result_step[1];
}

/* How many of `rows` rows, from `row`, lie evenly spaced in the result. */
static inline int64_t result_run(const struct correlation *task, int64_t row, int64_t rows)
{
    const int64_t *grid = task->patches.grid, *step = task->result_step;
    const bool even = step[0] == grid[1] * step[1] && task->image_step == grid[0] * step[0] &&
                      task->sample_step == task->patches.depth.grid * task->image_step;
    return even ? rows : min64(rows, grid[1] - row % grid[1]);
}

/* For some outputs of the task's block of rows `index`. */
void epilogue_run(const struct correlation *task, struct block block, int64_t index);

/* The weights' gradient, dw [outputs][taps][channels] += dy^T x patches. */
struct weight_gradient {
    struct patches patches;
    const float *dy; /* [patches' rows][dy_stride] */
    int64_t outputs, dy_stride;
    float *dw;
};

/* How an algorithm cuts that work. The sum over the batch has `terms`, such as pixels. */
struct gradient_cut {
    int64_t outputs, channels;  /* of a block of dw, which has all taps */
    int64_t terms, split_terms; /* so many pay for a pass over the block */
    int64_t thread_floats;
};

/* One block of dw, summed over the terms [begin, end). */
struct gradient_item {
    int64_t first_output, outputs, first_channel, channels;
    int64_t begin, end;
    float *dw; /* the block's first element, in the task's dw or in a copy of it */
    bool accumulate;
};

/* Sizes are in floats. Given the largest batch, they cover every smaller one. */
struct cpu_algorithm {
    const char *name;
    int64_t (*filter_floats)(const struct correlation *);
    void (*prepare_filter)(const struct correlation *, int threads, float *prepared);
    int64_t (*row_blocks)(const struct correlation *);
    int64_t (*correlate_scratch)(const struct correlation *, int threads);
    void (*correlate)(const struct correlation *, const float *prepared, int threads,
                      float *scratch);
    struct gradient_cut (*cut_gradient)(const struct weight_gradient *);
    /* Finishes the item's sum in its scratch before it stores or adds it. */
    void (*sum_gradient)(const struct weight_gradient *, struct gradient_item, float *scratch);
};

extern const struct cpu_algorithm direct_algorithm;

/* Only for one group of undilated 3x3 or 4x4 taps in a plane with steps of 1, a dense result, and
 * whole vectors in and out. */
extern const struct cpu_algorithm winograd_algorithm;

/* When dw alone has fewer blocks than this, the sum over the batch is cut into *splits*, which are
 * added to dw in order. Threads fill a copy of dw for each split but the first. */
enum { ITEMS_WANTED = 16 };

int64_t gradient_scratch(const struct cpu_algorithm *, const struct weight_gradient *, int threads);
void gradient_run(const struct cpu_algorithm *, const struct weight_gradient *, int threads,
                  float *scratch);

/* Adds copies [count][floats] to dw, in order. */
void copies_add(float *dw, const float *copies, int64_t count, int64_t floats, int threads);

/* The size of equal parts of `total`, of at most about `most`, in multiples of `unit`. */
static inline int64_t even_part(int64_t total, int64_t most, int64_t unit)
{
    return round_up(ceil_div(total, ceil_div(total, most)), unit);
}

/* The width of an item, in multiples of `unit`, at which `row_blocks` blocks of rows give every
 * thread the same work, within an eighth. Columns are independent, so no result changes. */
static inline int64_t columns_for_each_item(int64_t columns, int64_t unit, int64_t row_blocks,
                                            int threads)
{
    int64_t parts = 1;
    while (8 * round_up(parts * row_blocks, threads) > 9 * parts * row_blocks)
        parts++;
    return round_up(ceil_div(columns, parts), unit);
}

#endif
