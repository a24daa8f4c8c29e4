/* Bands are summed channel by channel, and joined into groups in double precision. Layer norm does
 * each pixel whole, while it is in the cache. Variances are taken about the mean, in a second pass
 * over the band or pixel, so a large mean costs them no digits. */
#include "core/parallel.h"
#include "layers/cpu_lanes.h"
#include "layers/group_norm/call.h"
#include "util/numeric.h"

typedef const struct group_norm_call *operands;

static int64_t band_pixels(const struct layer *layer)
{
    return min64(256, max64(16, ELEMENTWISE_BLOCK / layer->output.c));
}

static rondo_status prepare(struct layer *layer)
{
    group_norm_reserve(layer, band_pixels(layer));
    return RONDO_OK;
}

struct band {
    int64_t sample, first, count; /* pixels, counted through the batch */
    float *partials[2];
};

static struct band band_at(operands on, int64_t index)
{
    const int64_t sample = index / on->bands, first = index % on->bands * on->band_pixels;
    float *partial = on->partials + index * on->channels;
    return (struct band){sample,
                         sample * on->pixels + first,
                         min64(on->band_pixels, on->pixels - first),
                         {partial, partial + on->samples * on->bands * on->channels}};
}

SIMD_INLINE vec load(operands on, const float *tensor, int64_t pixel, int64_t c, int64_t left)
{
    return vec_load_part(tensor + pixel * on->channels + c, left);
}

struct pair {
    vec first, second;
};

/* From a [samples][2][channels]. */
SIMD_INLINE struct pair channel_pair(operands on, const float *table, int64_t sample, int64_t c,
                                     int64_t left)
{
    return (struct pair){load(on, table, 2 * sample, c, left),
                         load(on, table, 2 * sample + 1, c, left)};
}

SIMD_INLINE struct pair pixel_stats(operands on, int64_t pixel)
{
    return (struct pair){vec_splat(on->stats[2 * pixel]), vec_splat(on->stats[2 * pixel + 1])};
}

SIMD_INLINE vec normalized(operands on, struct pair stats, int64_t pixel, int64_t c, int64_t left)
{
    return (load(on, on->x, pixel, c, left) - stats.first) * stats.second;
}

SIMD_INLINE vec weighted(operands on, vec value, int64_t c, int64_t left)
{
    return on->weight ? value * vec_load_part(on->weight + c, left) : value;
}

SIMD_INLINE void store_output(operands on, struct pair stats, int64_t pixel, int64_t c,
                              int64_t left)
{
    const vec y = weighted(on, normalized(on, stats, pixel, c, left), c, left);
    vec_store_part((float *)on->result + pixel * on->channels + c, left,
                   on->bias ? y + vec_load_part(on->bias + c, left) : y);
}

SIMD_INLINE void store_dx(operands on, struct pair stats, struct pair means, int64_t pixel,
                          int64_t c, int64_t left)
{
    const vec g = weighted(on, load(on, on->dy, pixel, c, left), c, left);
    const vec dx =
        (g - means.second - normalized(on, stats, pixel, c, left) * means.first) * stats.second;
    vec_put_part((float *)on->result + pixel * on->channels + c, left, dx, on->accumulate);
}

SIMD_INLINE void measure_band(operands on, struct band band, int64_t c, int64_t left)
{
    const vec pivot = load(on, on->x, band.first, c, left);
    vec sum = {0}, squares = {0};
    for (int64_t pixel = band.first; pixel < band.first + band.count; pixel++)
        sum += load(on, on->x, pixel, c, left) - pivot;
    const vec mean = pivot + sum / (float)band.count;
    for (int64_t pixel = band.first; pixel < band.first + band.count; pixel++) {
        const vec offset = load(on, on->x, pixel, c, left) - mean;
        squares += offset * offset;
    }
    vec_store_part(band.partials[0] + c, left, mean);
    vec_store_part(band.partials[1] + c, left, squares / (float)band.count);
}

