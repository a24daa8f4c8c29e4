#include "layers/batch_norm/cuda_link.cuh"

static __global__ void __launch_bounds__(BLOCK_THREADS)
    apply_alone(struct grid_2d grid, struct norm_link link, const bf16x8 *x, bf16x8 *y)
{
    const struct share share = my_share(grid);
    const auto constants = load_norm<bf16x8::N>(link, share.column);
    for_each_row(
        grid, share, [&](int64_t at) { return x[at]; },
        [&](int64_t at, bf16x8 vec) { y[at] = apply_norm(link, constants, vec); });
}

static __global__ void __launch_bounds__(BLOCK_THREADS, 2)
    gate_alone(struct grid_2d grid, struct norm_link link, bf16x8 *gradient, bool stores,
               float *partials)
{
    struct row {
        bf16x8 gradient;
        gate_inputs<bf16x8> inputs;
    };
    const struct share share = my_share(grid);
    gate<bf16x8> mine(link, share.column);
    for_each_row<2>(
        grid, share,
        [&](int64_t at) {
            return row{gradient[at], load_gate<bf16x8>(link, at)};
        },
        [&](int64_t at, const row &loaded) {
            const bf16x8 gated = mine.pass(widen(loaded.gradient), {}, loaded.inputs);
            if (stores)
                gradient[at] = gated;
        });
    mine.finish_band(partials, share);
}

static struct grid_2d grid_of(struct device *device, struct shape shape)
{
    return grid_in_bands(device, shape_pixels(shape, shape.n), shape.c / bf16x8::N);
}

rondo_status norm_apply_alone(struct device *device, struct shape shape, struct norm_link link,
                              const void *x, void *y)
{
    const struct grid_2d grid = grid_of(device, shape);
    return LAUNCH_2D(apply_alone, device, 2 * shape_bytes(shape) + norm_bytes(link), grid, link,
                     (const bf16x8 *)x, (bf16x8 *)y);
}

rondo_status norm_gate_alone(struct device *device, struct shape shape, struct norm_link link,
                             void *gradient, bool stores, void *workspace)
{
    const struct grid_2d grid = grid_of(device, shape);
    link.gated = false;
    TRY(LAUNCH_2D(gate_alone, device,
                  (1 + stores) * shape_bytes(shape) +
                      gate_bytes<bf16x8>(link, grid.rows, grid.bands),
                  grid, link, (bf16x8 *)gradient, stores, (float *)workspace));
    return merge_gate(device, link, (const float *)workspace, grid.bands);
}
