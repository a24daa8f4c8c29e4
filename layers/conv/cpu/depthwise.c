#include "layers/conv/cpu/depthwise.h"

#include "core/parallel.h"
#include "layers/conv/conv.h"

/* The workspace holds the weights as [taps][channels], then the weights' gradient in that layout
 * for each of ITEMS_WANTED splits of the output's rows. */
int64_t depthwise_workspace(const struct patches *x)
{
    return (1 + ITEMS_WANTED) * patches_columns(x);
}

static const float *weights_by_tap(const struct patches *x, const struct layer_call *call)
{
    const int64_t taps = x->taps[0] * x->taps[1];
    const float *weights = call->parameters[CONV_WEIGHT];
    float *by_tap = call->workspace;
    for (int64_t i = 0; i < patches_columns(x); i++)
        by_tap[i % taps * x->channels + i / taps] = weights[i];
    return by_tap;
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
            const float *at[ROW_COUNT] = {rows[ROW_INPUT] + w * x->channels,
                                          rows[ROW_OUTPUT] + q * x->channels,
                                          rows[ROW_WEIGHTS] + s * x->channels};
            FOR_EACH_VECTOR(x->channels, multiply_add_step, (float *)at[target],
                            at[(target + 1) % ROW_COUNT], at[(target + 2) % ROW_COUNT]);
        }
    }
}

/* All that joins one row of the output, counted through the batch, to the input. */
SIMD_INLINE void multiply_under(const struct patches *x, int64_t row, const float *input,
                                const float *output, const float *weights, enum row target)
{
    for (int64_t r = 0; r < x->taps[0]; r++) {
        const int64_t h = row % x->grid[0] * x->step[0] + x->origin[0] + r * x->dilation[0];
        if (h < 0 || h >= x->extent[0])
            continue;
        const float *const rows[] = {
            input + (row / x->grid[0] * x->extent[0] + h) * x->extent[1] * x->channels,
            output + row * x->grid[1] * x->channels, weights + r * x->taps[1] * x->channels};
        multiply_rows(x, rows, target);
    }
}

void depthwise_forward(const struct patches *x, const struct layer_call *call, int threads)
{
    const float *weights = weights_by_tap(x, call);
    const int64_t length = x->grid[1] * x->channels;
    float *y = call->output;
    PARALLEL_FOR(threads)
    for (int64_t row = 0; row < call->batch * x->grid[0]; row++) {
        memset(y + row * length, 0, (size_t)length * sizeof *y);
        multiply_under(x, row, call->inputs[0], y, weights, ROW_OUTPUT);
    }
}

static void data_gradient(const struct patches *x, const struct layer_call *call, int threads)
{
    const float *weights = weights_by_tap(x, call), *dy = call->output_gradient;
    const int64_t length = x->extent[1] * x->channels;
    PARALLEL_FOR(threads)
    for (int64_t row = 0; row < call->batch * x->extent[0]; row++) {
        float *dx = (float *)call->input_gradients[0] + row * length;
        if (!call->accumulate[0])
            memset(dx, 0, (size_t)length * sizeof *dx);
        for (int64_t r = 0; r < x->taps[0]; r++) {
            const int64_t reach = row % x->extent[0] - x->origin[0] - r * x->dilation[0],
                          p = reach / x->step[0];
            if (reach < 0 || reach % x->step[0] != 0 || p >= x->grid[0])
                continue;
            const float *const rows[] = {
                dx, dy + (row / x->extent[0] * x->grid[0] + p) * x->grid[1] * x->channels,
                weights + r * x->taps[1] * x->channels};
            multiply_rows(x, rows, ROW_INPUT);
        }
    }
}

void depthwise_backward(const struct patches *x, const struct layer_call *call, int threads)
{
    const int64_t floats = patches_columns(x), taps = x->taps[0] * x->taps[1],
                  rows = call->batch * x->grid[0];
    float *splits = (float *)call->workspace + floats, *dw = call->gradients[CONV_WEIGHT];
    PARALLEL_FOR(threads)
    for (int64_t split = 0; split < ITEMS_WANTED; split++) {
        memset(splits + split * floats, 0, (size_t)floats * sizeof *splits);
        for (int64_t row = share_begin(rows, ITEMS_WANTED, split);
             row < share_begin(rows, ITEMS_WANTED, split + 1); row++)
            multiply_under(x, row, call->inputs[0], call->output_gradient, splits + split * floats,
                           ROW_WEIGHTS);
    }
    copies_add(splits, splits + floats, ITEMS_WANTED - 1, floats, threads);
    for (int64_t i = 0; i < floats; i++)
        dw[i] += splits[i % taps * x->channels + i / taps];
    if (call->input_gradients[0])
        data_gradient(x, call, threads);
}
