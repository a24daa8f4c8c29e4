#include "core/parallel.h"
#include "core/simd.h"
#include "layers/dropout/dropout.h"

SIMD_INLINE void scale(const float *from, float factor, float *to, bool accumulate, int64_t i,
                       int64_t left)
{
    vec_put_part(to + i, left, factor * vec_load_part(from + i, left), accumulate);
}

static rondo_status scale_samples(const struct layer *layer, int64_t batch,
                                  struct dropout_mask mask, const float *from, float *to,
                                  bool accumulate)
{
    PARALLEL_FOR(layer->device->threads)
    for (int64_t sample = 0; sample < batch; sample++) {
        const int64_t first = sample * mask.sample_elements;
        const float factor = dropout_factor(mask, first);
        FOR_EACH_VECTOR(mask.sample_elements, scale, from + first, factor, to + first, accumulate);
    }
    return RONDO_OK;
}

static rondo_status apply_mask(const struct layer *layer, const struct layer_call *call,
                               const float *from, float *to, bool accumulate)
{
    const struct dropout_mask mask = dropout_mask_of(layer, call);
    if (mask.sample_units == 1)
        return scale_samples(layer, call->batch, mask, from, to, accumulate);
    const int64_t count = call->batch * shape_sample_elements(layer->output);
    PARALLEL_FOR(layer->device->threads)
    for (int64_t i = 0; i < count; i += LANES) {
        vec factors = vec_splat(1);
        for (int lane = 0; mask.threshold > 0 && lane < LANES; lane++)
            factors[lane] = dropout_factor(mask, i + lane);
        vec_put_part(to + i, count - i, factors * vec_load_part(from + i, count - i), accumulate);
    }
    return RONDO_OK;
}

static rondo_status forward(const struct layer *layer, const struct layer_call *call)
{
    return apply_mask(layer, call, call->inputs[0], call->output, false);
}

static rondo_status backward(const struct layer *layer, const struct layer_call *call)
{
    return apply_mask(layer, call, call->output_gradient, call->input_gradients[0],
                      call->accumulate[0]);
}

const struct layer_kernels PER_ISA(dropout_cpu) = {.forward = forward, .backward = backward};