SIMD_INLINE void sum_band_gradient(operands on, struct band band, int64_t c, int64_t left)
{
    struct pair stats = {0}, sums = {0};
    if (!on->per_pixel)
        stats = channel_pair(on, on->stats, band.sample, c, left);
    for (int64_t pixel = band.first; pixel < band.first + band.count; pixel++) {
        const vec dy = load(on, on->dy, pixel, c, left);
        sums.first +=
            dy * normalized(on, on->per_pixel ? pixel_stats(on, pixel) : stats, pixel, c, left);
        sums.second += dy;
    }
    vec_store_part(band.partials[0] + c, left, sums.first);
    vec_store_part(band.partials[1] + c, left, sums.second);
}

/* Gives each channel of a group the pair, in a [samples][2][channels]. */
static void spread(operands on, float *table, int64_t sample, int64_t first, double a, double b)
{
    for (int64_t c = first; c < first + on->group_channels; c++) {
        table[2 * sample * on->channels + c] = (float)a;
        table[(2 * sample + 1) * on->channels + c] = (float)b;
    }
}

static void join_stats(operands on, int64_t sample, int64_t first)
{
    const double pivot = band_at(on, sample * on->bands).partials[0][first];
    const double count = (double)(on->pixels * on->group_channels);
    double sum = 0, squares = 0;
    for (int64_t i = 0; i < on->bands; i++) {
        const struct band band = band_at(on, sample * on->bands + i);
        for (int64_t c = first; c < first + on->group_channels; c++) {
            const double offset = band.partials[0][c] - pivot;
            sum += (double)band.count * offset;
            squares += (double)band.count * (offset * offset + band.partials[1][c]);
        }
    }
    const double offset = sum / count, variance = squares / count - offset * offset;
    spread(on, on->stats, sample, first, pivot + offset, 1 / sqrt(variance + on->epsilon));
}

static void join_gradient(operands on, int64_t sample, int64_t first)
{
    const double count = (double)(on->pixels * on->group_channels);
    double gz = 0, g = 0;
    for (int64_t i = 0; i < on->bands; i++) {
        const struct band band = band_at(on, sample * on->bands + i);
        for (int64_t c = first; c < first + on->group_channels; c++) {
            const double weight = on->weight ? on->weight[c] : 1;
            gz += weight * band.partials[0][c];
            g += weight * band.partials[1][c];
        }
    }
    spread(on, on->means, sample, first, gz / count, g / count);
}

SIMD_INLINE void group_forward(operands on, int64_t sample, int64_t pixel, int64_t c, int64_t left)
{
    store_output(on, channel_pair(on, on->stats, sample, c, left), pixel, c, left);
}

SIMD_INLINE void group_backward(operands on, int64_t sample, int64_t pixel, int64_t c, int64_t left)
{
    store_dx(on, channel_pair(on, on->stats, sample, c, left),
             channel_pair(on, on->means, sample, c, left), pixel, c, left);
}

SIMD_INLINE void add_offsets(operands on, int64_t pixel, float centre, bool squared, vec *sum,
                             int64_t c, int64_t left)
{
    const vec offset = vec_first(load(on, on->x, pixel, c, left) - centre, left);
    *sum += squared ? offset * offset : offset;
}

SIMD_INLINE void pixel_forward(operands on, int64_t pixel)
{
    const float pivot = ((const float *)on->x)[pixel * on->channels], count = (float)on->channels;
    vec sum = {0}, squares = {0};
    FOR_EACH_VECTOR(on->channels, add_offsets, on, pixel, pivot, false, &sum);
    const float mean = pivot + vec_sum(sum) / count;
    FOR_EACH_VECTOR(on->channels, add_offsets, on, pixel, mean, true, &squares);
    on->stats[2 * pixel] = mean;
    on->stats[2 * pixel + 1] = 1 / sqrtf(vec_sum(squares) / count + on->epsilon);
    const struct pair stats = pixel_stats(on, pixel);
    FOR_EACH_VECTOR(on->channels, store_output, on, stats, pixel);
}

SIMD_INLINE void add_gradient(operands on, struct pair stats, int64_t pixel, struct pair *sums,
                              int64_t c, int64_t left)
{
    const vec g = weighted(on, load(on, on->dy, pixel, c, left), c, left);
    sums->first += g * normalized(on, stats, pixel, c, left);
    sums->second += g;
}

