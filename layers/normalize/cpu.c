#include "core/parallel.h"
#include "core/simd.h"
#include "layers/normalize/cpu_row.h"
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

static rondo_status prepack(const struct layer *layer, const struct layer_call *call)
{
    normalize_make_row(layer->inputs[0].type, call->parameters[NORMALIZE_MEAN],
                       call->parameters[NORMALIZE_STD], layer->output.c, row_floats(layer),
                       call->cache);
    return RONDO_OK;
}

static rondo_status forward(const struct layer *layer, const struct layer_call *call)
{
    const int64_t length = row_floats(layer);
    PARALLEL_FOR(layer->device->threads)
    for (int64_t row = 0; row < call->batch * layer->output.d * layer->output.h; row++)
        normalize_row(layer->inputs[0].type, call->cache, call->inputs[0], row * length, length,
                      call->output);
    return RONDO_OK;
}

const struct layer_kernels PER_ISA(normalize_cpu) = {
    .prepare = prepare,
    .prepack = prepack,
    .forward = forward,
};
