/* Batch norm + add + ReLU on the CPU. Forward is one pass when the convolution brought the moments,
 * and backward is two: one for the channel sums, and one for the gradient. */
#include "core/numeric.h"
#include "core/parallel.h"
#include "layers/batch_norm/cpu_rows.h"

#include <math.h>

/* What forward saves, [SAVED_ROWS][channels]: the affine map, then the moments. */
enum { SAVED_MEAN = AFFINE_ROWS, SAVED_VARIANCE, SAVED_ROWS };

/* Backward's per-block sums, [SUM_ROWS][channels], of g and of g * (x - mean), where g is the
 * gradient behind the ReLU. Once joined they give dx = (g - mean_g - (x - mean) * slope) * scale.
 */
enum { SUM_PLAIN, SUM_WEIGHTED, SUM_ROWS };

static struct tail tail_of(const struct layer *layer)
{
    return ((const struct batch_norm_config *)layer->config)->tail;
}

static int64_t block_rows(const struct layer *layer)
{
    return round_up(max64(64, ELEMENTWISE_BLOCK / layer->output.c), ROW_GROUP);
}

static int64_t row_count(const struct layer *layer, int64_t batch)
{
    return batch * layer->output.h * layer->output.w;
}

static int64_t block_count(const struct layer *layer, int64_t batch)
{
    return ceil_div(row_count(layer, batch), block_rows(layer));
}

static struct block block_at(const struct layer *layer, int64_t batch, int64_t index)
{
    const int64_t first = index * block_rows(layer), channels = layer->output.c;
    const int64_t rows = min64(block_rows(layer), row_count(layer, batch) - first);
    return (struct block){first, rows, 0, channels, channels};
}

static rondo_status prepare(struct layer *layer)
{
    const int64_t row_bytes = layer->output.c * (int64_t)sizeof(float);
    if (layer->training) {
        layer->saved_bytes = SAVED_ROWS * row_bytes;
        layer->workspace_bytes = block_count(layer, layer->output.n) * PARTIAL_ROWS * row_bytes;
    } else {
        layer->cache_bytes = AFFINE_ROWS * row_bytes;
    }
    return RONDO_OK;
}

static rondo_status refresh(const struct layer *layer, const struct layer_call *call)
{
    if (!layer->training)
        affine_from_moments(call->cache, layer->output.c, call->parameters,
                            call->parameters[NORM_MEAN], call->parameters[NORM_VARIANCE]);
    return RONDO_OK;
}

static void take_moments(const struct layer *layer, const struct layer_call *call, float *moments)
{
    const int64_t channels = layer->output.c, blocks = block_count(layer, call->batch);
    if (call->input_moments) {
        memcpy(moments, call->input_moments, 2 * (size_t)channels * sizeof *moments);
        return;
    }
    float *partials = call->workspace;
    PARALLEL_FOR(layer->device->threads)
    for (int64_t i = 0; i < blocks; i++)
        moments_of_block(call->inputs[0], block_at(layer, call->batch, i),
                         partials + i * PARTIAL_ROWS * channels);
    moments_merge(partials, blocks, channels, layer->device->threads, moments);
}

static void join_shares(const struct layer *layer, const struct layer_call *call, bool moments,
                        float *joined)
{
    for (int64_t c = 0; c < layer->output.c; c++)
        batch_norm_join(*call->shares, layer->output.c, c, moments, joined);
}

static void learn_statistics(const struct layer *layer, const struct layer_call *call)
{
    const int64_t channels = layer->output.c, count = batch_norm_values(layer, call);
    float *saved = call->saved;
    float *mean = saved + SAVED_MEAN * channels, *variance = saved + SAVED_VARIANCE * channels;
    if (call->shares)
        join_shares(layer, call, true, mean);
    else
        take_moments(layer, call, mean);
    affine_from_moments(saved, channels, call->parameters, mean, variance);

    const float batch = (float)call->batch;
    const float unbias = (float)((double)count / (double)max64(count - 1, 1));
    float *mean_sums = call->sums[NORM_MEAN], *variance_sums = call->sums[NORM_VARIANCE];
    for (int64_t c = 0; c < channels; c++) {
        mean_sums[c] += batch * mean[c];
        variance_sums[c] += batch * unbias * variance[c];
    }
}

