/* Batch norm + add + ReLU + global average pool on the GPU.
 *
 * Forward is one pass over x, or none if the consumer applies the norm, after another for the batch
 * statistics unless x's producer gave them. Backward is one pass, after another for each channel's
 * sums unless a consumer masked the gradient. For its own residual it takes both of those fusions,
 * and for a max pool that alone reads it, it does the pool's backward. */
#include "layers/batch_norm/cuda_kernels.cuh"

/* The workspace holds one [2][channels], for the batch statistics, the sums or the line, and then
 * the partial sums. */
static int64_t pair_bytes(const struct layer *layer)
{
    return round_up(2 * layer->output.c * (int64_t)sizeof(float), TENSOR_ALIGNMENT);
}

static float *partials_of(const struct layer *layer, const struct layer_call *call)
{
    return (float *)((char *)call->workspace + pair_bytes(layer));
}

static struct post_ops post_ops_of(const struct layer *layer)
{
    return ((const struct batch_norm_config *)layer->config)->post_ops;
}

static bool averages(const struct layer *layer)
{
    return ((const struct batch_norm_config *)layer->config)->averages;
}

template <typename Vec> static int64_t mask_bytes(const struct layer *layer, int64_t batch)
{
    const bool has_mask = layer->training && post_ops_of(layer).residual && post_ops_of(layer).relu;
    return has_mask ? batch * shape_sample_elements(layer->inputs[0]) / Vec::N : 0;
}

static rondo_status prepare(struct layer *layer)
{
    TRY(cuda_check_counts(layer));
    if (!layer->training)
        return RONDO_OK;
    /* The mask stands in for these. */
    layer->backward_reads_output = layer->backward_reads_input[1] = false;
    layer->saved_bytes = norm_mask_offset(layer->output.c) +
                         FOR_VEC(layer->output, mask_bytes)(layer, layer->output.n);
    const int64_t sample_sums = averages(layer) ? layer->output.n * pair_bytes(layer) : 0;
    layer->workspace_bytes =
        pair_bytes(layer) +
        max64(cuda_reduce_workspace(layer->device, layer->inputs[0]), sample_sums);
    layer->taken[1] = layer->offered[1].fusions;
    layer->taken[1].epilogue &= !layer->offered[1].relu;
    return RONDO_OK;
}

/* With the running statistics if there are no `stats`. */
static struct norm_vectors vectors_of(const struct layer *layer, const struct layer_call *call,
                                      const float *stats)
{
    const void *const *parameters = call->parameters;
    return {stats ? stats : (const float *)parameters[NORM_MEAN],
            stats ? stats + layer->output.c : (const float *)parameters[NORM_VARIANCE],
            (const float *)parameters[NORM_WEIGHT], (const float *)parameters[NORM_BIAS],
            (float)batch_norm_epsilon(layer)};
}

/* Into the start of the workspace. */
static rondo_status join_shares(const struct layer *layer, const struct layer_call *call,
                                bool stats)
{
    return LAUNCH_ITEMS(batch_norm_join_shares, layer->device,
                        float_bytes((call->shares->count + 1) * 2 * layer->output.c),
                        layer->output.c, *call->shares, stats, (float *)call->workspace);
}

/* The batch statistics of the call's own samples: its producer's, or else at the start of the
 * workspace. */
static rondo_status own_stats(const struct layer *layer, const struct layer_call *call,
                              const float **stats)
{
    *stats = (const float *)(call->input_stats ? call->input_stats : call->workspace);
    return call->input_stats
               ? RONDO_OK
               : cuda_take_stats(layer->device, layer->inputs[0], call->batch, call->inputs[0],
                                 partials_of(layer, call), (float *)call->workspace);
}

template <typename Vec>
static struct grid_2d grid_over(const struct layer *layer, struct shape shape, int64_t batch)
{
    return grid_in_bands(layer->device, shape_pixels(shape, batch), shape.c / Vec::N);
}

/* Over x. A norm that averages has one band for each sample. */
template <typename Vec>
static struct grid_2d grid_of(const struct layer *layer, const struct layer_call *call)
{
    if (!averages(layer))
        return grid_over<Vec>(layer, layer->inputs[0], call->batch);
    return grid_by_samples(layer->device, call->batch, shape_pixels(layer->inputs[0], 1),
                           layer->output.c / Vec::N, 1);
}

template <typename Vec> static struct output_form form_of(const struct layer *layer)
{
    const struct activation_config *config = batch_norm_activation(layer);
    return {config ? fused_activation{config->kind, (float)config->a, (float)config->b}
                   : fused_activation{ACTIVATION_relu, 0, 0},
            (int)((layer_pitch(layer) - layer->output.c) / Vec::N)};
}

