/* Broadcast add and multiply on the GPU. */
#include "layers/broadcast/cuda_gate.cuh"
#include "layers/cuda/arithmetic.cuh"

extern "C" {
#include "layers/broadcast/broadcast.h"
#include "layers/cuda/limits.h"
}

template <typename Vec>
using element_of = std::conditional_t<sizeof(Vec) == 2 * Vec::N, bf16x1, f32x1>;

/* What vector `column` of the output's `pixel` reads from an input. */
template <typename Vec>
static DEVICE floats<Vec::N> load(const void *x, const shape &in, const shape &out, int64_t pixel,
                                  int64_t column)
{
    const int64_t source = broadcast_source(in, out, pixel);
    if (in.c < out.c)
        return splat<Vec::N>(widen(((const element_of<Vec> *)x)[source])[0]);
    return widen(((const Vec *)x)[source * (in.c / Vec::N) + column]);
}

template <typename Vec>
static __global__ void broadcast_forward(int64_t vecs, shape first, shape second, shape out,
                                         bool multiply, const void *x0, const void *x1, Vec *y)
{
    const int64_t at = thread_item(), columns = out.c / Vec::N;
    if (at >= vecs)
        return;
    const floats<Vec::N> a = load<Vec>(x0, first, out, at / columns, at % columns),
                         b = load<Vec>(x1, second, out, at / columns, at % columns);
    y[at] = narrow<Vec>(multiply ? a * b : a + b);
}

struct gradient_operands {
    broadcast_sum sum;
    int64_t pixels;          /* the input's */
    const void *dy, *factor; /* the other input, in a product */
    void *dx;
    float *partials;
    bool accumulate;
};

/* Task band x pixels + pixel sums that band of the pixel's copies, in one column. */
template <typename Vec>
static DEVICE floats<Vec::N> sum_band(const gradient_operands &on, int64_t task, int64_t column)
{
    const broadcast_sum &sum = on.sum;
    const int64_t pixel = task % on.pixels, first = task / on.pixels * sum.band_copies;
    floats<Vec::N> total = {};
    for (int64_t copy = first; copy < min(first + sum.band_copies, sum.copies); copy++) {
        const int64_t at = broadcast_copy(&sum, pixel, copy);
        const floats<Vec::N> dy = widen(((const Vec *)on.dy)[at * (sum.out.c / Vec::N) + column]);
        total =
            total + (on.factor ? dy * load<Vec>(on.factor, sum.other, sum.out, at, column) : dy);
    }
    return total;
}

template <typename Vec>
static DEVICE void store_sum(const gradient_operands &on, int64_t at, const floats<Vec::N> &total)
{
    if (on.sum.bands == 1) {
        store_gradient((Vec *)on.dx + at, total, on.accumulate);
        return;
    }
#pragma unroll
    for (int i = 0; i < Vec::N; i++)
        on.partials[at * Vec::N + i] = total[i];
}

template <typename Vec> static __global__ void sum_copies(int64_t vecs, gradient_operands on)
{
    const int64_t at = thread_item(), columns = on.sum.out.c / Vec::N;
    if (at < vecs)
        store_sum<Vec>(on, at, sum_band<Vec>(on, at / columns, at % columns));
}

/* For an input of one channel. */
template <typename Vec>
static __global__ void sum_copies_and_channels(int64_t threads, int team, gradient_operands on)
{
    const member me = my_team(threads, team);
    float total = 0;
    for (int column = me.rank; column < on.sum.out.c / Vec::N; column += team)
        total += sum_of(sum_band<Vec>(on, me.item, column));
    total = team_sum(total, team);
    if (me.rank == 0)
        store_sum<element_of<Vec>>(on, me.item, {{total}});
}

template <typename Element> static __global__ void add_bands(int64_t count, gradient_operands on)
{
    const int64_t at = thread_item();
    if (at >= count)
        return;
    floats<1> total = {};
    for (int64_t band = 0; band < on.sum.bands; band++)
        total[0] += on.partials[band * count + at];
    store_gradient((Element *)on.dx + at, total, on.accumulate);
}

template <typename Vec>
static rondo_status forward(const struct layer *layer, const struct layer_call *call)
{
    if (broadcast_gate(layer) >= 0)
        return gate_forward<Vec>(layer, call);
    const int64_t vecs = call->batch * shape_sample_elements(layer->output) / Vec::N;
    return LAUNCH_ITEMS(broadcast_forward<Vec>, layer->device, call_bytes(layer, call), vecs,
                        layer->inputs[0], layer->inputs[1], layer->output,
                        broadcast_multiplies(layer), call->inputs[0], call->inputs[1],
                        (Vec *)call->output);
}

template <typename Vec>
static rondo_status input_gradient(const struct layer *layer, const struct layer_call *call,
                                   int input)
{
    const broadcast_sum sum = broadcast_sum_for(layer, input);
    const gradient_operands on = {sum,
                                  shape_pixels(sum.in, call->batch),
                                  call->output_gradient,
                                  broadcast_multiplies(layer) ? call->inputs[1 - input] : nullptr,
                                  call->input_gradients[input],
                                  (float *)call->workspace,
                                  call->accumulate[input]};
    const int64_t tasks = sum.bands * on.pixels, columns = sum.out.c / Vec::N;
    const int64_t partials = float_bytes(tasks * sum.in.c);
    const int64_t result = stored_bytes(batch_bytes(sum.in, call->batch), on.accumulate);
    const int64_t bytes = batch_bytes(sum.out, call->batch) +
                          (on.factor ? batch_bytes(sum.other, call->batch) : 0) +
                          (sum.bands == 1 ? result : partials);
    const int team = team_for(columns);
    if (sum.in.c == sum.out.c)
        TRY(LAUNCH_ITEMS(sum_copies<Vec>, layer->device, bytes, tasks * columns, on));
    else
        TRY(LAUNCH_ITEMS(sum_copies_and_channels<Vec>, layer->device, bytes, tasks * team, team,
                         on));
    if (sum.bands == 1)
        return RONDO_OK;
    return LAUNCH_ITEMS(add_bands<element_of<Vec>>, layer->device, partials + result,
                        on.pixels * sum.in.c, on);
}

template <typename Vec>
static rondo_status backward(const struct layer *layer, const struct layer_call *call)
{
    if (broadcast_gate(layer) >= 0)
        return gate_backward<Vec>(layer, call);
    for (int input = 0; input < 2; input++) {
        if (call->input_gradients[input])
            TRY(input_gradient<Vec>(layer, call, input));
    }
    return RONDO_OK;
}

static rondo_status prepare(struct layer *layer)
{
    TRY(cuda_check_counts(layer));
    if (broadcast_gate(layer) < 0)
        return broadcast_prepare(layer);
    layer->workspace_bytes = layer->training ? cuda_sample_sums_workspace(layer->output) : 0;
    return RONDO_OK;
}

extern "C" const struct layer_kernels broadcast_cuda =
    make_kernels(prepare, PASS_FOR_VEC(forward), PASS_FOR_VEC(backward));
