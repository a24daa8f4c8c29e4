/* The kernels of batch norm + add + ReLU. */
#ifndef LAYERS_BATCH_NORM_CUDA_KERNELS_CUH
#define LAYERS_BATCH_NORM_CUDA_KERNELS_CUH

#include "layers/activation/cuda.cuh"
#include "layers/batch_norm/cuda_fused.cuh"
#include "layers/cuda/argmax.cuh"

extern "C" {
#include "layers/batch_norm/batch_norm.h"
}

/* Per-channel fp32 vectors. */
struct norm_vectors {
    const float *mean, *variance, *weight, *bias;
    float epsilon;
};

static DEVICE float inverse_std(float variance, float epsilon)
{
    return rsqrtf(variance + epsilon);
}

template <int N>
static DEVICE channel_norm<N> derive_norm(const struct norm_vectors &vectors, int column)
{
    channel_norm<N> constants = {load_channels<N>(vectors.mean, column),
                                 load_channels<N>(vectors.weight, column),
                                 load_channels<N>(vectors.bias, column)};
    const floats<N> variance = load_channels<N>(vectors.variance, column);
#pragma unroll
    for (int i = 0; i < N; i++)
        constants.scale[i] *= inverse_std(variance[i], vectors.epsilon);
    return constants;
}

/* Where a training forward leaves the batch's statistics. All NULL for inference. */
struct statistics {
    float *saved, *mean_sums, *variance_sums;
    float mean_weight, variance_weight;
};

static DEVICE void record_channel(const struct statistics &to, const struct norm_vectors &from,
                                  int channels, int c)
{
    const channel_norm<1> constants = derive_norm<1>(from, c);
    const float mean = constants.mean[0], variance = from.variance[c];
    to.saved[SAVED_MEAN * channels + c] = mean;
    to.saved[SAVED_SCALE * channels + c] = constants.scale[0];
    to.saved[SAVED_BIAS * channels + c] = constants.bias[0];
    to.saved[SAVED_VARIANCE * channels + c] = variance;
    to.mean_sums[c] += to.mean_weight * mean;
    to.variance_sums[c] += to.variance_weight * variance;
}

/* All of forward, for a norm that its consumer applies. */
static __global__ void batch_norm_record(int64_t channels, struct norm_vectors vectors,
                                         struct statistics statistics)
{
    if (thread_item() < channels)
        record_channel(statistics, vectors, (int)channels, (int)thread_item());
}

/* Of a thread's vector, in a tensor with one row for each band. */
static DEVICE int64_t band_offset(const struct grid_2d &grid, const struct share &share)
{
    return (int64_t)share.band * grid.columns + share.column;
}

template <int N> static DEVICE floats<N> over_band(const struct grid_2d &grid, floats<N> x)
{
#pragma unroll
    for (int i = 0; i < N; i++)
        x[i] *= 1 / (float)grid.band_rows;
    return x;
}

/* The output is y, or its mean over each band, which is one sample; or y as an output_form says. */
enum output_kind { PLAIN, AVERAGED, FORMED };

struct output_form {
    struct fused_activation activation; /* ReLU stands for none */
    int gap;                            /* vectors between the end of one pixel and the next */
};

template <typename Vec> struct forward_tensors {
    const Vec *x, *residual;
    struct fused_norm residual_norm;
    bool with_relu;
    Vec *y;
    uint8_t *mask; /* or NULL */
    struct output_form form;
};

template <typename Vec, output_kind OUTPUT>
static __global__ void __launch_bounds__(BLOCK_THREADS, 2)
    batch_norm_forward(struct grid_2d grid, struct norm_vectors vectors,
                       struct statistics statistics, const forward_tensors<Vec> tensors)
{
    constexpr int N = Vec::N;
    struct row {
        Vec x, residual;
    };
    const struct share share = my_share(grid);
    const struct fused_norm &fused = tensors.residual_norm;
    const channel_norm<N> constants = derive_norm<N>(vectors, share.column);
    const channel_norm<N> of_residual = load_norm_if_any<N>(fused, share.column);
    floats<N> sum = {};
    for_each_row(
        grid, share,
        [&](int64_t at) {
            return row{tensors.x[at], tensors.residual ? tensors.residual[at] : Vec{}};
        },
        [&](row_at at, const row &loaded) {
            floats<N> value = normalized(constants, widen(loaded.x));
            if (tensors.residual)
                value = value + widen(fused.saved ? apply_norm(fused, of_residual, loaded.residual)
                                                  : loaded.residual);
            const floats<N> y = tensors.with_relu ? relu(value) : value;
            if constexpr (OUTPUT == AVERAGED)
                sum = sum + y;
            else if constexpr (OUTPUT == FORMED)
                tensors.y[at.spread(tensors.form.gap)] =
                    narrow<Vec>(tensors.form.activation.template apply<false>(y));
            else
                tensors.y[at] = narrow<Vec>(y);
            if (tensors.mask)
                tensors.mask[at] = relu_mask(value);
        });
    if constexpr (OUTPUT == AVERAGED) {
        sum_over_band<BLOCK_THREADS>(sum);
        if (share.leads)
            tensors.y[band_offset(grid, share)] = narrow<Vec>(over_band(grid, sum));
    }
    if (!statistics.saved || share.band > 0 || !share.active)
        return;
    for (int i = (int)threadIdx.y; i < N; i += grid.depth)
        record_channel(statistics, vectors, grid.columns * N, share.column * N + i);
}

