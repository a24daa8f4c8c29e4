/* There are few classes and many pixels, so a strip of pixels is transposed to [K][STRIP], and a
 * vector's lanes are pixels. A band of strips is summed in floats, and the bands in doubles. */
#include "core/parallel.h"
#include "layers/cpu_lanes.h"
#include "layers/segmentation_loss/segmentation_loss.h"
#include "util/numeric.h"

enum { STRIP = 256, BAND = 16 * STRIP };

/* One thread's view of a strip. Past its last pixel the logits are 0 and the labels negative. */
struct strip {
    struct segmentation_loss_config config;
    int64_t classes, count;
    const float *weights;
    float scale;
    float *rows;              /* [classes][STRIP] */
    float labels[STRIP];      /* a float holds any class's number exactly */
    float own_weights[STRIP]; /* of each pixel's class */
};

static int64_t band_count(const struct layer *layer)
{
    return ceil_div(shape_pixels(layer->inputs[0], 1), BAND);
}

/* A band's sums are its cross-entropy, and then [K][DICE_SUMS]. */
static int64_t sum_count(const struct layer *layer)
{
    return 1 + layer->inputs[0].c * DICE_SUMS;
}

/* The workspace holds each thread's rows, and then each band's sums. */
static int64_t scratch_floats(const struct layer *layer)
{
    return layer->device->threads * layer->inputs[0].c * STRIP;
}

static rondo_status prepare(struct layer *layer)
{
    const struct shape logits = layer->inputs[0];
    layer->workspace_bytes =
        (scratch_floats(layer) + logits.n * band_count(layer) * sum_count(layer)) *
        (int64_t)sizeof(float);
    layer->saved_bytes = logits.n * logits.c * (int64_t)sizeof(struct dice_slopes);
    return RONDO_OK;
}

static void strip_load(const struct layer *layer, const struct layer_call *call, int64_t first,
                       int64_t count, struct strip *strip)
{
    const int64_t classes = strip->classes = layer->inputs[0].c;
    const float *logits = (const float *)call->inputs[0] + first * classes;
    const int32_t *labels = (const int32_t *)call->inputs[1] + first;
    strip->config = *(const struct segmentation_loss_config *)layer->config;
    strip->count = count;
    strip->weights = call->parameters[WEIGHTED_CLASS_WEIGHTS];
    strip->scale =
        strip->config.cross_entropy ? *(const float *)call->parameters[WEIGHTED_SCALE] : 0;
    strip->rows = thread_scratch(call->workspace, classes * STRIP);
    const int64_t padded = round_up(count, LANES);
    for (int64_t k = 0; k < classes; k++) {
        float *row = strip->rows + k * STRIP;
        for (int64_t i = 0; i < count; i++)
            row[i] = logits[i * classes + k];
        for (int64_t i = count; i < padded; i++)
            row[i] = 0;
    }
    for (int64_t i = 0; i < padded; i++) {
        const int32_t label = i < count ? labels[i] : -1;
        strip->labels[i] = (float)label;
        strip->own_weights[i] = label_weight(strip->weights, classes, label);
    }
}

/* log(x) for x >= 1, to 2 units in the last place: x = 2^n m, and log m by the series of atanh. */
SIMD_INLINE vec vec_log(vec x)
{
    const int32_t root_of_half = 0x3f3504f3;
    const ivec n = ((ivec)x - root_of_half) >> 23;
    const vec m = (vec)((ivec)x - (n << 23)), z = (m - 1) / (m + 1);
    vec series = vec_splat(0);
    UNROLLED
    for (int term = 9; term >= 1; term -= 2)
        series = series * z * z + 2.0F / (float)term;
    return __builtin_convertvector(n, vec) * (float)M_LN2 + series * z + x * 0; /* keeps NaN */
}

SIMD_INLINE vec ones_where(ivec mask)
{
    return vec_zero_where(~mask, vec_splat(1));
}

/* Turns a vector of pixels' logits into probabilities. Returns their cross-entropy if `scored`. */
SIMD_INLINE vec take_softmax(const struct strip *strip, int64_t i, bool scored)
{
    float *column = strip->rows + i;
    vec largest = vec_load(column), total = {0}, own = {0}, spread = {0};
    for (int64_t k = 1; k < strip->classes; k++) {
        const vec x = vec_load(column + k * STRIP);
        largest = vec_select(x > largest, x, largest);
    }
    const vec labels = vec_load(strip->labels + i);
    float all_weights = 0;
    for (int64_t k = 0; k < strip->classes; k++) {
        const vec x = vec_load(column + k * STRIP) - largest, power = vec_exp_negative(x);
        own = vec_select(labels == (float)k, x, own);
        spread += x * strip->weights[k];
        all_weights += strip->weights[k];
        total += power;
        vec_store(column + k * STRIP, power);
    }
    const vec inverse = 1 / total;
    for (int64_t k = 0; k < strip->classes; k++)
        vec_store(column + k * STRIP, vec_load(column + k * STRIP) * inverse);
    if (!scored)
        return (vec){0};
    const float smoothing = strip->config.smoothing;
    const vec log_total = vec_log(total);
    return (1 - smoothing) * vec_load(strip->own_weights + i) * (log_total - own) +
           smoothing / (float)strip->classes * ones_where(labels >= 0) *
               (all_weights * log_total - spread);
}

