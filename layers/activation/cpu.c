#include "layers/activation/cpu.h"

#include "core/parallel.h"
#include "util/numeric.h"

#define REAL(constant) vec_splat((float)(constant))
#define WHERE vec_select
#define LIBM(function, x) each_lane(function##f, x)

SIMD_INLINE vec each_lane(float (*function)(float), vec x)
{
    for (int lane = 0; lane < LANES; lane++)
        x[lane] = function(x[lane]);
    return x;
}

SIMD_INLINE vec power_of(vec x, vec exponent)
{
    for (int lane = 0; lane < LANES; lane++)
        x[lane] = powf(x[lane], exponent[lane]);
    return x;
}

SIMD_INLINE vec minus_abs(vec x)
{
    return vec_select(x < 0, x, -x);
}

/* From exp(-|x|), which cannot overflow. */
SIMD_INLINE vec logistic(vec x)
{
    const vec small = vec_exp_negative(minus_abs(x)), upper = 1 / (1 + small);
    return vec_select(x < 0, small * upper, upper);
}

SIMD_INLINE vec logistic_slope(vec x)
{
    const vec small = vec_exp_negative(minus_abs(x)), upper = 1 / (1 + small);
    return small * upper * upper;
}

/* By its series near 0, where 1 - exp(-2 |x|) cancels. */
SIMD_INLINE vec tanh_of(vec x)
{
    const vec small = vec_exp_negative(2 * minus_abs(x)), far = (1 - small) / (1 + small);
    const vec s = x * x;
    const vec series = -1.0F / 3 + s * (2.0F / 15 + s * (-17.0F / 315 + s * (62.0F / 2835)));
    return vec_select(s < 0.0625F, x + x * s * series, vec_select(x < 0, -far, far));
}

SIMD_INLINE vec normal_pdf(vec x)
{
    return (float)NORMAL_PDF_AT_0 * vec_exp_negative(-0.5F * x * x);
}

/* Abramowitz and Stegun's 26.2.17, which is within 7.5e-8. */
SIMD_INLINE vec normal_cdf(vec x)
{
    const vec t = 1 / (1 - 0.2316419F * minus_abs(x));
    const vec high = 1.781477937F + t * (-1.821255978F + t * 1.330274429F);
    const vec tail = normal_pdf(x) * t * (0.319381530F + t * (-0.356563782F + t * high));
    return vec_select(x < 0, tail, 1 - tail);
}

struct operands {
    const float *x, *dy; /* dy is NULL in forward */
    float *result;
    float a, b;
    bool accumulate;
};

/* Each activation gets loops of its own over one block, so that none branches on the kind. */
#define DEFINE_BLOCK(name, y, dx)                                                               \
    SIMD_INLINE void name##_forward(struct operands on, vec a, vec b, int64_t i, int64_t left)  \
    {                                                                                           \
        const vec x = vec_load_part(on.x + i, left);                                            \
        vec_store_part(on.result + i, left, y);                                                 \
    }                                                                                           \
    SIMD_INLINE vec name##_gradient(vec x, vec dy, vec a, vec b)                                \
    {                                                                                           \
        return dx;                                                                              \
    }                                                                                           \
    SIMD_INLINE void name##_backward(struct operands on, vec a, vec b, int64_t i, int64_t left) \
    {                                                                                           \
        const vec x = vec_load_part(on.x + i, left), dy = vec_load_part(on.dy + i, left);       \
        vec_put_part(on.result + i, left, name##_gradient(x, dy, a, b), on.accumulate);         \
    }                                                                                           \
    static void name##_block(struct operands on, int64_t count)                                 \
    {                                                                                           \
        if (on.dy)                                                                              \
            FOR_EACH_VECTOR(count, name##_backward, on, vec_splat(on.a), vec_splat(on.b));      \
        else                                                                                    \
            FOR_EACH_VECTOR(count, name##_forward, on, vec_splat(on.a), vec_splat(on.b));       \
    }
FOR_EACH_ACTIVATION(DEFINE_BLOCK)

#define BLOCK_ROW(name, y, dx) name##_block,
static void (*const blocks[])(struct operands, int64_t) = {FOR_EACH_ACTIVATION(BLOCK_ROW)};

void activation_run(const struct activation_config *config, const float *x, const float *dy,
                    float *result, int64_t count, bool accumulate)
{
    blocks[config->kind](
        (struct operands){x, dy, result, (float)config->a, (float)config->b, accumulate}, count);
}

static rondo_status run(const struct layer *layer, const struct layer_call *call, const float *x,
                        const float *dy, float *result)
{
    enum { BLOCK = 1024 }; /* small, so that a small tensor still spreads over the threads */
    const struct activation_config *config = activation_of(layer);
    const int64_t count = call->batch * shape_sample_elements(layer->output);
    PARALLEL_FOR(layer->device->threads)
    for (int64_t i = 0; i < count; i += BLOCK)
        activation_run(config, x + i, dy ? dy + i : NULL, result + i, min64(BLOCK, count - i),
                       call->accumulate[0]);
    return RONDO_OK;
}

static rondo_status forward(const struct layer *layer, const struct layer_call *call)
{
    return run(layer, call, call->inputs[0], NULL, call->output);
}

static rondo_status backward(const struct layer *layer, const struct layer_call *call)
{
    return run(layer, call, activation_operand(layer, call), call->output_gradient,
               call->input_gradients[0]);
}

const struct layer_kernels PER_ISA(activation_cpu) = {.forward = forward, .backward = backward};
