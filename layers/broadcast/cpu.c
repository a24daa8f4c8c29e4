#include "core/parallel.h"
#include "layers/broadcast/broadcast.h"
#include "layers/cpu_lanes.h"
#include "util/numeric.h"

/* One pixel of an input. */
struct pixel {
    const float *channels;
    bool repeated; /* its one channel stands for all */
};

SIMD_INLINE struct pixel source(const float *x, struct shape in, struct shape out, int64_t pixel)
{
    return (struct pixel){x + broadcast_source(in, out, pixel) * in.c, in.c < out.c};
}

SIMD_INLINE vec load(struct pixel pixel, int64_t c, int64_t left)
{
    return pixel.repeated ? vec_splat(*pixel.channels) : vec_load_part(pixel.channels + c, left);
}

SIMD_INLINE void combine(struct pixel first, struct pixel second, bool multiply, float *y,
                         int64_t c, int64_t left)
{
    const vec a = load(first, c, left), b = load(second, c, left);
    vec_store_part(y + c, left, multiply ? a * b : a + b);
}

static rondo_status forward(const struct layer *layer, const struct layer_call *call)
{
    const struct shape a = layer->inputs[0], b = layer->inputs[1], out = layer->output;
    const bool multiply = broadcast_multiplies(layer);
    const int64_t pixels = shape_pixels(out, call->batch);
    PARALLEL_FOR(layer->device->threads)
    for (int64_t pixel = 0; pixel < pixels; pixel++) {
        const struct pixel first = source(call->inputs[0], a, out, pixel),
                           second = source(call->inputs[1], b, out, pixel);
        FOR_EACH_VECTOR(out.c, combine, first, second, multiply,
                        (float *)call->output + pixel * out.c);
    }
    return RONDO_OK;
}

/* One copy's share of a gradient: dy, times the other input if there is one. */
SIMD_INLINE vec term(const float *dy, struct pixel other, int64_t c, int64_t left)
{
    const vec gradient = vec_load_part(dy + c, left);
    return other.channels ? gradient * load(other, c, left) : gradient;
}

SIMD_INLINE void put_term(const float *dy, struct pixel other, float *to, bool accumulate,
                          int64_t c, int64_t left)
{
    vec_put_part(to + c, left, term(dy, other, c, left), accumulate);
}

SIMD_INLINE void add_term(const float *dy, struct pixel other, vec *total, int64_t c, int64_t left)
{
    *total += term(dy, other, c, left);
}

/* Sums one band of the copies of the input's `pixel` into to[the input's channels]. */
static void sum_band(const struct broadcast_sum *sum, const float *gradient, const float *factor,
                     int64_t pixel, int64_t band, float *to, bool accumulate)
{
    const int64_t first = band * sum->band_copies, channels = sum->out.c;
    const int64_t end = min64(first + sum->band_copies, sum->copies);
    vec total = {0};
    for (int64_t copy = first; copy < end; copy++) {
        const int64_t at = broadcast_copy(sum, pixel, copy);
        const float *dy = gradient + at * channels;
        const struct pixel other =
            factor ? source(factor, sum->other, sum->out, at) : (struct pixel){0};
        if (sum->in.c == channels)
            FOR_EACH_VECTOR(channels, put_term, dy, other, to, accumulate || copy > first);
        else
            FOR_EACH_VECTOR(channels, add_term, dy, other, &total);
    }
    if (sum->in.c < channels)
        *to = vec_sum(total) + (accumulate ? *to : 0);
}

static void add_bands(const struct layer *layer, const struct layer_call *call, int input,
                      int64_t bands)
{
    const int64_t count = call->batch * shape_sample_elements(layer->inputs[input]);
    PARALLEL_FOR(layer->device->threads)
    for (int64_t i = 0; i < count; i += LANES) {
        vec total = {0};
        for (int64_t band = 0; band < bands; band++)
            total += vec_load_part((const float *)call->workspace + band * count + i, count - i);
        vec_put_part((float *)call->input_gradients[input] + i, count - i, total,
                     call->accumulate[input]);
    }
}

static void input_gradient(const struct layer *layer, const struct layer_call *call, int input)
{
    const struct broadcast_sum sum = broadcast_sum_for(layer, input);
    const int64_t pixels = shape_pixels(sum.in, call->batch);
    const float *factor = broadcast_multiplies(layer) ? call->inputs[1 - input] : NULL;
    const bool direct = sum.bands == 1, accumulate = call->accumulate[input];
    float *dx = call->input_gradients[input], *partials = direct ? dx : call->workspace;
    PARALLEL_FOR(layer->device->threads)
    for (int64_t task = 0; task < sum.bands * pixels; task++)
        sum_band(&sum, call->output_gradient, factor, direct ? task : task % pixels,
                 direct ? 0 : task / pixels, partials + task * sum.in.c, direct && accumulate);
    if (!direct)
        add_bands(layer, call, input, sum.bands);
}

/* One sample of squeeze-and-excite. */
struct gated {
    const float *x, *gate, *dy;
    float *dx, *dgate;
    bool accumulate_x;
};

SIMD_INLINE void gate_step(struct gated on, int64_t row, bool accumulate_gate, int64_t c,
                           int64_t left)
{
    const vec dy = vec_load_part(on.dy + row + c, left);
    vec_put_part(on.dgate + c, left, dy * vec_load_part(on.x + row + c, left), accumulate_gate);
    vec_put_part(on.dx + row + c, left, dy * vec_load_part(on.gate + c, left), on.accumulate_x);
}

/* The gate's gradient is summed in bands, as input_gradient does it. */
static void gate_bands(const struct layer *layer, const struct layer_call *call, int gate,
                       const struct broadcast_sum *sum, float *partials)
{
    const int64_t channels = layer->output.c;
    PARALLEL_FOR(layer->device->threads)
    for (int64_t task = 0; task < call->batch * sum->bands; task++) {
        const int64_t sample = task / sum->bands, band = task % sum->bands;
        const int64_t first = band * sum->band_copies,
                      at = (sample * sum->copies + first) * channels;
        const struct gated on = {(const float *)call->inputs[!gate] + at,
                                 (const float *)call->inputs[gate] + sample * channels,
                                 (const float *)call->output_gradient + at,
                                 (float *)call->input_gradients[!gate] + at,
                                 partials + (band * call->batch + sample) * channels,
                                 call->accumulate[!gate]};
        for (int64_t row = 0; row < min64(sum->band_copies, sum->copies - first); row++)
            FOR_EACH_VECTOR(channels, gate_step, on, row * channels, row > 0);
    }
}

static rondo_status backward(const struct layer *layer, const struct layer_call *call)
{
    const int gate = broadcast_gate(layer);
    const struct broadcast_sum sum = broadcast_sum_for(layer, gate > 0);
    if (gate >= 0 && sum.bands > 1 && call->input_gradients[0] && call->input_gradients[1]) {
        gate_bands(layer, call, gate, &sum, call->workspace);
        add_bands(layer, call, gate, sum.bands);
        return RONDO_OK;
    }
    for (int input = 0; input < 2; input++) {
        if (call->input_gradients[input])
            input_gradient(layer, call, input);
    }
    return RONDO_OK;
}

const struct layer_kernels PER_ISA(broadcast_cpu) = {
    .prepare = broadcast_prepare, .forward = forward, .backward = backward};
