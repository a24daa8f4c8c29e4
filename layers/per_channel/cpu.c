#include "core/parallel.h"
#include "core/simd.h"
#include "layers/batch_norm/cpu_rows.h"
#include "layers/per_channel/per_channel.h"

#define REAL(constant) vec_splat((float)(constant))
#define WHERE vec_select

/* One band of pixels. */
struct band {
    const float *x, *w, *dy; /* dy is NULL in forward; a shift's backward has no x */
    float *result, *sums;    /* the result may be NULL in backward */
    int64_t pixels, channels;
    bool shared, accumulate;
};

SIMD_INLINE vec load_w(struct band on, int64_t c, int64_t left)
{
    return on.shared ? vec_splat(*on.w) : vec_load_part(on.w + c, left);
}

SIMD_INLINE vec load_x(struct band on, int64_t at, int64_t left)
{
    return on.x ? vec_load_part(on.x + at, left) : vec_splat(0);
}

#define DEFINE_BAND(name, first, y, dx, dw)                                                \
    SIMD_INLINE vec name##_terms(vec x, vec w, vec dy, vec *by_x)                          \
    {                                                                                      \
        *by_x = dx;                                                                        \
        return dw;                                                                         \
    }                                                                                      \
    SIMD_INLINE void name##_forward(struct band on, int64_t row, int64_t c, int64_t left)  \
    {                                                                                      \
        const vec x = vec_load_part(on.x + row + c, left), w = load_w(on, c, left);        \
        vec_store_part(on.result + row + c, left, y);                                      \
    }                                                                                      \
    SIMD_INLINE void name##_backward(struct band on, int64_t row, int64_t c, int64_t left) \
    {                                                                                      \
        vec by_x;                                                                          \
        const vec by_w = name##_terms(load_x(on, row + c, left), load_w(on, c, left),      \
                                      vec_load_part(on.dy + row + c, left), &by_x);        \
        vec_put_part(on.sums + c, left, by_w, row > 0);                                    \
        if (on.result)                                                                     \
            vec_put_part(on.result + row + c, left, by_x, on.accumulate);                  \
    }                                                                                      \
    static void name##_band(struct band on)                                                \
    {                                                                                      \
        for (int64_t row = 0; row < on.pixels * on.channels; row += on.channels) {         \
            if (on.dy)                                                                     \
                FOR_EACH_VECTOR(on.channels, name##_backward, on, row);                    \
            else                                                                           \
                FOR_EACH_VECTOR(on.channels, name##_forward, on, row);                     \
        }                                                                                  \
    }
FOR_EACH_PER_CHANNEL(DEFINE_BAND)

#define BAND_ROW(name, ...) name##_band,
static void (*const bands[])(struct band) = {FOR_EACH_PER_CHANNEL(BAND_ROW)};

static void run(const struct layer *layer, const struct layer_call *call, const float *dy,
                float *result)
{
    const struct per_channel_config config = per_channel_of(layer);
    const int64_t pixels = shape_pixels(layer->output, call->batch), channels = layer->output.c;
    const int64_t count = per_channel_bands(layer, call->batch);
    const float *x = call->inputs[0];
    PARALLEL_FOR(layer->device->threads)
    for (int64_t band = 0; band < count; band++) {
        const int64_t first = band * PER_CHANNEL_BAND, at = first * channels;
        bands[config.kind]((struct band){
            .x = x ? x + at : NULL,
            .w = call->parameters[0],
            .dy = dy ? dy + at : NULL,
            .result = result ? result + at : NULL,
            .sums = dy ? (float *)call->workspace + band * channels : NULL,
            .pixels = min64(PER_CHANNEL_BAND, pixels - first),
            .channels = channels,
            .shared = config.shared,
            .accumulate = call->accumulate[0],
        });
    }
}

static rondo_status forward(const struct layer *layer, const struct layer_call *call)
{
    run(layer, call, NULL, call->output);
    return RONDO_OK;
}

SIMD_INLINE void add(float *to, const float *from, int64_t i, int64_t left)
{
    vec_put_part(to + i, left, vec_load_part(from + i, left), true);
}

static rondo_status backward(const struct layer *layer, const struct layer_call *call)
{
    run(layer, call, call->output_gradient, call->input_gradients[0]);
    const int64_t channels = layer->output.c;
    float *sums = call->workspace, *dw = call->gradients[0];
    const int64_t count = per_channel_bands(layer, call->batch);
    const int64_t weights = per_channel_of(layer).shared ? 1 : channels;
    sums_merge(sums, count * channels / weights, weights, layer->device->threads, sums);
    FOR_EACH_VECTOR(weights, add, dw, sums);
    return RONDO_OK;
}

const struct layer_kernels PER_ISA(per_channel_cpu) = {
    .prepare = per_channel_prepare, .forward = forward, .backward = backward};
