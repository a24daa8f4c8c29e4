/* Batch norm + add + ReLU on the GPU.
 *
 * Forward is one pass over x, after another for the moments unless x's producer gave them. Backward
 * is two: one sums each channel's gradients, and one applies those sums. */
#include "layers/cuda_sweep.cuh"

extern "C" {
#include "layers/batch_norm/batch_norm.h"
#include "layers/cuda_reduce.h"
}

/* Per-channel fp32 vectors. */
struct norm_vectors {
    const float *mean, *variance, *weight, *bias;
};

/* The constants of a thread's channels. */
template <int N> struct channel_norm {
    floats<N> mean, scale, bias;
};

static DEVICE float inverse_std(float variance)
{
    return rsqrtf(variance + (float)NORM_EPSILON);
}

template <int N>
static DEVICE channel_norm<N> load_norm(const struct norm_vectors &vectors, int column)
{
    channel_norm<N> constants = {load_channels<N>(vectors.mean, column),
                                 load_channels<N>(vectors.weight, column),
                                 load_channels<N>(vectors.bias, column)};
    const floats<N> variance = load_channels<N>(vectors.variance, column);
#pragma unroll
    for (int i = 0; i < N; i++)
        constants.scale[i] *= inverse_std(variance[i]);
    return constants;
}

/* The explicit fma gives the same bits in both passes, so that backward finds forward's ReLU mask.
 */
template <int N> static DEVICE floats<N> normalized(const channel_norm<N> &constants, floats<N> x)
{
#pragma unroll
    for (int i = 0; i < N; i++)
        x[i] = fmaf(x[i] - constants.mean[i], constants.scale[i], constants.bias[i]);
    return x;
}

/* Where a training forward leaves the batch's moments. All NULL for inference. */
struct statistics {
    float *saved; /* [2][channels], for backward */
    float *mean_sums, *variance_sums;
    float mean_weight, variance_weight;
};

template <int N>
static DEVICE void record_statistics(const struct statistics &to, const struct norm_vectors &from,
                                     int channels, int column)
{
    const floats<N> mean = load_channels<N>(from.mean, column);
    const floats<N> variance = load_channels<N>(from.variance, column);
    const floats<N> mean_sum = load_channels<N>(to.mean_sums, column);
    const floats<N> variance_sum = load_channels<N>(to.variance_sums, column);
#pragma unroll
    for (int i = 0; i < N; i++) {
        const int c = column * N + i;
        to.saved[c] = mean[i];
        to.saved[channels + c] = variance[i];
        to.mean_sums[c] = mean_sum[i] + to.mean_weight * mean[i];
        to.variance_sums[c] = variance_sum[i] + to.variance_weight * variance[i];
    }
}

template <typename Pack>
static __global__ void __launch_bounds__(BLOCK_THREADS, 2)
    batch_norm_forward(struct sweep sweep, struct norm_vectors vectors,
                       struct statistics statistics, const Pack *x, const Pack *residual,
                       bool with_relu, Pack *y)
{
    constexpr int N = Pack::N;
    struct row {
        Pack x, residual;
    };
    const struct share share = my_share(sweep);
    const channel_norm<N> constants = load_norm<N>(vectors, share.column);
    for_each_row(
        sweep, share,
        [&](int64_t at) {
            return row{x[at], residual ? residual[at] : Pack{}};
        },
        [&](int64_t at, const row &loaded) {
            floats<N> value = normalized(constants, widen(loaded.x));
            if (residual)
                value = value + widen(loaded.residual);
            y[at] = narrow<Pack>(with_relu ? relu(value) : value);
        });
    if (statistics.saved && share.band == 0 && share.leads)
        record_statistics<N>(statistics, vectors, sweep.columns * N, share.column);
}

/* What both backward passes read. */
template <typename Pack> struct backward_inputs {
    const Pack *x, *dy;
    const Pack *y; /* NULL unless the ReLU's mask has to come from the output */
    bool with_relu;
};

template <typename Pack> struct backward_row {
    Pack x, dy, y;
};

template <typename Pack>
static DEVICE backward_row<Pack> load_row(const backward_inputs<Pack> &inputs, int64_t at)
{
    return {inputs.x[at], inputs.dy[at], inputs.y ? inputs.y[at] : Pack{}};
}