static rondo_status forward(const struct layer *layer, const struct layer_call *call)
{
    if (call->shares && call->shares->measuring) {
        take_moments(layer, call, batch_norm_own_row(layer, call));
        return RONDO_OK;
    }
    if (layer->training)
        learn_statistics(layer, call);
    const float *affine = layer->training ? call->saved : call->cache;
    const int64_t blocks = block_count(layer, call->batch);
    PARALLEL_FOR(layer->device->threads)
    for (int64_t i = 0; i < blocks; i++)
        affine_apply(affine, tail_of(layer), call->inputs[0], call->inputs[1], call->output,
                     block_at(layer, call->batch, i));
    return RONDO_OK;
}

/* Backward's operands, held by value so that they stay in registers. */
struct gradients {
    int64_t channels;
    struct tail tail;
    const float *affine, *x, *y, *dy;
    float *dx, *residual_gradient;
    bool add_to_dx, add_to_residual;
};

SIMD_INLINE vec behind_relu(const struct gradients *g, vec x, int64_t at, int64_t c, int64_t left)
{
    const vec dy = vec_load_part(g->dy + at, left);
    if (!g->tail.relu)
        return dy;
    const vec y = g->tail.residual ? vec_load_part(g->y + at, left)
                                   : affine_of(g->affine, g->channels, x, c, left);
    return vec_zero_where(y <= 0, dy);
}

SIMD_INLINE void sum_step(const struct gradients *g, int64_t first_row, int rows, float *sums,
                          int64_t c, int64_t left)
{
    const vec mean = vec_load_part(g->affine + AFFINE_CENTER * g->channels + c, left);
    vec plain = {0}, weighted = {0};
    UNROLLED
    for (int row = 0; row < rows; row++) {
        const int64_t at = (first_row + row) * g->channels + c;
        const vec x = vec_load_part(g->x + at, left), gradient = behind_relu(g, x, at, c, left);
        plain += gradient;
        weighted += gradient * (x - mean);
        if (g->residual_gradient)
            vec_put_part(g->residual_gradient + at, left, gradient, g->add_to_residual);
    }
    vec_put_part(sums + SUM_PLAIN * g->channels + c, left, plain, true);
    vec_put_part(sums + SUM_WEIGHTED * g->channels + c, left, weighted, true);
}

static void sum_block(struct gradients g, struct block block, float *sums)
{
    memset(sums, 0, SUM_ROWS * (size_t)g.channels * sizeof *sums);
    const int64_t end = block.first_row + block.rows;
    int64_t row = block.first_row;
    for (; row + ROW_GROUP <= end; row += ROW_GROUP)
        FOR_EACH_VECTOR(g.channels, sum_step, &g, row, ROW_GROUP, sums);
    for (; row < end; row++)
        FOR_EACH_VECTOR(g.channels, sum_step, &g, row, 1, sums);
}

/* Adds the parameters' gradients, and replaces the first block's sums with mean_g and the slope. */
static void join_sums(const struct layer *layer, const struct layer_call *call, int64_t first,
                      int64_t width)
{
    const int64_t channels = layer->output.c, blocks = block_count(layer, call->batch);
    float *sums = (float *)call->workspace + first;
    double totals[SUM_ROWS][CACHE_LINE_FLOATS] = {{0}};
    for (int64_t i = 0; i < blocks * SUM_ROWS; i++) {
        for (int64_t c = 0; c < width; c++)
            totals[i % SUM_ROWS][c] += sums[i * channels + c];
    }
    const double count = (double)row_count(layer, call->batch);
    const float *variances = (const float *)call->saved + SAVED_VARIANCE * channels + first;
    for (int64_t c = 0; c < width; c++) {
        const double variance = variances[c] + NORM_EPSILON;
        ((float *)call->sums[NORM_BIAS])[first + c] += (float)totals[SUM_PLAIN][c];
        ((float *)call->sums[NORM_WEIGHT])[first + c] +=
            (float)(totals[SUM_WEIGHTED][c] / sqrt(variance));
        sums[SUM_PLAIN * channels + c] = (float)(totals[SUM_PLAIN][c] / count);
        sums[SUM_WEIGHTED * channels + c] = (float)(totals[SUM_WEIGHTED][c] / (count * variance));
    }
}

