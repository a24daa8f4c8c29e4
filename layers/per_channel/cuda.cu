/* The learned scale, the learned shift and PReLU on the GPU. */
#include "layers/cuda/arithmetic.cuh"

extern "C" {
#include "layers/cuda/limits.h"
#include "layers/cuda/reduce.h"
#include "layers/per_channel/per_channel.h"
}

#define REAL(constant) ((float)(constant))
#define WHERE(condition, yes, no) ((condition) ? (yes) : (no))

struct per_channel_terms {
    float y, dx, dw;
};

static DEVICE per_channel_terms evaluate(per_channel kind, float x, float w, float dy)
{
#define TERMS(name, first, y, dx, dw) \
    if (kind == PER_CHANNEL_##name)   \
        return {y, dx, dw};
    FOR_EACH_PER_CHANNEL(TERMS)
    return {};
}

template <int N> static DEVICE floats<N> load_w(const float *w, bool shared, int64_t column)
{
    return shared ? splat<N>(*w) : load_channels<N>(w, column);
}

template <typename Vec>
static __global__ void per_channel_forward(int64_t vecs, int64_t columns, per_channel_config config,
                                           const float *weights, const Vec *inputs, Vec *y)
{
    const int64_t at = thread_item();
    if (at >= vecs)
        return;
    const floats<Vec::N> w = load_w<Vec::N>(weights, config.shared, at % columns);
    floats<Vec::N> x = widen(inputs[at]);
#pragma unroll
    for (int i = 0; i < Vec::N; i++)
        x[i] = evaluate(config.kind, x[i], w[i], 0).y;
    y[at] = narrow<Vec>(x);
}

/* A thread has one column of one band. */
template <typename Vec>
static __global__ void per_channel_backward(int64_t tasks, int64_t columns, int64_t vecs,
                                            per_channel_config config, const float *weights,
                                            const Vec *inputs, const Vec *dy, Vec *dx,
                                            bool accumulate, float *partials)
{
    const int64_t task = thread_item(), column = task % columns;
    if (task >= tasks)
        return;
    const floats<Vec::N> w = load_w<Vec::N>(weights, config.shared, column);
    const int64_t first = (task - column) * PER_CHANNEL_BAND;
    const int64_t end = min(first + columns * PER_CHANNEL_BAND, vecs);
    floats<Vec::N> sum = {};
    for (int64_t at = first + column; at < end; at += columns) {
        const floats<Vec::N> x = inputs ? widen(inputs[at]) : floats<Vec::N>{};
        floats<Vec::N> gradient = widen(dy[at]);
#pragma unroll
        for (int i = 0; i < Vec::N; i++) {
            const per_channel_terms terms = evaluate(config.kind, x[i], w[i], gradient[i]);
            gradient[i] = terms.dx;
            sum[i] += terms.dw;
        }
        if (dx)
            store_gradient(dx + at, gradient, accumulate);
    }
#pragma unroll
    for (int i = 0; i < Vec::N; i++)
        partials[task * Vec::N + i] = sum[i];
}

template <typename Vec>
static rondo_status forward(const struct layer *layer, const struct layer_call *call)
{
    const int64_t columns = layer->output.c / Vec::N;
    return LAUNCH_ITEMS(per_channel_forward<Vec>, layer->device,
                        call_bytes(layer, call) + float_bytes(layer->parameters[0].dims[0]),
                        shape_pixels(layer->output, call->batch) * columns, columns,
                        per_channel_of(layer), (const float *)call->parameters[0],
                        (const Vec *)call->inputs[0], (Vec *)call->output);
}

template <typename Vec>
static rondo_status backward(const struct layer *layer, const struct layer_call *call)
{
    const int64_t columns = layer->output.c / Vec::N, weights = layer->parameters[0].dims[0];
    const int64_t tasks = per_channel_bands(layer, call->batch) * columns, sums = tasks * Vec::N;
    float *partials = (float *)call->workspace;
    TRY(LAUNCH_ITEMS(per_channel_backward<Vec>, layer->device,
                     call_bytes(layer, call) + float_bytes(weights + sums), tasks, columns,
                     shape_pixels(layer->output, call->batch) * columns, per_channel_of(layer),
                     (const float *)call->parameters[0], (const Vec *)call->inputs[0],
                     (const Vec *)call->output_gradient, (Vec *)call->input_gradients[0],
                     call->accumulate[0], partials));
    return cuda_sum_rows(layer->device, partials, sums / weights, weights,
                         (float *)call->gradients[0], true);
}

static rondo_status prepare(struct layer *layer)
{
    TRY(cuda_check_counts(layer));
    return per_channel_prepare(layer);
}

extern "C" const struct layer_kernels per_channel_cuda =
    make_kernels(prepare, PASS_FOR_VEC(forward), PASS_FOR_VEC(backward));