/* The output's gradient, passed back through the ReLU. */
template <typename Pack>
static DEVICE floats<Pack::N> masked_gradient(const backward_inputs<Pack> &inputs,
                                              const channel_norm<Pack::N> &constants,
                                              const backward_row<Pack> &row)
{
    if (!inputs.with_relu)
        return widen(row.dy);
    return relu_gradient(widen(row.dy),
                         inputs.y ? widen(row.y) : normalized(constants, widen(row.x)));
}

/* Each row is two or three loads, so fewer rows keep as many bytes in flight. */
constexpr int BACKWARD_UNROLL = 2;

/* Leaves the sums of g and of g (x - mean) in partials[bands][2][channels]. */
template <typename Pack>
static __global__ void __launch_bounds__(BLOCK_THREADS, 2)
    batch_norm_sum_bands(struct sweep sweep, struct norm_vectors vectors,
                         backward_inputs<Pack> inputs, float *partials)
{
    constexpr int N = Pack::N;
    const struct share share = my_share(sweep);
    const channel_norm<N> constants = load_norm<N>(vectors, share.column);
    floats<2 *N> sums = {};
    for_each_row<BACKWARD_UNROLL>(
        sweep, share, [&](int64_t at) { return load_row(inputs, at); },
        [&](int64_t, const backward_row<Pack> &row) {
            const floats<N> x = widen(row.x), gradient = masked_gradient(inputs, constants, row);
#pragma unroll
            for (int i = 0; i < N; i++) {
                sums[i] += gradient[i];
                sums[N + i] += gradient[i] * (x[i] - constants.mean[i]);
            }
        });
    sum_over_band<BLOCK_THREADS>(sums);
    if (!share.leads)
        return;
    const int64_t channels = (int64_t)sweep.columns * N;
#pragma unroll
    for (int i = 0; i < 2 * N; i++)
        partials[(2 * share.band + i / N) * channels + share.column * N + i % N] = sums[i];
}

/* Adds the parameters' gradients to their sums, and leaves in line[2][channels] the offset and the
 * slope by which dx = scale (g - offset - slope (x - mean)). */
static __global__ void __launch_bounds__(SWEEP_MAX_THREADS)
    batch_norm_merge_bands(struct sweep sweep, const float *__restrict__ partials,
                           const float *variance, float pixels, float *weight_sums,
                           float *bias_sums, float *line)
{
    const struct share share = my_share(sweep);
    const int c = share.column;
    floats<2> sums = {};
#pragma unroll 8
    for (int band = share.first; band < share.end; band += share.step) {
        const float *partial = partials + (int64_t)band * 2 * sweep.columns + c;
        sums[0] += partial[0];
        sums[1] += partial[sweep.columns];
    }
    sum_over_band<SWEEP_MAX_THREADS>(sums);
    if (!share.leads)
        return;
    const float inverse = inverse_std(variance[c]), weight_gradient = sums[1] * inverse;
    bias_sums[c] += sums[0];
    weight_sums[c] += weight_gradient;
    line[c] = sums[0] / pixels;
    line[sweep.columns + c] = weight_gradient * inverse / pixels;
}

template <typename Pack>
static __global__ void __launch_bounds__(BLOCK_THREADS, 2)
    batch_norm_backward(struct sweep sweep, struct norm_vectors vectors,
                        backward_inputs<Pack> inputs, const float *line, Pack *dx,
                        bool accumulate_x, Pack *dresidual, bool accumulate_residual)
{
    constexpr int N = Pack::N;
    const struct share share = my_share(sweep);
    const channel_norm<N> constants = load_norm<N>(vectors, share.column);
    const floats<N> offset = load_channels<N>(line, share.column);
    const floats<N> slope = load_channels<N>(line, sweep.columns + share.column);
    for_each_row<BACKWARD_UNROLL>(
        sweep, share, [&](int64_t at) { return load_row(inputs, at); },
        [&](int64_t at, const backward_row<Pack> &row) {
            const floats<N> x = widen(row.x), gradient = masked_gradient(inputs, constants, row);
            floats<N> result;
#pragma unroll
            for (int i = 0; i < N; i++)
                result[i] = constants.scale[i] *
                            (gradient[i] - offset[i] - slope[i] * (x[i] - constants.mean[i]));
            if (dx)
                store_gradient(dx + at, result, accumulate_x);
            if (dresidual)
                store_gradient(dresidual + at, gradient, accumulate_residual);
        });
}

