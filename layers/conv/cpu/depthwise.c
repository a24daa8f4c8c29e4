#include "layers/conv/cpu/depthwise.h"

#include "core/parallel.h"

/* The workspace holds the weights as [taps][channels], then the weights' gradient in that layout
 * for each of ITEMS_WANTED splits of the output's rows. */
int64_t depthwise_workspace(const struct patches *x)
{
    return (1 + ITEMS_WANTED) * patches_columns(x);
}

/* The place in that layout of weight i. */
static int64_t by_tap(const struct patches *x, int64_t i)
{
    const int64_t taps = patches_taps(x) * x->depth.taps;
    return i % taps * x->plane_channels + i / taps;
}

static const float *weights_by_tap(const struct depthwise *task)
{
    for (int64_t i = 0; i < patches_columns(&task->patches); i++)
        task->workspace[by_tap(&task->patches, i)] = task->w[i];
    return task->workspace;
}

SIMD_INLINE void multiply_add_step(float *sum, const float *a, const float *b, int64_t c,
                                   int64_t left)
{
    vec_put_part(sum + c, left, vec_load_part(a + c, left) * vec_load_part(b + c, left), true);
}

/* Three rows of pixels: an input row, an output row, and one row of taps of the weights. Each pass
 * multiplies two of them, wherever a tap joins them, and adds to the third. */
enum row { ROW_INPUT, ROW_OUTPUT, ROW_WEIGHTS, ROW_COUNT };

SIMD_INLINE void multiply_rows(const struct patches *x, const float *const rows[ROW_COUNT],
                               enum row target)
{
    for (int64_t q = 0; q < x->grid[1]; q++) {
        for (int64_t s = 0; s < x->taps[1]; s++) {
            const int64_t w = q * x->step[1] + x->origin[1] + s * x->dilation[1];
            if (w < 0 || w >= x->extent[1])
                continue;
            const float *at[ROW_COUNT] = {rows[ROW_INPUT] + w * x->plane_channels,
                                          rows[ROW_OUTPUT] + q * x->plane_channels,
                                          rows[ROW_WEIGHTS] + s * x->channels};
            FOR_EACH_VECTOR(x->plane_channels, multiply_add_step, (float *)at[target],
                            at[(target + 1) % ROW_COUNT], at[(target + 2) % ROW_COUNT]);
        }
    }
}

/* All that joins one row of the output, counted through the batch, to the input. */
SIMD_INLINE void multiply_under(const struct patches *x, int64_t row, const float *input,
                                const float *output, const float *weights, enum row target)
{
    const int64_t channels = x->plane_channels;
    for (int64_t t = 0; t < x->depth.taps; t++) {
        const int64_t plane = patches_plane(x, row / x->grid[0], t);
        for (int64_t r = 0; plane >= 0 && r < x->taps[0]; r++) {
            const int64_t h = row % x->grid[0] * x->step[0] + x->origin[0] + r * x->dilation[0];
            if (h < 0 || h >= x->extent[0])
                continue;
            const float *const rows[] = {input +
                                             (plane * x->extent[0] + h) * x->extent[1] * channels,
                                         output + row * x->grid[1] * channels,
                                         weights + r * x->taps[1] * x->channels + t * channels};
            multiply_rows(x, rows, target);
        }
    }
}

void depthwise_forward(const struct depthwise *task)
{
    const struct patches *x = &task->patches;
    const float *weights = weights_by_tap(task);
    const int64_t length = x->grid[1] * x->plane_channels;
    PARALLEL_FOR(task->threads)
    for (int64_t row = 0; row < x->batch * x->grid[0]; row++) {
        if (!task->accumulate)
            memset(task->result + row * length, 0, (size_t)length * sizeof(float));
        multiply_under(x, row, task->x, task->result, weights, ROW_OUTPUT);
    }
}

static void gather_row(const struct depthwise *task, const float *weights, int64_t row, float *dx)
{
    const struct patches *x = &task->patches;
    const struct planes *depth = &x->depth;
    const int64_t plane = row / x->extent[0], channels = x->plane_channels;
    for (int64_t t = 0; t < depth->taps; t++) {
        const int64_t z =
            window_reaching(task->window, AXIS_DEPTH, depth->grid, plane % depth->extent, t);
        const int64_t image = plane / depth->extent * depth->grid + z;
        for (int64_t r = 0; z >= 0 && r < x->taps[0]; r++) {
            const int64_t p =
                window_reaching(task->window, AXIS_HEIGHT, x->grid[0], row % x->extent[0], r);
            if (p < 0)
                continue;
            const float *const rows[] = {dx,
                                         task->y + (image * x->grid[0] + p) * x->grid[1] * channels,
                                         weights + r * x->taps[1] * x->channels + t * channels};
            multiply_rows(x, rows, ROW_INPUT);
        }
    }
}

void depthwise_data_gradient(const struct depthwise *task)
{
    const struct patches *x = &task->patches;
    const float *weights = weights_by_tap(task);
    const int64_t length = x->extent[1] * x->plane_channels;
    const int64_t rows = x->batch / x->depth.grid * x->depth.extent * x->extent[0];
    PARALLEL_FOR(task->threads)
    for (int64_t row = 0; row < rows; row++) {
        float *dx = task->result + row * length;
        if (!task->accumulate)
            memset(dx, 0, (size_t)length * sizeof *dx);
        gather_row(task, weights, row, dx);
    }
}

void depthwise_weight_gradient(const struct depthwise *task)
{
    const struct patches *x = &task->patches;
    const int64_t floats = patches_columns(x), rows = x->batch * x->grid[0];
    float *splits = task->workspace + floats;
    PARALLEL_FOR(task->threads)
    for (int64_t split = 0; split < ITEMS_WANTED; split++) {
        memset(splits + split * floats, 0, (size_t)floats * sizeof *splits);
        for (int64_t row = share_begin(rows, ITEMS_WANTED, split);
             row < share_begin(rows, ITEMS_WANTED, split + 1); row++)
            multiply_under(x, row, task->x, task->y, splits + split * floats, ROW_WEIGHTS);
    }
    copies_add(splits, splits + floats, ITEMS_WANTED - 1, floats, task->threads);
    for (int64_t i = 0; i < floats; i++)
        task->result[i] += splits[by_tap(x, i)];
}
