/* The product in squeeze-and-excite. A band lies within one sample, so a thread loads its factors
 * once. */
#ifndef LAYERS_BROADCAST_CUDA_GATE_CUH
#define LAYERS_BROADCAST_CUDA_GATE_CUH

#include "layers/cuda/arithmetic.cuh"
#include "layers/cuda/launch_2d.cuh"

extern "C" {
#include "layers/broadcast/broadcast.h"
#include "layers/cuda/reduce.h"
}

template <typename Vec> struct gated {
    const Vec *x, *gate;
    int sample_bands;

    DEVICE floats<Vec::N> factors(const struct grid_2d &grid, const struct share &share) const
    {
        return widen(gate[(int64_t)(share.band / sample_bands) * grid.columns + share.column]);
    }
};

template <typename Vec>
static __global__ void __launch_bounds__(BLOCK_THREADS)
    apply_gate(struct grid_2d grid, const gated<Vec> on, Vec *y)
{
    const struct share share = my_share(grid);
    const floats<Vec::N> factors = on.factors(grid, share);
    for_each_row(
        grid, share, [&](int64_t at) { return on.x[at]; },
        [&](int64_t at, Vec x) { y[at] = narrow<Vec>(widen(x) * factors); });
}

/* dx may be NULL. */
template <typename Vec>
static __global__ void __launch_bounds__(BLOCK_THREADS, 2)
    gate_gradients(struct grid_2d grid, const gated<Vec> on, const Vec *dy, Vec *dx,
                   bool accumulate, float *partials)
{
    struct row {
        Vec x, dy;
    };
    const struct share share = my_share(grid);
    const floats<Vec::N> factors = on.factors(grid, share);
    floats<Vec::N> sums = {};
    for_each_row(
        grid, share,
        [&](int64_t at) {
            return row{on.x[at], dy[at]};
        },
        [&](int64_t at, const row &loaded) {
            sums = sums + widen(loaded.dy) * widen(loaded.x);
            if (dx)
                store_gradient(dx + at, widen(loaded.dy) * factors, accumulate);
        });
    store_band_sums(grid, share, sums, partials);
}

template <typename Vec>
static struct grid_2d gate_grid(const struct layer *layer, const struct layer_call *call)
{
    return grid_by_samples(layer->device, call->batch, shape_pixels(layer->output, 1),
                           layer->output.c / Vec::N, MOST_SAMPLE_BANDS);
}

template <typename Vec>
static gated<Vec> gated_of(const struct layer *layer, const struct layer_call *call,
                           const struct grid_2d &grid)
{
    const int gate = broadcast_gate(layer);
    return {(const Vec *)call->inputs[!gate], (const Vec *)call->inputs[gate],
            (int)(grid.bands / call->batch)};
}

template <typename Vec>
static rondo_status gate_forward(const struct layer *layer, const struct layer_call *call)
{
    const struct grid_2d grid = gate_grid<Vec>(layer, call);
    return LAUNCH_2D(apply_gate<Vec>, layer->device, call_bytes(layer, call), grid,
                     gated_of<Vec>(layer, call, grid), (Vec *)call->output);
}

template <typename Vec>
static rondo_status gate_backward(const struct layer *layer, const struct layer_call *call)
{
    const int gate = broadcast_gate(layer);
    const struct grid_2d grid = gate_grid<Vec>(layer, call);
    Vec *dx = (Vec *)call->input_gradients[!gate];
    float *partials = (float *)call->workspace;
    const int64_t each = grid_bytes<Vec>(grid);
    const int64_t bytes = 2 * each + (dx ? stored_bytes(each, call->accumulate[!gate]) : 0) +
                          batch_bytes(layer->inputs[gate], call->batch) +
                          float_bytes(grid.bands * layer->output.c);
    TRY(LAUNCH_2D(gate_gradients<Vec>, layer->device, bytes, grid, gated_of<Vec>(layer, call, grid),
                  (const Vec *)call->output_gradient, dx, call->accumulate[!gate], partials));
    if (!call->input_gradients[gate])
        return RONDO_OK;
    return cuda_finish_sample_sums(layer->device, layer->output, call->batch, partials, grid.bands,
                                   1, call->input_gradients[gate], call->accumulate[gate]);
}

#endif
