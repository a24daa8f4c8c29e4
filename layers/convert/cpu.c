/* The CPU's activations are fp32, so there is nothing to convert. */
#include "core/simd.h"
#include "layers/convert/convert.h"

static rondo_status copy(int64_t count, const float *from, float *to, bool accumulate)
{
    for (int64_t i = 0; i < count; i++)
        to[i] = accumulate ? to[i] + from[i] : from[i];
    return RONDO_OK;
}

static rondo_status forward(const struct layer *layer, const struct layer_call *call)
{
    return copy(call->batch * shape_sample_elements(layer->output), call->inputs[0], call->output,
                false);
}

static rondo_status backward(const struct layer *layer, const struct layer_call *call)
{
    return copy(call->batch * shape_sample_elements(layer->output), call->output_gradient,
                call->input_gradients[0], call->accumulate[0]);
}

const struct layer_kernels PER_ISA(convert_cpu) = {.forward = forward, .backward = backward};
