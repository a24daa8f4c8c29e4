/* Images have few channels, so the mean and std are repeated to the length of an image row, and the
 * row is then converted as one flat run. */
#include "core/parallel.h"
#include "core/simd.h"
#include "layers/normalize/normalize.h"

static int64_t row_floats(const struct layer *layer)
{
    return layer->output.w * layer->output.c;
}

static rondo_status prepare(struct layer *layer)
{
    layer->cache_bytes = 2 * row_floats(layer) * (int64_t)sizeof(float);
    return RONDO_OK;
}

/* The cache is [2][row]: y = (x - cache[0]) * cache[1]. */
static rondo_status prepack(const struct layer *layer, const struct layer_call *call)
{
    const float *mean = call->parameters[NORMALIZE_MEAN], *std = call->parameters[NORMALIZE_STD];
    const double range = layer->inputs[0].type == DTYPE_U8 ? 255 : 1;
    float *center = call->cache, *scale = center + row_floats(layer);
    for (int64_t i = 0; i < row_floats(layer); i++) {
        center[i] = (float)(range * mean[i % layer->output.c]);
        scale[i] = (float)(1 / (range * std[i % layer->output.c]));
    }
    return RONDO_OK;
}

static rondo_status forward(const struct layer *layer, const struct layer_call *call)
{
    const int64_t length = row_floats(layer);
    const bool bytes = layer->inputs[0].type == DTYPE_U8;
    const float *center = call->cache, *scale = center + length;
    PARALLEL_FOR(layer->device->threads)
    for (int64_t row = 0; row < call->batch * layer->output.d * layer->output.h; row++) {
        const uint8_t *x_bytes = call->inputs[0];
        const float *x_floats = call->inputs[0];
        float *y = call->output;
        const int64_t first = row * length;
#pragma omp simd
        for (int64_t i = 0; i < length; i++) {
            const float x = bytes ? (float)x_bytes[first + i] : x_floats[first + i];
            y[first + i] = (x - center[i]) * scale[i];
        }
    }
    return RONDO_OK;
}

const struct layer_kernels PER_ISA(normalize_cpu) = {
    .prepare = prepare,
    .prepack = prepack,
    .forward = forward,
};
