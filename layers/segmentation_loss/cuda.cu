/* The segmentation loss on the GPU. There are few classes, so a thread takes whole pixels, and a
 * warp's loads share their cache lines. In forward a warp sums a band of one sample, and a tree
 * adds up the bands, so no float takes more than a few hundred terms. */
#include "layers/cuda/warp.cuh"

extern "C" {
#include "layers/cuda/limits.h"
#include "layers/cuda/reduce.h"
#include "layers/segmentation_loss/segmentation_loss.h"
}

constexpr int LANE_PIXELS = 8, BAND = LANE_PIXELS * WARP_THREADS;

template <typename Element> struct pixel_softmax {
    const Element *logits;
    int label;
    float largest, total;

    DEVICE float below_largest(int k) const
    {
        return largest - widen(logits[k])[0];
    }
    DEVICE float probability(int k) const
    {
        return expf(-below_largest(k)) / total;
    }
};

template <typename Element> struct segmentation_operands {
    struct segmentation_loss_config config;
    int pixels, classes;
    const Element *logits;
    const int32_t *labels;
    const float *weights, *scale;

    DEVICE pixel_softmax<Element> softmax_at(int64_t pixel) const
    {
        pixel_softmax<Element> s = {logits + pixel * classes, labels[pixel], -INFINITY, 0};
        for (int k = 0; k < classes; k++)
            s.largest = fmaxf(s.largest, widen(s.logits[k])[0]);
        for (int k = 0; k < classes; k++)
            s.total += expf(-s.below_largest(k));
        return s;
    }

    /* The factor of -log p in the loss. */
    DEVICE float target(int label, int k) const
    {
        const float own = label >= classes ? NAN : k == label ? 1 - config.smoothing : 0;
        return label < 0 ? 0
                         : (config.cross_entropy ? *scale : 0) * weights[k] *
                               (own + config.smoothing / (float)classes);
    }
};

/* A band's sums are its cross-entropy, and then with Dice [K][DICE_SUMS]. */
static HOST_AND_DEVICE int sum_count(struct segmentation_loss_config config, int64_t classes)
{
    return 1 + (config.dice ? (int)classes * DICE_SUMS : 0);
}

template <typename Element>
static DEVICE void sum_for_dice(const pixel_softmax<Element> (&own)[LANE_PIXELS], int k, int lane,
                                float *sums)
{
    floats<DICE_SUMS> sum = {};
#pragma unroll
    for (int i = 0; i < LANE_PIXELS; i++) {
        const float p = own[i].probability(k);
        sum[DICE_OVERLAP] += own[i].label == k ? p : 0;
        sum[DICE_PREDICTED] += own[i].label >= 0 ? p : 0;
        sum[DICE_LABELLED] += own[i].label == k ? 1 : 0;
    }
#pragma unroll
    for (int i = 0; i < DICE_SUMS; i++) {
        const float total = warp_sum(sum[i]);
        if (lane == 0)
            sums[i] = total;
    }
}

/* `partials` is [bands][batch][sum_count]. */
template <typename Element>
static __global__ void segmentation_sums(int64_t lanes, int64_t batch,
                                         segmentation_operands<Element> in, float *partials)
{
    if (thread_item() >= lanes)
        return;
    const int64_t warp = thread_item() / WARP_THREADS, n = warp % batch;
    const int lane = (int)(threadIdx.x % WARP_THREADS), first = (int)(warp / batch) * BAND + lane;
    pixel_softmax<Element> own[LANE_PIXELS];
    float loss = 0;
#pragma unroll
    for (int i = 0; i < LANE_PIXELS; i++) {
        const int pixel = first + i * WARP_THREADS;
        own[i] = in.softmax_at(n * in.pixels + min(pixel, in.pixels - 1));
        own[i].label = pixel < in.pixels ? own[i].label : -1;
        const float log_total = logf(own[i].total);
        for (int k = 0; k < in.classes; k++)
            loss += in.target(own[i].label, k) * (log_total + own[i].below_largest(k));
    }
    float *sums = partials + warp * sum_count(in.config, in.classes);
    loss = warp_sum(loss);
    if (lane == 0)
        sums[0] = loss;
    for (int k = 0; in.config.dice && k < in.classes; k++)
        sum_for_dice(own, k, lane, sums + 1 + k * DICE_SUMS);
}