/* The instance of a kernel for the layer's output. */
#define FOR_OUTPUT(layer, kernel, ...)                                                       \
    (averages(layer)                                         ? kernel<__VA_ARGS__, AVERAGED> \
     : batch_norm_activation(layer) || (layer)->output_pitch ? kernel<__VA_ARGS__, FORMED>   \
                                                             : kernel<__VA_ARGS__, PLAIN>)

/* Forward reads four vectors. In training it also saves four, and adds to two. */
static int64_t vector_bytes(const struct layer *layer)
{
    return float_bytes(layer->output.c * (layer->training ? 4 + SAVED_ROWS + 2 * 2 : 4));
}

template <typename Vec>
static rondo_status forward(const struct layer *layer, const struct layer_call *call)
{
    const float *stats = nullptr;
    struct statistics statistics = {};
    if (layer->training) {
        stats = (const float *)call->workspace;
        const bool joins = call->shares && !call->shares->measuring;
        TRY(joins ? join_shares(layer, call, true) : own_stats(layer, call, &stats));
        if (call->shares && !joins)
            return layer->device->ops->copy(layer->device, STREAM_COMPUTE,
                                            batch_norm_own_row(layer, call), stats,
                                            float_bytes(2 * layer->output.c));
        const int64_t values = batch_norm_values(layer, call);
        const double unbias = (double)values / (double)max64(values - 1, 1);
        statistics = {(float *)call->saved, (float *)call->gradients[NORM_MEAN],
                      (float *)call->gradients[NORM_VARIANCE], (float)call->batch,
                      (float)((double)call->batch * unbias)};
    }
    const struct norm_vectors vectors = vectors_of(layer, call, stats);
    const int64_t channels = layer->output.c;
    if (!call->output)
        return LAUNCH_ITEMS(batch_norm_record, layer->device, vector_bytes(layer), channels,
                            vectors, statistics);
    const forward_tensors<Vec> tensors = {
        (const Vec *)call->inputs[0],
        (const Vec *)(post_ops_of(layer).residual ? call->inputs[1] : nullptr),
        fused_norm_of(layer, call, 1, layer->taken[1].prologue),
        post_ops_of(layer).relu,
        (Vec *)call->output,
        mask_bytes<Vec>(layer, call->batch) ? (uint8_t *)call->saved + norm_mask_offset(channels)
                                            : nullptr,
        form_of<Vec>(layer),
    };
    const struct grid_2d grid = grid_of<Vec>(layer, call);
    const int64_t bytes = call_bytes(layer, call) + mask_bytes<Vec>(layer, call->batch) +
                          vector_bytes(layer) + norm_bytes(tensors.residual_norm);
    const auto forward_kernel = FOR_OUTPUT(layer, batch_norm_forward, Vec);
    return LAUNCH_2D(forward_kernel, layer->device, bytes, grid, vectors, statistics, tensors);
}

/* The layer as its own fused norm, for what is left of its dReLU. */
static struct fused_norm own_fused_norm(const struct layer *layer, const struct layer_call *call)
{
    const struct post_ops post_ops = post_ops_of(layer);
    return fused_norm_make({{}, post_ops.residual, post_ops.relu && !call->gradient_sums},
                           layer->output.c, {call->inputs[0], call->saved, nullptr, false});
}

/* Of the output's gradient, as the call brings it. */
static int64_t gradient_bytes(const struct layer *layer, const struct layer_call *call)
{
    return batch_bytes((call->pooled.pool ? call->pooled.pool : layer)->output, call->batch);
}

/* Leaves the dReLU's sums at the start of the workspace. Behind a pool, only its maxima have a
 * gradient, so the sums are over its output. */
template <typename Vec>
static rondo_status take_sums(const struct layer *layer, const struct layer_call *call)
{
    const struct layer *pool = call->pooled.pool;
    const struct grid_2d grid =
        pool ? grid_over<Vec>(layer, pool->output, call->batch) : grid_of<Vec>(layer, call);
    struct fused_norm fused = own_fused_norm(layer, call);
    fused.x = pool ? call->pooled.saved : fused.x;
    fused.sums = (float *)call->workspace;
    const auto sums_kernel = FOR_OUTPUT(layer, batch_norm_sum_bands, Vec);
    TRY(LAUNCH_2D(sums_kernel, layer->device,
                  gradient_bytes(layer, call) + drelu_bytes<Vec>(fused, grid.rows, grid.bands),
                  grid, fused, form_of<Vec>(layer), (const Vec *)call->output_gradient,
                  partials_of(layer, call)));
    return merge_drelu(layer->device, fused, partials_of(layer, call), grid.bands);
}

