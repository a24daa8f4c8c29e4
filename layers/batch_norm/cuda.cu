/* Batch norm + add + ReLU on the GPU.
 *
 * Forward is one pass over x, or none if the reader applies the norm, after another for the moments
 * unless x's producer gave them. Backward is one pass, after another for each channel's sums unless
 * a reader gated the gradient. For its own residual it takes both of those jobs. */
#include "layers/batch_norm/cuda_kernels.cuh"

/* The workspace holds one [2][channels], for the moments or the line, and then the partial sums. */
static int64_t pair_bytes(const struct layer *layer)
{
    return round_up(2 * layer->output.c * (int64_t)sizeof(float), TENSOR_ALIGNMENT);
}

static float *partials_of(const struct layer *layer, const struct layer_call *call)
{
    return (float *)((char *)call->workspace + pair_bytes(layer));
}

static struct tail tail_of(const struct layer *layer)
{
    return ((const struct batch_norm_config *)layer->config)->tail;
}

template <typename Pack> static int64_t mask_bytes(const struct layer *layer, int64_t batch)
{
    const bool has_mask = layer->training && tail_of(layer).residual && tail_of(layer).relu;
    return has_mask ? batch * shape_sample_elements(layer->output) / Pack::N : 0;
}

static rondo_status prepare(struct layer *layer)
{
    TRY(cuda_check_counts(layer));
    if (!layer->training)
        return RONDO_OK;
    layer->backward_reads_output = false; /* the mask stands in for it */
    layer->saved_bytes = norm_mask_offset(layer->output.c) +
                         FOR_PACK(layer->output, mask_bytes)(layer, layer->output.n);
    layer->workspace_bytes =
        pair_bytes(layer) + cuda_reduce_workspace(layer->device, layer->output);
    layer->taken[1] = layer->offered[1].jobs;
    layer->taken[1].gate &= !layer->offered[1].relu;
    return RONDO_OK;
}

/* With the running statistics if there are no `moments`. */
static struct norm_vectors vectors_of(const struct layer *layer, const struct layer_call *call,
                                      const float *moments)
{
    const void *const *parameters = call->parameters;
    return {moments ? moments : (const float *)parameters[NORM_MEAN],
            moments ? moments + layer->output.c : (const float *)parameters[NORM_VARIANCE],
            (const float *)parameters[NORM_WEIGHT], (const float *)parameters[NORM_BIAS]};
}

/* Into the start of the workspace. */
static rondo_status join_shares(const struct layer *layer, const struct layer_call *call,
                                bool moments)
{
    return LAUNCH_ITEMS(batch_norm_join_shares, layer->device,
                        float_bytes((call->shares->count + 1) * 2 * layer->output.c),
                        layer->output.c, *call->shares, moments, (float *)call->workspace);
}

/* The moments of the call's own samples: its producer's, or else at the start of the workspace. */
static rondo_status own_moments(const struct layer *layer, const struct layer_call *call,
                                const float **moments)
{
    *moments = (const float *)(call->input_moments ? call->input_moments : call->workspace);
    return call->input_moments
               ? RONDO_OK
               : cuda_take_moments(layer->device, layer->output, call->batch, call->inputs[0],
                                   partials_of(layer, call), (float *)call->workspace);
}

static rondo_status fill_own_row(const struct layer *layer, const struct layer_call *call,
                                 const float *row)
{
    return layer->device->ops->copy(layer->device, STREAM_COMPUTE, batch_norm_own_row(layer, call),
                                    row, 2 * layer->output.c * (int64_t)sizeof(float));
}

template <typename Pack>
static struct sweep sweep_of(const struct layer *layer, const struct layer_call *call)
{
    return sweep_in_bands(layer->device, shape_pixels(layer->output, call->batch),
                          layer->output.c / Pack::N);
}

/* Forward reads four vectors. In training it also saves four, and adds to two. */
static int64_t vector_bytes(const struct layer *layer)
{
    return float_bytes(layer->output.c * (layer->training ? 4 + SAVED_ROWS + 2 * 2 : 4));
}

template <typename Pack>
static rondo_status forward(const struct layer *layer, const struct layer_call *call)
{
    const float *moments = nullptr;
    struct statistics statistics = {};
    if (layer->training) {
        moments = (const float *)call->workspace;
        const bool joins = call->shares && !call->shares->measuring;
        TRY(joins ? join_shares(layer, call, true) : own_moments(layer, call, &moments));
        if (call->shares && !joins)
            return fill_own_row(layer, call, moments);
        const int64_t values = batch_norm_values(layer, call);
        const double unbias = (double)values / (double)max64(values - 1, 1);
        statistics = {(float *)call->saved, (float *)call->sums[NORM_MEAN],
                      (float *)call->sums[NORM_VARIANCE], (float)call->batch,
                      (float)((double)call->batch * unbias)};
    }
    const struct norm_vectors vectors = vectors_of(layer, call, moments);
    const int64_t channels = layer->output.c;
    if (!call->output)
        return LAUNCH_ITEMS(batch_norm_record, layer->device, vector_bytes(layer), channels,
                            vectors, statistics);
    const forward_tensors<Pack> tensors = {
        (const Pack *)call->inputs[0],
        (const Pack *)(tail_of(layer).residual ? call->inputs[1] : nullptr),
        norm_link_of(layer, call, 1, layer->taken[1].apply),
        tail_of(layer).relu,
        (Pack *)call->output,
        mask_bytes<Pack>(layer, call->batch) ? (uint8_t *)call->saved + norm_mask_offset(channels)
                                             : nullptr,
    };
    const struct sweep sweep = sweep_of<Pack>(layer, call);
    const int64_t bytes = call_bytes(layer, call) + mask_bytes<Pack>(layer, call->batch) +
                          vector_bytes(layer) + norm_bytes(tensors.residual_norm);
    return LAUNCH_SWEEP(batch_norm_forward<Pack>, layer->device, bytes, sweep, vectors, statistics,
                        tensors);
}

