/* The launches of group, instance and layer norm. */
#include "layers/group_norm/cuda_kernels.cuh"

extern "C" {
#include "layers/cuda/reduce.h"
}

/* Of one sample, so that its sums do not depend on the batch around it. */
template <typename Vec> static grid_2d sample_grid(const struct layer *layer)
{
    constexpr int LEAST_ROWS = 16; /* keeps the partials to a few percent of the input */
    return grid_in_bands(layer->device, shape_pixels(layer->output, 1), layer->output.c / Vec::N,
                         LEAST_ROWS);
}

static rondo_status prepare(struct layer *layer)
{
    TRY(cuda_check_counts(layer));
    group_norm_reserve(layer, FOR_VEC(layer->output, sample_grid)(layer).band_rows);
    return RONDO_OK;
}

/* The operands' sizes. */
struct traffic {
    int64_t tensor, stats, partials, weight;
};

static traffic traffic_of(const struct layer *layer, const group_norm_call &on)
{
    return {batch_bytes(layer->output, on.samples),
            float_bytes(2 * on.samples * (on.per_pixel ? on.pixels : on.channels)),
            float_bytes(2 * on.samples * on.bands * on.channels),
            on.weight ? float_bytes(on.channels) : 0};
}

#define LAUNCH_BANDS(kernel, device, bytes, grid, on)                       \
    LAUNCH(kernel, (unsigned)((on).samples * (grid).bands * (grid).strips), \
           dim3((grid).lanes, (grid).depth), 0, cuda_stream_moving(device, bytes), grid, on)

#define LAUNCH_TEAMS(kernel, device, bytes, items, work, on) \
    LAUNCH_ITEMS(kernel, device, bytes, (items)*team_for(work), team_for(work), on)

template <typename Vec>
static rondo_status forward(const struct layer *layer, const struct layer_call *call)
{
    const grid_2d grid = sample_grid<Vec>(layer);
    const group_norm_call on = group_norm_call_of(layer, call, grid.band_rows);
    const traffic size = traffic_of(layer, on);
    const int64_t pixels = on.samples * on.pixels,
                  applied = 2 * size.tensor + size.stats + 2 * size.weight;
    if (on.per_pixel)
        return LAUNCH_TEAMS(pixels_forward<Vec>, layer->device, applied, pixels, grid.columns, on);
    TRY(LAUNCH_BANDS(measure_bands<Vec>, layer->device, size.tensor + size.partials, grid, on));
    TRY(LAUNCH_TEAMS(join_stats, layer->device, size.partials + size.stats,
                     on.samples * on.channels / on.group_channels, on.bands * on.group_channels,
                     on));
    return LAUNCH_ITEMS((apply_groups<Vec, false>), layer->device, applied, pixels * grid.columns,
                        on);
}

template <typename Vec>
static rondo_status backward(const struct layer *layer, const struct layer_call *call)
{
    const grid_2d grid = sample_grid<Vec>(layer);
    const group_norm_call on = group_norm_call_of(layer, call, grid.band_rows);
    const traffic size = traffic_of(layer, on);
    const int64_t pixels = on.samples * on.pixels, rows = on.samples * on.bands,
                  read = 2 * size.tensor + size.stats;
    const auto sum_gradients =
        on.per_pixel ? sum_band_gradients<Vec, true> : sum_band_gradients<Vec, false>;
    if (on.weight || !on.per_pixel)
        TRY(LAUNCH_BANDS(sum_gradients, layer->device, read + size.partials, grid, on));
    for (int i = 0; i < layer->parameter_count; i++)
        TRY(cuda_sum_rows(layer->device, on.partials + i * rows * on.channels, rows, on.channels,
                          (float *)call->gradients[i], true));
    if (!on.result)
        return RONDO_OK;
    const int64_t applied = read + size.weight + stored_bytes(size.tensor, on.accumulate);
    if (on.per_pixel)
        return LAUNCH_TEAMS(pixels_backward<Vec>, layer->device, applied, pixels, grid.columns, on);
    TRY(LAUNCH_TEAMS(join_gradients, layer->device, size.partials + size.weight + size.stats,
                     on.samples * on.channels / on.group_channels, on.bands * on.group_channels,
                     on));
    return LAUNCH_ITEMS((apply_groups<Vec, true>), layer->device, applied + size.stats,
                        pixels * grid.columns, on);
}

extern "C" const struct layer_kernels group_norm_cuda =
    make_kernels(prepare, PASS_FOR_VEC(forward), PASS_FOR_VEC(backward));
