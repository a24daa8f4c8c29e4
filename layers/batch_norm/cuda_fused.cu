#include "layers/batch_norm/cuda_fused.cuh"

static __global__ void __launch_bounds__(BLOCK_THREADS)
    apply_alone(struct grid_2d grid, struct fused_norm fused, const bf16x8 *x, bf16x8 *y)
{
    const struct share share = my_share(grid);
    const auto constants = load_norm<bf16x8::N>(fused, share.column);
    for_each_row(
        grid, share, [&](int64_t at) { return x[at]; },
        [&](int64_t at, bf16x8 vec) { y[at] = apply_norm(fused, constants, vec); });
}

static __global__ void __launch_bounds__(BLOCK_THREADS, 2)
    drelu_alone(struct grid_2d grid, struct fused_norm fused, bf16x8 *gradient, bool stores,
                float *partials)
{
    struct row {
        bf16x8 gradient;
        drelu_inputs<bf16x8> inputs;
    };
    const struct share share = my_share(grid);
    drelu<bf16x8> mine(fused, share.column);
    for_each_row<2>(
        grid, share,
        [&](int64_t at) {
            return row{gradient[at], load_drelu<bf16x8>(fused, at)};
        },
        [&](int64_t at, const row &loaded) {
            const bf16x8 drelu_done = mine.pass(widen(loaded.gradient), {}, loaded.inputs);
            if (stores)
                gradient[at] = drelu_done;
        });
    mine.finish_band(partials, share);
}

static struct grid_2d grid_of(struct device *device, struct shape shape)
{
    return grid_in_bands(device, shape_pixels(shape, shape.n), shape.c / bf16x8::N);
}

rondo_status norm_apply_alone(struct device *device, struct shape shape, struct fused_norm fused,
                              const void *x, void *y)
{
    const struct grid_2d grid = grid_of(device, shape);
    return LAUNCH_2D(apply_alone, device, 2 * shape_bytes(shape) + norm_bytes(fused), grid, fused,
                     (const bf16x8 *)x, (bf16x8 *)y);
}

rondo_status norm_drelu_alone(struct device *device, struct shape shape, struct fused_norm fused,
                              void *gradient, bool stores, void *workspace)
{
    const struct grid_2d grid = grid_of(device, shape);
    fused.drelu_done = false;
    TRY(LAUNCH_2D(drelu_alone, device,
                  (1 + stores) * shape_bytes(shape) +
                      drelu_bytes<bf16x8>(fused, grid.rows, grid.bands),
                  grid, fused, (bf16x8 *)gradient, stores, (float *)workspace));
    return merge_drelu(device, fused, (const float *)workspace, grid.bands);
}