SIMD_INLINE void gradient_step(const struct gradients *g, int64_t row, const float *joined,
                               int64_t c, int64_t left)
{
    const int64_t at = row * g->channels + c;
    const vec x = vec_load_part(g->x + at, left);
    const vec centered = x - vec_load_part(g->affine + AFFINE_CENTER * g->channels + c, left);
    const vec direct =
        behind_relu(g, x, at, c, left) - vec_load_part(joined + SUM_PLAIN * g->channels + c, left);
    const vec slope = vec_load_part(joined + SUM_WEIGHTED * g->channels + c, left);
    const vec scale = vec_load_part(g->affine + AFFINE_SCALE * g->channels + c, left);
    vec_put_part(g->dx + at, left, (direct - centered * slope) * scale, g->add_to_dx);
}

static void gradient_block(struct gradients g, struct block block, const float *joined)
{
    for (int64_t row = block.first_row; row < block.first_row + block.rows; row++)
        FOR_EACH_VECTOR(g.channels, gradient_step, &g, row, joined);
}

/* Leaves mean_g and the slope at the start of the workspace. */
static void sum_gradients(const struct layer *layer, const struct layer_call *call,
                          struct gradients g)
{
    const int64_t channels = layer->output.c, blocks = block_count(layer, call->batch);
    float *sums = call->workspace;
    PARALLEL_FOR(layer->device->threads)
    for (int64_t i = 0; i < blocks; i++)
        sum_block(g, block_at(layer, call->batch, i), sums + i * SUM_ROWS * channels);
    PARALLEL_FOR(layer->device->threads)
    for (int64_t c = 0; c < channels; c += CACHE_LINE_FLOATS)
        join_sums(layer, call, c, min64(CACHE_LINE_FLOATS, channels - c));
}

static rondo_status backward(const struct layer *layer, const struct layer_call *call)
{
    const int64_t channels = layer->output.c, blocks = block_count(layer, call->batch);
    float *sums = call->workspace;
    struct gradients g = {
        .channels = channels,
        .tail = tail_of(layer),
        .affine = call->saved,
        .x = call->inputs[0],
        .y = call->output,
        .dy = call->output_gradient,
        .dx = call->input_gradients[0],
        .residual_gradient = call->input_gradients[1],
        .add_to_dx = call->accumulate[0],
        .add_to_residual = call->accumulate[1],
    };
    if (call->shares && !call->shares->measuring)
        join_shares(layer, call, false, sums);
    else
        sum_gradients(layer, call, g);
    if (call->shares && call->shares->measuring) {
        memcpy(batch_norm_own_row(layer, call), sums, SUM_ROWS * (size_t)channels * sizeof *sums);
        return RONDO_OK;
    }
    if (!g.dx)
        return RONDO_OK;

    /* The residual's gradient is g itself, so reading that back spares reading y. */
    if (g.residual_gradient && !g.add_to_residual) {
        g.dy = g.residual_gradient;
        g.tail.relu = false;
    }
    PARALLEL_FOR(layer->device->threads)
    for (int64_t i = 0; i < blocks; i++)
        gradient_block(g, block_at(layer, call->batch, i), sums);
    return RONDO_OK;
}

const struct layer_kernels PER_ISA(batch_norm_cpu) = {
    .prepare = prepare,
    .refresh = refresh,
    .forward = forward,
    .backward = backward,
};