static __global__ void batch_norm_join_shares(int64_t channels, struct layer_shares shares,
                                              bool moments, float *joined)
{
    if (thread_item() < channels)
        batch_norm_join(shares, channels, thread_item(), moments, joined);
}

/* The workspace holds one [2][channels], for the moments or the line, and then the partial sums. */
static int64_t pair_bytes(const struct layer *layer)
{
    return round_up(2 * layer->output.c * (int64_t)sizeof(float), TENSOR_ALIGNMENT);
}

static float *partials_of(const struct layer *layer, const struct layer_call *call)
{
    return (float *)((char *)call->workspace + pair_bytes(layer));
}

static rondo_status prepare(struct layer *layer)
{
    TRY(cuda_check_counts(layer));
    if (layer->training) {
        layer->saved_bytes = pair_bytes(layer);
        layer->workspace_bytes =
            pair_bytes(layer) + cuda_reduce_workspace(layer->device, layer->output);
    }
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

static struct tail tail_of(const struct layer *layer)
{
    return ((const struct batch_norm_config *)layer->config)->tail;
}

/* Into the start of the workspace. */
static rondo_status join_shares(const struct layer *layer, const struct layer_call *call,
                                bool moments)
{
    return LAUNCH_ITEMS(batch_norm_join_shares, layer->device, layer->output.c, *call->shares,
                        moments, (float *)call->workspace);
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
static rondo_status forward(const struct layer *layer, const struct layer_call *call)
{
    const int64_t pixels = shape_pixels(layer->output, call->batch);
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
    const struct tail tail = tail_of(layer);
    const struct sweep sweep = sweep_in_bands(layer->device, pixels, layer->output.c / Pack::N);
    return LAUNCH_SWEEP(batch_norm_forward<Pack>, layer->device, sweep,
                        vectors_of(layer, call, moments), statistics, (const Pack *)call->inputs[0],
                        (const Pack *)(tail.residual ? call->inputs[1] : nullptr), tail.relu,
                        (Pack *)call->output);
}

template <typename Pack>
static rondo_status backward(const struct layer *layer, const struct layer_call *call)
{
    struct device *device = layer->device;
    const int64_t pixels = shape_pixels(layer->output, call->batch);
    const struct norm_vectors vectors = vectors_of(layer, call, (const float *)call->saved);
    const backward_inputs<Pack> inputs = {
        (const Pack *)call->inputs[0], (const Pack *)call->output_gradient,
        (const Pack *)(layer->backward_reads_output ? call->output : nullptr), tail_of(layer).relu};
    float *line = (float *)call->workspace, *partials = partials_of(layer, call);

    const struct sweep sweep = sweep_in_bands(device, pixels, layer->output.c / Pack::N);
    const struct sweep merge = sweep_whole_columns(sweep.bands, layer->output.c);
    if (call->shares && !call->shares->measuring) {
        TRY(join_shares(layer, call, false));
    } else {
        TRY(LAUNCH_SWEEP(batch_norm_sum_bands<Pack>, device, sweep, vectors, inputs, partials));
        TRY(LAUNCH_SWEEP(batch_norm_merge_bands, device, merge, partials, vectors.variance,
                         (float)pixels, (float *)call->sums[NORM_WEIGHT],
                         (float *)call->sums[NORM_BIAS], line));
        if (call->shares)
            return fill_own_row(layer, call, line);
    }
    return LAUNCH_SWEEP(batch_norm_backward<Pack>, device, sweep, vectors, inputs, line,
                        (Pack *)call->input_gradients[0], call->accumulate[0],
                        (Pack *)call->input_gradients[1], call->accumulate[1]);
}

extern "C" const struct layer_kernels batch_norm_cuda =
    make_kernels(prepare, PASS_FOR_PACK(forward), PASS_FOR_PACK(backward));
