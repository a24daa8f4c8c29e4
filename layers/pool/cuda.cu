/* Max and average pooling on the GPU. Forward sweeps the output's pixels, and backward the input's.
 * Max pooling takes both jobs of a batch norm before it. */
#include "layers/batch_norm/cuda_link.cuh"
#include "layers/cuda_window.cuh"

/* The winning tap of each channel in a pack. */
template <int N> struct alignas(N) taps {
    uint8_t at[N];
};

template <typename Pack>
static __global__ void __launch_bounds__(BLOCK_THREADS, 3)
    max_pool_forward(struct sweep sweep, struct cuda_window window, struct norm_link link,
                     const Pack *__restrict__ x, Pack *y, taps<Pack::N> *winners)
{
    constexpr int N = Pack::N;
    const struct share share = my_share(sweep);
    const channel_norm<N> constants = load_norm_if_any<N>(link, share.column);
    for (int pixel = share.first; pixel < share.end; pixel += share.step) {
        floats<N> best = {};
        int best_tap[N] = {};
        bool first = true;
        for_each_tap(window, pixel, [&](int64_t source, int tap) {
            const Pack pack = x[source * sweep.columns + share.column];
            const floats<N> value = widen(link.saved ? apply_norm(link, constants, pack) : pack);
#pragma unroll
            for (int i = 0; i < N; i++) {
                if (first || value[i] > best[i] || value[i] != value[i]) {
                    best[i] = value[i];
                    best_tap[i] = tap;
                }
            }
            first = false;
        });
        const int64_t at = (int64_t)pixel * sweep.columns + share.column;
        y[at] = narrow<Pack>(best);
        if (winners) {
            taps<N> winner;
#pragma unroll
            for (int i = 0; i < N; i++)
                winner.at[i] = (uint8_t)best_tap[i];
            winners[at] = winner;
        }
    }
}

template <typename Pack>
static __global__ void __launch_bounds__(BLOCK_THREADS)
    max_pool_backward(struct sweep sweep, struct cuda_window window, const Pack *__restrict__ dy,
                      const taps<Pack::N> *__restrict__ winners, Pack *dx, bool accumulate,
                      struct norm_link link, float *partials)
{
    constexpr int N = Pack::N;
    const struct share share = my_share(sweep);
    gate<Pack> mine(link, share.column);
    for (int pixel = share.first; pixel < share.end; pixel += share.step) {
        const int64_t own = (int64_t)pixel * sweep.columns + share.column;
        const Pack earlier = accumulate ? dx[own] : Pack{};
        const gate_inputs<Pack> inputs =
            link.saved ? load_gate<Pack>(link, own) : gate_inputs<Pack>{};
        floats<N> sum = {};
        for_each_cover(window, pixel, [&](int64_t output, int tap) {
            const int64_t at = output * sweep.columns + share.column;
            const taps<N> winner = winners[at];
            const floats<N> gradient = widen(dy[at]);
#pragma unroll
            for (int i = 0; i < N; i++)
                sum[i] += winner.at[i] == tap ? gradient[i] : 0;
        });
        dx[own] = link.saved ? mine.pass(sum, earlier, inputs) : narrow<Pack>(sum + widen(earlier));
    }
    if (link.saved)
        mine.finish_band(partials, share);
}

/* The two passes differ only in which pixels they gather. */
template <typename Pack, bool BACKWARD>
static __global__ void __launch_bounds__(BLOCK_THREADS)
    avg_pool(struct sweep sweep, struct cuda_window window, const Pack *__restrict__ from, Pack *to,
             bool accumulate)
{
    const struct share share = my_share(sweep);
    const float each = 1 / (float)(window.y.kernel.value * window.x.kernel.value);
    for (int pixel = share.first; pixel < share.end; pixel += share.step) {
        floats<Pack::N> sum = {};
        const auto add = [&](int64_t source, int) {
            sum = sum + widen(from[source * sweep.columns + share.column]);
        };
        if constexpr (BACKWARD)
            for_each_cover(window, pixel, add);
        else
            for_each_tap(window, pixel, add);
#pragma unroll
        for (int i = 0; i < Pack::N; i++)
            sum[i] *= each;
        store_gradient(to + (int64_t)pixel * sweep.columns + share.column, sum, accumulate);
    }
}