static void add_strip(const struct strip *strip, float *sums)
{
    vec loss = {0};
    for (int64_t i = 0; i < strip->count; i += LANES)
        loss += take_softmax(strip, i, true);
    sums[0] += strip->scale * vec_sum(loss);
    for (int64_t k = 0; strip->config.dice && k < strip->classes; k++) {
        vec overlap = {0}, predicted = {0}, labelled = {0};
        for (int64_t i = 0; i < strip->count; i += LANES) {
            const vec p = vec_load(strip->rows + k * STRIP + i);
            const vec labels = vec_load(strip->labels + i), is_own = ones_where(labels == (float)k);
            overlap += p * is_own;
            predicted += p * ones_where(labels >= 0);
            labelled += is_own;
        }
        float *own = sums + 1 + k * DICE_SUMS;
        own[DICE_OVERLAP] += vec_sum(overlap);
        own[DICE_PREDICTED] += vec_sum(predicted);
        own[DICE_LABELLED] += vec_sum(labelled);
    }
}

/* Turns a vector of pixels' logits into the slopes of the loss by them, times `dy`. */
SIMD_INLINE void take_slopes(const struct strip *strip, int64_t i, const struct dice_slopes *dice,
                             float dy)
{
    take_softmax(strip, i, false);
    float *column = strip->rows + i;
    const vec labels = vec_load(strip->labels + i), known = ones_where(labels >= 0);
    const float smoothing = strip->config.smoothing;
    const vec kept = strip->scale * (1 - smoothing) * vec_load(strip->own_weights + i);
    const vec spread = strip->scale * smoothing / (float)strip->classes * known;
    vec total = -kept; /* of the slopes by log p */
    for (int64_t k = 0; k < strip->classes; k++) {
        const vec by_p = known * dice[k].all + ones_where(labels == (float)k) * dice[k].own;
        total += by_p * vec_load(column + k * STRIP) - spread * strip->weights[k];
    }
    for (int64_t k = 0; k < strip->classes; k++) {
        const vec is_own = ones_where(labels == (float)k);
        const vec by_p = known * dice[k].all + is_own * dice[k].own;
        vec_store(column + k * STRIP, dy * (vec_load(column + k * STRIP) * (by_p - total) -
                                            is_own * kept - spread * strip->weights[k]));
    }
}

static void store_strip(const struct strip *strip, float *dx, bool accumulate)
{
    for (int64_t k = 0; k < strip->classes; k++) {
        const float *row = strip->rows + k * STRIP;
        for (int64_t i = 0; i < strip->count; i++) {
            float *to = dx + i * strip->classes + k;
            *to = accumulate ? *to + row[i] : row[i];
        }
    }
}

static double sum_of_bands(const struct layer *layer, const float *sums, int64_t column)
{
    double sum = 0;
    for (int64_t band = 0; band < band_count(layer); band++)
        sum += sums[band * sum_count(layer) + column];
    return sum;
}

static double finish_sample(const struct layer *layer, const struct layer_call *call, int64_t n,
                            const float *sums)
{
    const struct segmentation_loss_config *config = layer->config;
    const int64_t classes = layer->inputs[0].c;
    const float *weights = call->parameters[WEIGHTED_CLASS_WEIGHTS];
    double loss = sum_of_bands(layer, sums, 0);
    for (int64_t k = 0; k < classes; k++) {
        const float *own = sums + 1 + k * DICE_SUMS;
        struct dice_slopes slopes;
        loss += dice_term(sum_of_bands(layer, own, DICE_OVERLAP),
                          sum_of_bands(layer, own, DICE_PREDICTED),
                          sum_of_bands(layer, own, DICE_LABELLED),
                          config->dice ? weights[k] / (double)classes : 0, &slopes);
        if (layer->training)
            ((struct dice_slopes *)call->saved)[n * classes + k] = slopes;
    }
    return loss;
}

static rondo_status forward(const struct layer *layer, const struct layer_call *call)
{
    const int64_t pixels = shape_pixels(layer->inputs[0], 1), bands = band_count(layer);
    const int64_t each = sum_count(layer);
    float *sums = (float *)call->workspace + scratch_floats(layer);
    PARALLEL_FOR(layer->device->threads)
    for (int64_t band = 0; band < call->batch * bands; band++) {
        const int64_t top = band % bands * BAND;
        memset(sums + band * each, 0, (size_t)each * sizeof *sums);
        for (int64_t at = top; at < min64(pixels, top + BAND); at += STRIP) {
            struct strip strip;
            strip_load(layer, call, band / bands * pixels + at, min64(STRIP, pixels - at), &strip);
            add_strip(&strip, sums + band * each);
        }
    }
    double total = 0;
    for (int64_t n = 0; n < call->batch; n++) {
        const double loss = finish_sample(layer, call, n, sums + n * bands * each);
        ((float *)call->output)[n] = (float)loss;
        total += loss;
    }
    ((float *)call->gradients[WEIGHTED_TALLY])[ACCUMULATOR_LOSS] += (float)total;
    return RONDO_OK;
}

static rondo_status backward(const struct layer *layer, const struct layer_call *call)
{
    const int64_t pixels = shape_pixels(layer->inputs[0], 1), classes = layer->inputs[0].c;
    const int64_t strips = ceil_div(pixels, STRIP);
    PARALLEL_FOR(layer->device->threads)
    for (int64_t index = 0; index < call->batch * strips; index++) {
        const int64_t n = index / strips, at = index % strips * STRIP;
        struct strip strip;
        strip_load(layer, call, n * pixels + at, min64(STRIP, pixels - at), &strip);
        for (int64_t i = 0; i < strip.count; i += LANES)
            take_slopes(&strip, i, (const struct dice_slopes *)call->saved + n * classes,
                        ((const float *)call->output_gradient)[n]);
        store_strip(&strip, (float *)call->input_gradients[0] + (n * pixels + at) * classes,
                    call->accumulate[0]);
    }
    return RONDO_OK;
}

const struct layer_kernels PER_ISA(segmentation_loss_cpu) = {
    .prepare = prepare,
    .forward = forward,
    .backward = backward,
};