/* The layer's link to itself, for what is left of its gate. */
static struct norm_link own_link(const struct layer *layer, const struct layer_call *call)
{
    const struct tail tail = tail_of(layer);
    return norm_link_make({{}, tail.residual, tail.relu && !call->gradient_sums}, layer->output.c,
                          {call->inputs[0], call->saved, nullptr, false});
}

/* Adds the parameters' gradients, and leaves the line at the start of the workspace. */
template <typename Pack>
static rondo_status find_line(const struct layer *layer, const struct layer_call *call)
{
    const int64_t channels = layer->output.c;
    const struct sweep sweep = sweep_of<Pack>(layer, call);
    const struct norm_link link = own_link(layer, call);
    const float *sums = (const float *)call->gradient_sums;
    if (!sums)
        TRY(LAUNCH_SWEEP(batch_norm_sum_bands<Pack>, layer->device,
                         sweep_bytes<Pack>(sweep) + gate_bytes<Pack>(link, sweep.rows, sweep.bands),
                         sweep, link, (const Pack *)call->output_gradient,
                         partials_of(layer, call)));
    const struct sweep merge = sweep_whole_columns(sums ? 1 : sweep.bands, channels);
    /* It reads the variance, adds to two vectors, and writes two. */
    const int64_t bytes = 2 * sweep_bytes<float>(merge) + float_bytes(channels * (1 + 2 * 2 + 2));
    return LAUNCH_SWEEP(
        batch_norm_merge_bands, layer->device, bytes, merge, sums ? sums : partials_of(layer, call),
        (const float *)call->saved + SAVED_VARIANCE * channels, (float)sweep.rows,
        (float *)call->sums[NORM_WEIGHT], (float *)call->sums[NORM_BIAS], (float *)call->workspace);
}

template <typename Pack>
static int64_t backward_bytes(const backward_tensors<Pack> &tensors, const struct sweep &sweep)
{
    const int64_t each = sweep_bytes<Pack>(sweep);
    return each + gate_bytes<Pack>(tensors.own, sweep.rows, 0) +
           float_bytes(2 * (int64_t)tensors.own.channels) +
           (tensors.dx ? stored_bytes(each, tensors.accumulate_x) : 0) +
           (tensors.dresidual ? stored_bytes(each, tensors.accumulate_residual) : 0) +
           gate_bytes<Pack>(tensors.residual_norm, sweep.rows, sweep.bands);
}

template <typename Pack>
static rondo_status backward(const struct layer *layer, const struct layer_call *call)
{
    const bool joins = call->shares && !call->shares->measuring;
    TRY(joins ? join_shares(layer, call, false) : find_line<Pack>(layer, call));
    if (call->shares && !joins)
        return fill_own_row(layer, call, (const float *)call->workspace);
    backward_tensors<Pack> tensors = {
        own_link(layer, call),
        (const Pack *)call->output_gradient,
        (const float *)call->workspace,
        (Pack *)call->input_gradients[0],
        (Pack *)call->input_gradients[1],
        call->accumulate[0],
        call->accumulate[1],
        norm_link_of(layer, call, 1, layer->taken[1].gate),
        partials_of(layer, call),
    };
    /* In place, and with no mask left to apply, the residual's gradient is already there. */
    if (tensors.dresidual == tensors.dy && !tensors.own.relu)
        tensors.dresidual = nullptr;
    const struct sweep sweep = sweep_of<Pack>(layer, call);
    const int64_t bytes = backward_bytes(tensors, sweep);
    if (!layer->taken[1].gate)
        return LAUNCH_SWEEP((batch_norm_backward<Pack, false>), layer->device, bytes, sweep,
                            tensors);
    tensors.residual_norm.gated = false; /* it counts the whole gradient afresh */
    TRY(LAUNCH_SWEEP((batch_norm_backward<Pack, true>), layer->device, bytes, sweep, tensors));
    return merge_gate(layer->device, tensors.residual_norm, tensors.partials, sweep.bands);
}

extern "C" const struct layer_kernels batch_norm_cuda =
    make_kernels(prepare, PASS_FOR_PACK(forward), PASS_FOR_PACK(backward));