SIMD_INLINE void pixel_backward(operands on, int64_t pixel)
{
    const struct pair stats = pixel_stats(on, pixel);
    const float count = (float)on->channels;
    struct pair sums = {0};
    FOR_EACH_VECTOR(on->channels, add_gradient, on, stats, pixel, &sums);
    const struct pair means = {vec_splat(vec_sum(sums.first) / count),
                               vec_splat(vec_sum(sums.second) / count)};
    FOR_EACH_VECTOR(on->channels, store_dx, on, stats, means, pixel);
}

/* The band functions copy the operands, so that their stores cannot alias them. */
static void band_forward(struct group_norm_call on, struct band band)
{
    for (int64_t pixel = band.first; pixel < band.first + band.count; pixel++) {
        if (on.per_pixel)
            pixel_forward(&on, pixel);
        else
            FOR_EACH_VECTOR(on.channels, group_forward, &on, band.sample, pixel);
    }
}

static void band_backward(struct group_norm_call on, struct band band)
{
    for (int64_t pixel = band.first; on.result && pixel < band.first + band.count; pixel++) {
        if (on.per_pixel)
            pixel_backward(&on, pixel);
        else
            FOR_EACH_VECTOR(on.channels, group_backward, &on, band.sample, pixel);
    }
}

static void join_groups(operands on, int threads, void (*join)(operands, int64_t, int64_t))
{
    PARALLEL_FOR(threads)
    for (int64_t i = 0; i < on->samples * on->channels; i += on->group_channels)
        join(on, i / on->channels, i % on->channels);
}

static rondo_status forward(const struct layer *layer, const struct layer_call *call)
{
    const struct group_norm_call on = group_norm_call_of(layer, call, band_pixels(layer));
    if (!on.per_pixel) {
        PARALLEL_FOR(layer->device->threads)
        for (int64_t i = 0; i < on.samples * on.bands; i++) {
            const struct band band = band_at(&on, i);
            FOR_EACH_VECTOR(on.channels, measure_band, &on, band);
        }
        join_groups(&on, layer->device->threads, join_stats);
    }
    PARALLEL_FOR(layer->device->threads)
    for (int64_t i = 0; i < on.samples * on.bands; i++)
        band_forward(on, band_at(&on, i));
    return RONDO_OK;
}

static void add_parameter_gradient(operands on, int threads, int parameter, float *gradient)
{
    const int64_t rows = on->samples * on->bands;
    PARALLEL_FOR(threads)
    for (int64_t c = 0; c < on->channels; c += LANES) {
        const int64_t left = on->channels - c;
        vec sum = {0};
        for (int64_t row = 0; row < rows; row++)
            sum += load(on, on->partials, parameter * rows + row, c, left);
        vec_put_part(gradient + c, left, sum, true);
    }
}

static rondo_status backward(const struct layer *layer, const struct layer_call *call)
{
    const struct group_norm_call on = group_norm_call_of(layer, call, band_pixels(layer));
    const int threads = layer->device->threads;
    PARALLEL_FOR(threads)
    for (int64_t i = 0; i < on.samples * on.bands; i++) {
        const struct band band = band_at(&on, i);
        if (on.weight || !on.per_pixel)
            FOR_EACH_VECTOR(on.channels, sum_band_gradient, &on, band);
        if (on.per_pixel)
            band_backward(on, band);
    }
    for (int i = 0; i < layer->parameter_count; i++)
        add_parameter_gradient(&on, threads, i, call->gradients[i]);
    if (on.per_pixel || !on.result)
        return RONDO_OK;
    join_groups(&on, threads, join_gradient);
    PARALLEL_FOR(threads)
    for (int64_t i = 0; i < on.samples * on.bands; i++)
        band_backward(on, band_at(&on, i));
    return RONDO_OK;
}

const struct layer_kernels PER_ISA(group_norm_cpu) = {
    .prepare = prepare, .forward = forward, .backward = backward};