static rondo_status prepare(struct layer *layer)
{
    return cuda_check_window(layer, (const rondo_window *)layer->config);
}

static rondo_status prepare_max(struct layer *layer)
{
    TRY(prepare(layer));
    layer->taken[0] = layer->offered[0].jobs;
    if (layer->taken[0].gate)
        layer->workspace_bytes = cuda_reduce_workspace(layer->device, layer->inputs[0]);
    return RONDO_OK;
}

static struct cuda_window window_of(const struct layer *layer)
{
    return make_window((const rondo_window *)layer->config, NO_DILATION, layer->inputs[0],
                       layer->output);
}

template <typename Pack>
static struct sweep sweep_of(const struct layer *layer, struct shape shape, int64_t batch)
{
    return sweep_in_bands(layer->device, shape_pixels(shape, batch), shape.c / Pack::N, 1);
}

static int64_t winner_bytes(const struct layer *layer, const struct layer_call *call)
{
    return layer->training ? call->batch * shape_sample_elements(layer->output) : 0;
}

template <typename Pack>
static rondo_status max_forward(const struct layer *layer, const struct layer_call *call)
{
    const struct sweep sweep = sweep_of<Pack>(layer, layer->output, call->batch);
    const struct norm_link link = norm_link_of(layer, call, 0, layer->taken[0].apply);
    return LAUNCH_SWEEP(max_pool_forward<Pack>, layer->device,
                        call_bytes(layer, call) + winner_bytes(layer, call) + norm_bytes(link),
                        sweep, window_of(layer), link, (const Pack *)call->inputs[0],
                        (Pack *)call->output,
                        (taps<Pack::N> *)(layer->training ? call->saved : nullptr));
}

template <typename Pack>
static rondo_status max_backward(const struct layer *layer, const struct layer_call *call)
{
    const struct shape x = layer->inputs[0];
    const struct sweep sweep =
        sweep_in_bands(layer->device, shape_pixels(x, call->batch), x.c / Pack::N);
    const struct norm_link link = norm_link_of(layer, call, 0, layer->taken[0].gate);
    float *partials = (float *)call->workspace;
    TRY(LAUNCH_SWEEP(max_pool_backward<Pack>, layer->device,
                     call_bytes(layer, call) + winner_bytes(layer, call) +
                         gate_bytes<Pack>(link, sweep.rows, sweep.bands),
                     sweep, window_of(layer), (const Pack *)call->output_gradient,
                     (const taps<Pack::N> *)call->saved, (Pack *)call->input_gradients[0],
                     call->accumulate[0], link, partials));
    return link.saved ? merge_gate(layer->device, link, partials, sweep.bands) : RONDO_OK;
}

template <typename Pack>
static rondo_status avg_forward(const struct layer *layer, const struct layer_call *call)
{
    const struct sweep sweep = sweep_of<Pack>(layer, layer->output, call->batch);
    return LAUNCH_SWEEP((avg_pool<Pack, false>), layer->device, call_bytes(layer, call), sweep,
                        window_of(layer), (const Pack *)call->inputs[0], (Pack *)call->output,
                        false);
}

template <typename Pack>
static rondo_status avg_backward(const struct layer *layer, const struct layer_call *call)
{
    const struct sweep sweep = sweep_of<Pack>(layer, layer->inputs[0], call->batch);
    return LAUNCH_SWEEP((avg_pool<Pack, true>), layer->device, call_bytes(layer, call), sweep,
                        window_of(layer), (const Pack *)call->output_gradient,
                        (Pack *)call->input_gradients[0], call->accumulate[0]);
}

extern "C" const struct layer_kernels max_pool_cuda =
    make_kernels(prepare_max, PASS_FOR_PACK(max_forward), PASS_FOR_PACK(max_backward));
extern "C" const struct layer_kernels avg_pool_cuda =
    make_kernels(prepare, PASS_FOR_PACK(avg_forward), PASS_FOR_PACK(avg_backward));
