/* The segmentation loss's definition and reference. */
#include "layers/segmentation_loss/segmentation_loss.h"

#include "core/scoped.h"
#include "layers/post_ops.h"

#include <math.h>

static rondo_status describe(struct layer *layer)
{
    if (layer->inputs[0].c < 2)
        return REFUSE("a softmax needs two classes or more, with the background as one of them; "
                      "check that the masks hold more than one value");
    return weighted_loss_describe(layer);
}

/* One sample's operands, and each class's sums for Dice. */
struct sample {
    struct segmentation_loss_config config;
    int64_t pixels, classes;
    const double *logits, *weights;
    const int32_t *labels;
    double scale;
    double (*sums)[DICE_SUMS];
};

static double log_probability(const struct sample *s, int64_t pixel, int64_t k)
{
    const double *logits = s->logits + pixel * s->classes;
    double largest = logits[0], sum = 0;
    for (int64_t j = 0; j < s->classes; j++)
        largest = fmax(largest, logits[j]);
    for (int64_t j = 0; j < s->classes; j++)
        sum += exp(logits[j] - largest);
    return logits[k] - largest - log(sum);
}

/* The factor of -log p in the loss. */
static double target_of_class(const struct sample *s, int64_t pixel, int64_t k)
{
    const double smoothing = s->config.smoothing;
    const int32_t label = s->labels[pixel];
    if (label >= s->classes)
        return NAN;
    return label < 0 || !s->config.cross_entropy
               ? 0
               : s->scale * s->weights[k] *
                     ((1 - smoothing) * (k == label) + smoothing / (double)s->classes);
}

static struct sample sample_of(const struct layer *layer, const struct layer_call *call, int64_t n,
                               double (*sums)[DICE_SUMS])
{
    const int64_t pixels = shape_pixels(layer->inputs[0], 1), classes = layer->inputs[0].c;
    const struct sample s = {*(const struct segmentation_loss_config *)layer->config,
                             pixels,
                             classes,
                             (const double *)call->inputs[0] + n * pixels * classes,
                             call->parameters[WEIGHTED_CLASS_WEIGHTS],
                             (const int32_t *)call->inputs[1] + n * pixels,
                             *(const double *)call->parameters[WEIGHTED_SCALE],
                             sums};
    memset(sums, 0, (size_t)classes * sizeof *sums);
    for (int64_t i = 0; i < pixels * classes; i++) {
        const int64_t k = i % classes, label = s.labels[i / classes];
        const double p = exp(log_probability(&s, i / classes, k));
        sums[k][DICE_OVERLAP] += p * (label == k);
        sums[k][DICE_PREDICTED] += p * (label >= 0);
        sums[k][DICE_LABELLED] += label == k;
    }
    return s;
}

static double dice_of_class(const struct sample *s, int64_t k, struct dice_slopes *slopes)
{
    const double *sums = s->sums[k];
    return dice_term(sums[DICE_OVERLAP], sums[DICE_PREDICTED], sums[DICE_LABELLED],
                     s->config.dice ? s->weights[k] / (double)s->classes : 0, slopes);
}

static rondo_status reference_forward(const struct layer *layer, const struct layer_call *call)
{
    double *losses = call->output, *accumulator = call->gradients[WEIGHTED_TALLY];
    SCOPED double(*sums)[DICE_SUMS] = NULL;
    TRY(ALLOCATE(&sums, layer->inputs[0].c));
    for (int64_t n = 0; n < call->batch; n++) {
        const struct sample s = sample_of(layer, call, n, sums);
        losses[n] = 0;
        for (int64_t k = 0; k < s.classes; k++) {
            losses[n] += dice_of_class(&s, k, &(struct dice_slopes){0});
            for (int64_t pixel = 0; pixel < s.pixels; pixel++)
                losses[n] -= target_of_class(&s, pixel, k) * log_probability(&s, pixel, k);
        }
        accumulator[ACCUMULATOR_LOSS] += losses[n];
    }
    return RONDO_OK;
}

/* The slope of the loss by log p. */
static double slope_of_class(const struct sample *s, int64_t pixel, int64_t k)
{
    struct dice_slopes slopes;
    dice_of_class(s, k, &slopes);
    const int32_t label = s->labels[pixel];
    const double by_p = label < 0 ? 0 : (double)slopes.all + (label == k ? slopes.own : 0);
    return by_p * exp(log_probability(s, pixel, k)) - target_of_class(s, pixel, k);
}

static rondo_status reference_backward(const struct layer *layer, const struct layer_call *call)
{
    const double *dy = call->output_gradient;
    SCOPED double(*sums)[DICE_SUMS] = NULL;
    TRY(ALLOCATE(&sums, layer->inputs[0].c));
    for (int64_t n = 0; n < call->batch; n++) {
        const struct sample s = sample_of(layer, call, n, sums);
        for (int64_t pixel = 0; pixel < s.pixels; pixel++) {
            double total = 0;
            for (int64_t k = 0; k < s.classes; k++)
                total += slope_of_class(&s, pixel, k);
            for (int64_t k = 0; k < s.classes; k++)
                reference_store_gradient(call, 0, (n * s.pixels + pixel) * s.classes + k,
                                         dy[n] * (slope_of_class(&s, pixel, k) -
                                                  total * exp(log_probability(&s, pixel, k))));
        }
    }
    return RONDO_OK;
}

const struct layer_type segmentation_loss_layer = {
    .name = "segmentation_loss",
    .kernels = "segmentation_loss",
    .config_bytes = sizeof(struct segmentation_loss_config),
    .describe = describe,
    .reference_forward = reference_forward,
    .reference_backward = reference_backward,
};
