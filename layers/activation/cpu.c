#include "core/parallel.h"
#include "core/simd.h"
#include "layers/activation/activation.h"

struct sigmoid {
    vec value, slope;
};

/* From exp(-|x|), which cannot overflow. */
SIMD_INLINE struct sigmoid sigmoid_of(vec x)
{
    const vec small = vec_exp_negative(vec_select(x < 0, x, -x)), upper = 1 / (1 + small);
    return (struct sigmoid){vec_select(x < 0, small * upper, upper), small * upper * upper};
}

static rondo_status forward(const struct layer *layer, const struct layer_call *call)
{
    const int64_t count = call->batch * shape_sample_elements(layer->output);
    const bool relu = activation_of(layer) == ACTIVATION_RELU,
               silu = activation_of(layer) == ACTIVATION_SILU;
    const float *inputs = call->inputs[0];
    float *y = call->output;
    PARALLEL_FOR(layer->device->threads)
    for (int64_t i = 0; i < count; i += LANES) {
        const vec x = vec_load_part(inputs + i, count - i),
                  value = relu ? vec_relu(x) : sigmoid_of(x).value;
        vec_store_part(y + i, count - i, silu ? x * value : value);
    }
    return RONDO_OK;
}

static rondo_status backward(const struct layer *layer, const struct layer_call *call)
{
    const int64_t count = call->batch * shape_sample_elements(layer->output);
    const bool relu = activation_of(layer) == ACTIVATION_RELU,
               silu = activation_of(layer) == ACTIVATION_SILU;
    const float *inputs = activation_operand(layer, call), *dy = call->output_gradient;
    float *dx = call->input_gradients[0];
    PARALLEL_FOR(layer->device->threads)
    for (int64_t i = 0; i < count; i += LANES) {
        const int64_t left = count - i;
        const vec x = vec_load_part(inputs + i, left);
        if (relu) {
            vec_put_part(dx + i, left, vec_zero_where(x <= 0, vec_load_part(dy + i, left)),
                         call->accumulate[0]);
            continue;
        }
        const struct sigmoid s = sigmoid_of(x);
        const vec slope = silu ? s.value + x * s.slope : s.slope;
        vec_put_part(dx + i, left, slope * vec_load_part(dy + i, left), call->accumulate[0]);
    }
    return RONDO_OK;
}

const struct layer_kernels PER_ISA(activation_cpu) = {.forward = forward, .backward = backward};