/* `saved` is NULL outside training. */
static __global__ void segmentation_finish(int64_t batch, struct segmentation_loss_config config,
                                           int classes, const float *weights, const float *sums,
                                           float *losses, struct dice_slopes *saved)
{
    const int64_t n = thread_item();
    if (n >= batch)
        return;
    sums += n * sum_count(config, classes);
    double loss = sums[0];
    for (int k = 0; k < classes; k++) {
        const float *own = sums + 1 + k * DICE_SUMS;
        struct dice_slopes slopes = {0, 0};
        if (config.dice)
            loss += dice_term(own[DICE_OVERLAP], own[DICE_PREDICTED], own[DICE_LABELLED],
                              (double)weights[k] / classes, &slopes);
        if (saved)
            saved[n * classes + k] = slopes;
    }
    losses[n] = (float)loss;
}

template <typename Element>
static __global__ void segmentation_backward(int64_t count, segmentation_operands<Element> in,
                                             const struct dice_slopes *saved, const float *dy,
                                             Element *dx, bool accumulate)
{
    const int64_t pixel = thread_item();
    if (pixel >= count)
        return;
    const int n = (int)pixel / in.pixels;
    const pixel_softmax<Element> s = in.softmax_at(pixel);
    const struct dice_slopes *dice = saved + (int64_t)n * in.classes;
    const auto by_log_p = [&](int k, float p) {
        const float by_p = s.label < 0 ? 0 : dice[k].all + (s.label == k ? dice[k].own : 0);
        return by_p * p - in.target(s.label, k);
    };
    float total = 0;
    for (int k = 0; k < in.classes; k++)
        total += by_log_p(k, s.probability(k));
    for (int k = 0; k < in.classes; k++) {
        const float p = s.probability(k);
        store_gradient(dx + pixel * in.classes + k, {{dy[n] * (by_log_p(k, p) - total * p)}},
                       accumulate);
    }
}

static struct segmentation_loss_config config_of(const struct layer *layer)
{
    return *(const struct segmentation_loss_config *)layer->config;
}

template <typename Element>
static segmentation_operands<Element> operands_of(const struct layer *layer,
                                                  const struct layer_call *call)
{
    return {config_of(layer),
            (int)shape_pixels(layer->inputs[0], 1),
            (int)layer->inputs[0].c,
            (const Element *)call->inputs[0],
            (const int32_t *)call->inputs[1],
            (const float *)call->parameters[WEIGHTED_CLASS_WEIGHTS],
            (const float *)call->parameters[WEIGHTED_SCALE]};
}

static int64_t band_count(const struct layer *layer)
{
    return ceil_div(shape_pixels(layer->inputs[0], 1), BAND);
}

/* The workspace holds the bands' sums, and then their totals. */
static rondo_status prepare(struct layer *layer)
{
    const struct shape logits = layer->inputs[0];
    layer->workspace_bytes =
        float_bytes((band_count(layer) + 1) * logits.n * sum_count(config_of(layer), logits.c));
    layer->saved_bytes = logits.n * logits.c * (int64_t)sizeof(struct dice_slopes);
    return cuda_check_counts(layer);
}

template <typename Element>
static rondo_status forward_as(const struct layer *layer, const struct layer_call *call)
{
    const segmentation_operands<Element> in = operands_of<Element>(layer, call);
    const int64_t bands = band_count(layer), row = call->batch * sum_count(in.config, in.classes);
    float *partials = (float *)call->workspace, *sums = partials + bands * row;
    float *losses = (float *)call->output;
    TRY(LAUNCH_ITEMS(segmentation_sums<Element>, layer->device, call_bytes(layer, call),
                     bands * call->batch * WARP_THREADS, call->batch, in, partials));
    TRY(cuda_sum_rows(layer->device, partials, bands, row, sums, false));
    TRY(LAUNCH_ITEMS(segmentation_finish, layer->device, float_bytes(row), call->batch, in.config,
                     in.classes, in.weights, (const float *)sums, losses,
                     (struct dice_slopes *)(layer->training ? call->saved : nullptr)));
    return cuda_sum_rows(layer->device, losses, call->batch, 1,
                         (float *)call->gradients[WEIGHTED_TALLY] + ACCUMULATOR_LOSS, true);
}

template <typename Element>
static rondo_status backward_as(const struct layer *layer, const struct layer_call *call)
{
    return LAUNCH_ITEMS(segmentation_backward<Element>, layer->device, call_bytes(layer, call),
                        shape_pixels(layer->inputs[0], call->batch),
                        operands_of<Element>(layer, call), (const struct dice_slopes *)call->saved,
                        (const float *)call->output_gradient, (Element *)call->input_gradients[0],
                        call->accumulate[0]);
}

extern "C" const struct layer_kernels segmentation_loss_cuda =
    make_kernels(prepare, PASS_FOR_ELEMENT(forward_as), PASS_FOR_ELEMENT(backward_as));