/* Each row is two or three loads, so fewer rows keep as many bytes in flight. */
constexpr int BACKWARD_UNROLL = 2;

/* One thread's view of y's gradient, which if AVERAGED is the same all down its band. */
template <typename Vec, output_kind OUTPUT> struct y_gradient {
    const struct grid_2d &grid;
    const struct output_form &form;
    const Vec *dy;
    const Vec of_mean;

    DEVICE y_gradient(const struct grid_2d &over, const struct share &share,
                      const struct output_form &as, const Vec *output)
        : grid(over), form(as), dy(output),
          of_mean(OUTPUT == AVERAGED ? output[band_offset(over, share)] : Vec{})
    {
    }

    DEVICE Vec load(row_at at) const
    {
        return OUTPUT == AVERAGED ? of_mean : dy[at.spread(OUTPUT == FORMED ? form.gap : 0)];
    }

    /* Passed back through the activation. */
    DEVICE floats<Vec::N> value(Vec loaded, const drelu<Vec> &own,
                                const drelu_inputs<Vec> &inputs) const
    {
        if (OUTPUT == FORMED && form.activation.kind != ACTIVATION_relu)
            return form.activation.template apply<true>(normalized(own.constants, widen(inputs.x)),
                                                        widen(loaded));
        return own.masked(OUTPUT == AVERAGED ? over_band(grid, widen(loaded)) : widen(loaded),
                          inputs);
    }
};

/* The dReLU's sums, where no consumer took that fusion. It leaves the gradient as it is. */
template <typename Vec, output_kind OUTPUT>
static __global__ void __launch_bounds__(BLOCK_THREADS, 2)
    batch_norm_sum_bands(struct grid_2d grid, struct fused_norm fused,
                         const struct output_form form, const Vec *output_gradient, float *partials)
{
    struct row {
        Vec dy;
        drelu_inputs<Vec> inputs;
    };
    const struct share share = my_share(grid);
    const y_gradient<Vec, OUTPUT> dy(grid, share, form, output_gradient);
    drelu<Vec> own(fused, share.column);
    for_each_row<BACKWARD_UNROLL>(
        grid, share,
        [&](row_at at) {
            return row{dy.load(at), load_drelu<Vec>(fused, at)};
        },
        [&](int64_t, const row &loaded) {
            own.count(dy.value(loaded.dy, own, loaded.inputs), loaded.inputs.x);
        });
    own.finish_band(partials, share);
}

/* dx = scale (g - offset - slope (x - mean)). */
template <int N> struct channel_line {
    floats<N> offset, slope;

    DEVICE floats<N> input_gradient(const channel_norm<N> &constants, floats<N> g,
                                    const floats<N> &x) const
    {
#pragma unroll
        for (int i = 0; i < N; i++)
            g[i] = constants.scale[i] * (g[i] - offset[i] - slope[i] * (x[i] - constants.mean[i]));
        return g;
    }
};

/* Each thread derives its channels' line from the dReLU's sums, which spares a launch. With shares
 * the line has been joined instead, and the parameters have had their gradients. */
struct line_source {
    const float *sums, *joined; /* [2][channels]; one of them is NULL */
    const float *variance;
    float *weight_sums, *bias_sums;
    float pixels;
    int channels;
    float epsilon;

    template <int N> DEVICE channel_line<N> load(int column) const
    {
        const float *rows = sums ? sums : joined;
        channel_line<N> line = {load_channels<N>(rows, column),
                                load_channels<N>(rows + channels, column)};
        if (!sums)
            return line;
        const floats<N> variances = load_channels<N>(variance, column);
#pragma unroll
        for (int i = 0; i < N; i++) {
            const float inverse = inverse_std(variances[i], epsilon);
            line.offset[i] /= pixels;
            line.slope[i] = line.slope[i] * inverse * inverse / pixels;
        }
        return line;
    }

