#include "layers/conv/cpu/depthwise_tiles.h"

SIMD_INLINE void into_pixels(int pixels, struct depthwise_tile tile)
{
    vec sums[DEPTHWISE_TILE_PIXELS];
    UNROLLED
    for (int i = 0; i < pixels; i++)
        sums[i] = (vec){0};
    for (const struct tap *tap = tile.taps; tap < tile.taps_end; tap++) {
        const vec weight = vec_load(tile.weights + tap->weight);
        const float *x = opaque_address(tile.staged + tap->staged);
        UNROLLED
        for (int64_t i = 0; i < pixels; i++)
            sums[i] += weight * vec_load(x + i * LANES);
    }
    UNROLLED
    for (int i = 0; i < pixels; i++)
        vec_put_part(tile.pixels + i * tile.step, tile.channels, sums[i], tile.accumulate);
}

SIMD_INLINE void into_weights(int pixels, struct depthwise_tile tile)
{
    vec dy[DEPTHWISE_TILE_PIXELS];
    UNROLLED
    for (int i = 0; i < pixels; i++)
        dy[i] = vec_load_part(tile.pixels + i * tile.step, tile.channels);
    for (const struct tap *tap = tile.taps; tap < tile.taps_end; tap++) {
        const float *x = opaque_address(tile.staged + tap->staged);
        float *dw = tile.weights + tap->weight;
        vec sums[] = {vec_load(dw), {0}}; /* two, to halve the wait for each other's results */
        UNROLLED
        for (int64_t i = 0; i < pixels; i++)
            sums[i % 2] += dy[i] * vec_load(x + i * LANES);
        vec_store(dw, sums[0] + sums[1]);
    }
}

// clang-format off
#define EACH_WIDTH(DO, target) \
    DO(target, 1) DO(target, 2) DO(target, 3) DO(target, 4) DO(target, 5) DO(target, 6) \
    DO(target, 7) DO(target, 8) DO(target, 9) DO(target, 10) DO(target, 11) DO(target, 12) \
    DO(target, 13) DO(target, 14)
#define DEFINE_TILE(target, pixels) \
    static void target##_##pixels(const struct depthwise_tile *tile) { target(pixels, *tile); }
#define NAME_TILE(target, pixels) target##_##pixels,

EACH_WIDTH(DEFINE_TILE, into_pixels)
EACH_WIDTH(DEFINE_TILE, into_weights)

void (*const depthwise_tiles[2][DEPTHWISE_TILE_PIXELS])(const struct depthwise_tile *) = {
    [INTO_PIXELS] = {EACH_WIDTH(NAME_TILE, into_pixels)},
    [INTO_WEIGHTS] = {EACH_WIDTH(NAME_TILE, into_weights)},
};
// clang-format on