static struct line_source line_of(const struct layer *layer, const struct layer_call *call,
                                  bool joined)
{
    const float *own = (const float *)call->workspace;
    const float *sums = call->gradient_sums ? (const float *)call->gradient_sums : own;
    return {joined ? nullptr : sums,
            joined ? own : nullptr,
            (const float *)call->saved + SAVED_VARIANCE * layer->output.c,
            (float *)call->gradients[NORM_WEIGHT],
            (float *)call->gradients[NORM_BIAS],
            (float)shape_pixels(layer->inputs[0], call->batch),
            (int)layer->output.c,
            (float)batch_norm_epsilon(layer)};
}

/* It reads two vectors. With sums it also reads the variance, and adds to two more. */
static int64_t line_bytes(const struct line_source &line)
{
    return float_bytes((int64_t)line.channels * (line.sums ? 2 + 1 + 2 * 2 : 2));
}

/* Without the output's gradient. */
template <typename Vec>
static int64_t backward_bytes(const backward_tensors<Vec> &tensors, const struct grid_2d &grid)
{
    const int64_t each = grid_bytes<Vec>(grid);
    return drelu_bytes<Vec>(tensors.own, grid.rows, 0) + line_bytes(tensors.line) +
           (tensors.dx ? stored_bytes(each, tensors.accumulate_x) : 0) +
           (tensors.dresidual ? stored_bytes(each, tensors.accumulate_residual) : 0) +
           drelu_bytes<Vec>(tensors.residual_norm, grid.rows, grid.bands);
}

template <typename Vec>
static rondo_status unpool(const struct layer *layer, const struct layer_call *call,
                           const backward_tensors<Vec> &tensors)
{
    const struct layer *pool = call->pooled.pool;
    const struct grid_2d grid = grid_of<Vec>(layer, call);
    const int64_t bytes = backward_bytes(tensors, grid) + gradient_bytes(layer, call) +
                          winning_taps_bytes<Vec>(pool, call->batch);
    return LAUNCH_2D(batch_norm_unpool<Vec>, layer->device, bytes, grid, tensors,
                     max_gradient<Vec>(pool, call->pooled.saved, tensors.dy));
}

/* Only a norm with a residual fuses a dReLU, and its output is never FORMED. */
template <typename Vec> static auto backward_kernel_for(const struct layer *layer)
{
    if (!layer->taken[1].epilogue)
        return FOR_OUTPUT(layer, batch_norm_backward, Vec, false);
    return averages(layer) ? batch_norm_backward<Vec, true, AVERAGED>
                           : batch_norm_backward<Vec, true, PLAIN>;
}

template <typename Vec>
static rondo_status write_gradients(const struct layer *layer, const struct layer_call *call,
                                    const struct line_source &line)
{
    backward_tensors<Vec> tensors = {
        own_fused_norm(layer, call),
        (const Vec *)call->output_gradient,
        line,
        (Vec *)call->input_gradients[0],
        (Vec *)call->input_gradients[1],
        call->accumulate[0],
        call->accumulate[1],
        fused_norm_of(layer, call, 1, layer->taken[1].epilogue),
        partials_of(layer, call),
        form_of<Vec>(layer),
    };
    if (call->pooled.pool)
        return unpool(layer, call, tensors);
    /* In place, and with no mask left to apply, the residual's gradient is already there. */
    if (tensors.dresidual == tensors.dy && !tensors.own.relu)
        tensors.dresidual = nullptr;
    const struct grid_2d grid = grid_of<Vec>(layer, call);
    const int64_t bytes = gradient_bytes(layer, call) + backward_bytes(tensors, grid);
    const bool fuses_drelu = layer->taken[1].epilogue;
    const auto backward_kernel = backward_kernel_for<Vec>(layer);
    tensors.residual_norm.drelu_done = false; /* it counts the whole gradient afresh */
    TRY(LAUNCH_2D(backward_kernel, layer->device, bytes, grid, tensors));
    return fuses_drelu
               ? merge_drelu(layer->device, tensors.residual_norm, tensors.partials, grid.bands)
               : RONDO_OK;
}

template <typename Vec>
static rondo_status backward(const struct layer *layer, const struct layer_call *call)
{
    const bool joins = call->shares && !call->shares->measuring;
    if (joins)
        TRY(join_shares(layer, call, false));
    else if (!call->gradient_sums)
        TRY(take_sums<Vec>(layer, call));
    const struct line_source line = line_of(layer, call, joins);
    if (!call->shares || joins)
        return write_gradients<Vec>(layer, call, line);
    return LAUNCH_ITEMS(batch_norm_measure_share, layer->device,
                        line_bytes(line) + float_bytes(2 * layer->output.c), layer->output.c, line,
                        batch_norm_own_row(layer, call));
}

extern "C" const struct layer_kernels batch_norm_cuda =
    make_kernels(prepare, PASS_FOR_VEC(forward), PASS_FOR_VEC(backward));