    DEVICE void add_parameter_gradients(int c) const
    {
        bias_sums[c] += sums[c];
        weight_sums[c] += sums[channels + c] * inverse_std(variance[c], epsilon);
    }

    /* The same, by the first band of a 2-D launch over vectors of N channels. */
    template <int N> DEVICE void add_parameter_gradients(const struct share &share) const
    {
        if (!sums || share.band > 0 || !share.active)
            return;
        for (int i = (int)threadIdx.y; i < N; i += share.step)
            add_parameter_gradients(share.column * N + i);
    }
};

/* Backward's first pass over a share: its own line goes into row[2][channels]. */
static __global__ void batch_norm_measure_share(int64_t channels, struct line_source source,
                                                float *row)
{
    const int64_t c = thread_item();
    if (c >= channels)
        return;
    const channel_line<1> line = source.load<1>((int)c);
    row[c] = line.offset[0];
    row[channels + c] = line.slope[0];
    source.add_parameter_gradients((int)c);
}

template <typename Vec> struct backward_tensors {
    struct fused_norm own; /* without its ReLU, if a consumer has masked dy */
    const Vec *dy;
    struct line_source line;
    Vec *dx, *dresidual; /* either may be NULL */
    bool accumulate_x, accumulate_residual;
    /* A norm with no ReLU before the residual, whose dReLU is then only its sums. */
    struct fused_norm residual_norm;
    float *partials;
    struct output_form form;
};

template <typename Vec, bool FUSES_DRELU, output_kind OUTPUT>
static __global__ void __launch_bounds__(BLOCK_THREADS, 2)
    batch_norm_backward(struct grid_2d grid, const backward_tensors<Vec> tensors)
{
    constexpr int N = Vec::N;
    struct row {
        Vec dy, residual_x;
        drelu_inputs<Vec> inputs;
    };
    const struct share share = my_share(grid);
    const drelu<Vec> own(tensors.own, share.column);
    const y_gradient<Vec, OUTPUT> dy(grid, share, tensors.form, tensors.dy);
    drelu<Vec> residual(tensors.residual_norm, share.column);
    const channel_line<N> line = tensors.line.template load<N>(share.column);
    for_each_row<BACKWARD_UNROLL>(
        grid, share,
        [&](row_at at) {
            return row{dy.load(at), FUSES_DRELU ? ((const Vec *)residual.fused.x)[at] : Vec{},
                       load_drelu<Vec>(own.fused, at)};
        },
        [&](int64_t at, const row &loaded) {
            floats<N> gradient = dy.value(loaded.dy, own, loaded.inputs);
            if (tensors.dx)
                store_gradient(tensors.dx + at,
                               line.input_gradient(own.constants, gradient, widen(loaded.inputs.x)),
                               tensors.accumulate_x);
            if (tensors.dresidual)
                gradient = widen(
                    store_gradient(tensors.dresidual + at, gradient, tensors.accumulate_residual));
            if (FUSES_DRELU)
                residual.count(gradient, loaded.residual_x);
        });
    if constexpr (FUSES_DRELU)
        residual.finish_band(tensors.partials, share);
    tensors.line.template add_parameter_gradients<N>(share);
}

/* Backward through a max pool and the norm before it, which has no residual. */
template <typename Vec>
static __global__ void __launch_bounds__(BLOCK_THREADS, 2)
    batch_norm_unpool(struct grid_2d grid, const backward_tensors<Vec> tensors,
                      const max_gradient<Vec> unpooled)
{
    constexpr int N = Vec::N;
    const struct share share = my_share(grid);
    const drelu<Vec> own(tensors.own, share.column);
    const channel_line<N> line = tensors.line.template load<N>(share.column);
    for (int pixel = share.first; tensors.dx && pixel < share.end; pixel += share.step) {
        const int64_t at = (int64_t)pixel * grid.columns + share.column;
        const drelu_inputs<Vec> inputs = load_drelu<Vec>(own.fused, at);
        const floats<N> gradient = own.masked(unpooled(pixel, grid.columns, share.column), inputs);
        store_gradient(tensors.dx + at,
                       line.input_gradient(own.constants, gradient, widen(inputs.x)),
                       tensors.accumulate_x);
    }
    tensors.line.template add_parameter_gradients<N>(share);
}

static __global__ void batch_norm_join_shares(int64_t channels, struct synced_stats shares,
                                              bool stats, float *joined)
{
    if (thread_item() < channels)
        batch_norm_join(shares, channels, thread_item(), stats, joined);
}

#endif
