/* Batch norm + add + ReLU on the CPU. Forward and backward have two passes each: one for sums over
 * the batch, and one for the result. Its neighbours may have done any but the last. */
#include "layers/activation/cpu.h"
#include "core/parallel.h"
#include "layers/batch_norm/cpu_drelu.h"

#include <math.h>

/* What forward saves, [SAVED_ROWS][channels]: the affine map, then the batch statistics. */
enum { SAVED_MEAN = AFFINE_ROWS, SAVED_VARIANCE, SAVED_ROWS };

static struct post_ops post_ops_of(const struct layer *layer)
{
    return ((const struct batch_norm_config *)layer->config)->post_ops;
}

static int64_t block_rows(const struct layer *layer)
{
    return max64(64, ELEMENTWISE_BLOCK / layer->output.c);
}

static int64_t row_count(const struct layer *layer, int64_t batch)
{
    return shape_pixels(layer->output, batch);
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

/* With an activation or a pitch, each block of y or of its gradient passes through a thread's
 * scratch, in the cache. That ends the workspace. */
static int64_t stage_floats(const struct layer *layer)
{
    const bool stages = batch_norm_activation(layer) || layer->output_pitch;
    return stages ? round_up(block_rows(layer) * layer->output.c, CACHE_LINE_FLOATS) : 0;
}

static float *stage_of(const struct layer *layer, const struct layer_call *call)
{
    float *end = (float *)((char *)call->workspace + layer->workspace_bytes);
    return thread_scratch(end, -stage_floats(layer)) - stage_floats(layer);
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
    layer->workspace_bytes = round_up(layer->workspace_bytes, TENSOR_ALIGNMENT) +
                             layer->device->threads * stage_floats(layer) * (int64_t)sizeof(float);
    return RONDO_OK;
}

static rondo_status prepack(const struct layer *layer, const struct layer_call *call)
{
    if (!layer->training)
        affine_from_stats(call->cache, layer->output.c, call->parameters,
                          call->parameters[NORM_MEAN], call->parameters[NORM_VARIANCE],
                          batch_norm_epsilon(layer));
    return RONDO_OK;
}

static void take_stats(const struct layer *layer, const struct layer_call *call, float *stats)
{
    const int64_t channels = layer->output.c, blocks = block_count(layer, call->batch);
    if (call->input_stats) {
        memcpy(stats, call->input_stats, 2 * (size_t)channels * sizeof *stats);
        return;
    }
    float *partials = call->workspace;
    PARALLEL_FOR(layer->device->threads)
    for (int64_t i = 0; i < blocks; i++)
        stats_of_block(call->inputs[0], block_at(layer, call->batch, i),
                       partials + i * PARTIAL_ROWS * channels);
    stats_merge(partials, blocks, channels, layer->device->threads, stats);
}

static void join_shares(const struct layer *layer, const struct layer_call *call, bool stats,
                        float *joined)
{
    for (int64_t c = 0; c < layer->output.c; c++)
        batch_norm_join(*call->shares, layer->output.c, c, stats, joined);
}

static void learn_statistics(const struct layer *layer, const struct layer_call *call)
{
    const int64_t channels = layer->output.c, count = batch_norm_values(layer, call);
    float *saved = call->saved;
    float *mean = saved + SAVED_MEAN * channels, *variance = saved + SAVED_VARIANCE * channels;
    if (call->shares)
        join_shares(layer, call, true, mean);
    else
        take_stats(layer, call, mean);
    affine_from_stats(saved, channels, call->parameters, mean, variance, batch_norm_epsilon(layer));

    const float batch = (float)call->batch;
    const float unbias = (float)((double)count / (double)max64(count - 1, 1));
    float *mean_sums = call->gradients[NORM_MEAN], *variance_sums = call->gradients[NORM_VARIANCE];
    for (int64_t c = 0; c < channels; c++) {
        mean_sums[c] += batch * mean[c];
        variance_sums[c] += batch * unbias * variance[c];
    }
}

/* Between a dense block and its rows of y or of y's gradient, through the activation if there is
 * one. Backward passes the activation's input as `block`. */
static void move_rows(const struct layer *layer, struct block rows, float *block, float *y,
                      const float *dy)
{
    const struct activation_config *activation = batch_norm_activation(layer);
    const int64_t runs = layer->output_pitch ? rows.rows : 1,
                  run = rows.rows * rows.channels / runs;
    for (int64_t i = 0; i < runs; i++, block += run) {
        const int64_t at = (rows.first_row + i) * layer_pitch(layer);
        if (activation)
            activation_run(activation, block, dy ? dy + at : NULL, dy ? block : y + at, run, false);
        else if (dy)
            memcpy(block, dy + at, (size_t)run * sizeof *block);
        else if (y)
            memcpy(y + at, block, (size_t)run * sizeof *block);
    }
}

static void stage_normalized(const struct layer *layer, const struct layer_call *call,
                             const float *affine, struct block block, float *stage)
{
    const float *x = (const float *)call->inputs[0] + block.first_row * block.stride;
    block.first_row = 0;
    affine_apply(affine, post_ops_of(layer), x, NULL, stage, block);
}

static void apply_block(const struct layer *layer, const struct layer_call *call,
                        struct block block)
{
    const float *affine = layer->training ? call->saved : call->cache;
    if (stage_floats(layer) == 0) {
        affine_apply(affine, post_ops_of(layer), call->inputs[0], call->inputs[1], call->output,
                     block);
        return;
    }
    stage_normalized(layer, call, affine, block, stage_of(layer, call));
    move_rows(layer, block, stage_of(layer, call), call->output, NULL);
}

static rondo_status forward(const struct layer *layer, const struct layer_call *call)
{
    if (call->shares && call->shares->measuring) {
        take_stats(layer, call, batch_norm_own_row(layer, call));
        return RONDO_OK;
    }
    if (layer->training)
        learn_statistics(layer, call);
    if (!call->output)
        return RONDO_OK;
    const int64_t blocks = block_count(layer, call->batch);
    PARALLEL_FOR(layer->device->threads)
    for (int64_t i = 0; i < blocks; i++)
        apply_block(layer, call, block_at(layer, call->batch, i));
    return RONDO_OK;
}

/* A block of `dy`, dense and passed back through any activation but ReLU. */
static const float *gradient_of_block(const struct layer *layer, const struct layer_call *call,
                                      const float *dy, struct block block)
{
    if (stage_floats(layer) == 0)
        return dy + block.first_row * block.stride;
    float *stage = stage_of(layer, call);
    if (batch_norm_activation(layer))
        stage_normalized(layer, call, call->saved, block, stage);
    move_rows(layer, block, stage, NULL, dy);
    return stage;
}

static struct drelu drelu_from(struct drelu drelu, int64_t offset)
{
    drelu.x += offset;
    drelu.y = drelu.y ? drelu.y + offset : NULL;
    return drelu;
}

/* Leaves the sums of g in `sums`, and g itself in the residual's gradient. */
static void sum_gradients(const struct layer *layer, const struct layer_call *call,
                          const struct drelu *drelu, float *sums)
{
    const int64_t channels = layer->output.c, blocks = block_count(layer, call->batch);
    float *residual = call->input_gradients[1];
    if (call->gradient_sums && (!residual || residual == call->output_gradient)) {
        memcpy(sums, call->gradient_sums, SUM_ROWS * (size_t)channels * sizeof *sums);
        return;
    }
    PARALLEL_FOR(layer->device->threads)
    for (int64_t i = 0; i < blocks; i++) {
        const struct block block = block_at(layer, call->batch, i);
        const int64_t at = block.first_row * channels;
        const struct drelu own = drelu_from(*drelu, at);
        drelu_sums_clear(drelu, 0, channels, sums + i * SUM_ROWS * channels);
        drelu_run(&own, (struct drelu_rows){0, block.rows, channels, 0, channels},
                  gradient_of_block(layer, call, call->output_gradient, block),
                  residual ? residual + at : NULL, call->accumulate[1],
                  sums + i * SUM_ROWS * channels);
    }
    sums_merge(sums, blocks, SUM_ROWS * channels, layer->device->threads, sums);
}

/* Adds the parameters' gradients, and turns the sums into the mean_g and slope of
 * dx = (g - mean_g - (x - mean) * slope) * scale. */
static void spend_sums(const struct layer *layer, const struct layer_call *call, float *sums)
{
    const int64_t channels = layer->output.c;
    const double count = (double)row_count(layer, call->batch);
    const float *variances = (const float *)call->saved + SAVED_VARIANCE * channels;
    float *plain = sums + SUM_PLAIN * channels, *weighted = sums + SUM_WEIGHTED * channels;
    for (int64_t c = 0; c < channels; c++) {
        const double variance = variances[c] + batch_norm_epsilon(layer);
        ((float *)call->gradients[NORM_BIAS])[c] += plain[c];
        ((float *)call->gradients[NORM_WEIGHT])[c] += (float)(weighted[c] / sqrt(variance));
        plain[c] = (float)(plain[c] / count);
        weighted[c] = (float)(weighted[c] / (count * variance));
    }
}

/* The last pass's operands, held by value so that they stay in registers. */
struct gradients {
    struct drelu drelu;
    const float *dy, *means;
    float *dx;
    bool accumulate;
};

SIMD_INLINE void gradient_step(struct gradients g, int64_t row, int64_t c, int64_t left)
{
    const int64_t channels = g.drelu.channels, at = row * channels + c;
    const struct affine_vec map = affine_load(g.drelu.affine, channels, c, left);
    const vec x = vec_load_part(g.drelu.x + at, left);
    const vec direct = drelu_pass(g.drelu, map, x, vec_load_part(g.dy + at, left), at, left) -
                       vec_load_part(g.means + SUM_PLAIN * channels + c, left);
    const vec slope = vec_load_part(g.means + SUM_WEIGHTED * channels + c, left);
    vec_put_part(g.dx + at, left, (direct - (x - map.center) * slope) * map.scale, g.accumulate);
}

static void gradient_block(const struct layer *layer, const struct layer_call *call,
                           struct gradients g, struct block block)
{
    g.dy = gradient_of_block(layer, call, g.dy, block);
    g.drelu = drelu_from(g.drelu, block.first_row * block.stride);
    g.dx += block.first_row * block.stride;
    for (int64_t row = 0; row < block.rows; row++)
        FOR_EACH_VECTOR(block.channels, gradient_step, g, row);
}

static rondo_status backward(const struct layer *layer, const struct layer_call *call)
{
    const int64_t channels = layer->output.c, blocks = block_count(layer, call->batch);
    float *sums = call->workspace;
    struct gradients g = {
        .drelu = {channels, post_ops_of(layer), call->saved, call->inputs[0], call->output},
        .dy = call->output_gradient,
        .means = sums,
        .dx = call->input_gradients[0],
        .accumulate = call->accumulate[0],
    };
    g.drelu.post_ops.relu &= !call->gradient_sums;
    if (call->shares && !call->shares->measuring) {
        join_shares(layer, call, false, sums);
    } else {
        sum_gradients(layer, call, &g.drelu, sums);
        spend_sums(layer, call, sums);
    }
    if (call->shares && call->shares->measuring) {
        memcpy(batch_norm_own_row(layer, call), sums, SUM_ROWS * (size_t)channels * sizeof *sums);
        return RONDO_OK;
    }
    if (!g.dx)
        return RONDO_OK;

    /* The residual's gradient is g itself, so reading that back spares reading y. */
    if (call->input_gradients[1] && !call->accumulate[1]) {
        g.dy = call->input_gradients[1];
        g.drelu.post_ops.relu = false;
    }
    PARALLEL_FOR(layer->device->threads)
    for (int64_t i = 0; i < blocks; i++)
        gradient_block(layer, call, g, block_at(layer, call->batch, i));
    return RONDO_OK;
}

const struct layer_kernels PER_ISA(batch_norm_cpu) = {
    .prepare = prepare,
    .prepack = prepack,
    .forward = forward,
    .backward = backward,
};
