/* The masked loss on the GPU. In forward a warp sums a band of one sample, and a tree adds up the
 * bands, so no float takes more than a few hundred terms. */
#include "layers/cuda/warp.cuh"

extern "C" {
#include "layers/cuda/limits.h"
#include "layers/cuda/reduce.h"
#include "layers/masked_loss/masked_loss.h"
}

constexpr int BAND = 16 * WARP_THREADS;

template <typename Element> struct masked_operands {
    struct masked_loss_config config;
    int64_t length; /* of a sample */
    int columns;
    const Element *x;
    const float *targets, *mean, *std, *weights, *scale;

    DEVICE float term(int which, int64_t i) const
    {
        const int k = columns == 1 ? 0 : (int)(i % columns);
        return masked_term_float(config, which, widen(x[i])[0], (targets[i] - mean[k]) / std[k],
                                 weights[k]);
    }
};

/* `partials` is [bands][batch]. */
template <typename Element>
static __global__ void masked_loss_forward(int64_t lanes, int64_t batch,
                                           masked_operands<Element> in, float *partials)
{
    if (thread_item() >= lanes)
        return;
    const int64_t warp = thread_item() / WARP_THREADS, n = warp % batch;
    const int64_t first = warp / batch * BAND;
    const int lane = (int)(threadIdx.x % WARP_THREADS);
    float sum = 0;
    for (int64_t i = first + lane; i < first + BAND && i < in.length; i += WARP_THREADS)
        sum += in.term(LOSS_VALUE, n * in.length + i);
    sum = warp_sum(sum);
    if (lane == 0)
        partials[warp] = *in.scale * sum;
}

template <typename Element>
static __global__ void masked_loss_backward(int64_t count, masked_operands<Element> in,
                                            const float *dy, Element *dx, bool accumulate)
{
    const int64_t i = thread_item();
    if (i < count)
        store_gradient(dx + i, {{dy[i / in.length] * *in.scale * in.term(LOSS_BY_X, i)}},
                       accumulate);
}

template <typename Element>
static masked_operands<Element> operands_of(const struct layer *layer,
                                            const struct layer_call *call)
{
    return {*(const struct masked_loss_config *)layer->config,
            shape_sample_elements(layer->inputs[0]),
            (int)layer->inputs[0].c,
            (const Element *)call->inputs[0],
            (const float *)call->inputs[1],
            (const float *)call->parameters[MASKED_MEAN],
            (const float *)call->parameters[MASKED_STD],
            (const float *)call->parameters[WEIGHTED_CLASS_WEIGHTS],
            (const float *)call->parameters[WEIGHTED_SCALE]};
}

static int64_t band_count(const struct layer *layer)
{
    return ceil_div(shape_sample_elements(layer->inputs[0]), BAND);
}

static rondo_status prepare(struct layer *layer)
{
    layer->workspace_bytes = float_bytes(band_count(layer) * layer->inputs[0].n);
    return cuda_check_counts(layer);
}

template <typename Element>
static rondo_status forward_as(const struct layer *layer, const struct layer_call *call)
{
    float *partials = (float *)call->workspace, *losses = (float *)call->output;
    TRY(LAUNCH_ITEMS(masked_loss_forward<Element>, layer->device, call_bytes(layer, call),
                     band_count(layer) * call->batch * WARP_THREADS, call->batch,
                     operands_of<Element>(layer, call), partials));
    TRY(cuda_sum_rows(layer->device, partials, band_count(layer), call->batch, losses, false));
    return cuda_sum_rows(layer->device, losses, call->batch, 1,
                         (float *)call->gradients[WEIGHTED_TALLY] + ACCUMULATOR_LOSS, true);
}

template <typename Element>
static rondo_status backward_as(const struct layer *layer, const struct layer_call *call)
{
    return LAUNCH_ITEMS(masked_loss_backward<Element>, layer->device, call_bytes(layer, call),
                        call->batch * shape_sample_elements(layer->inputs[0]),
                        operands_of<Element>(layer, call), (const float *)call->output_gradient,
                        (Element *)call->input_gradients[0], call->accumulate[0]);
}

static rondo_status forward(const struct layer *layer, const struct layer_call *call)
{
    return FOR_ELEMENT(layer->inputs[0].type, forward_as)(layer, call);
}

static rondo_status backward(const struct layer *layer, const struct layer_call *call)
{
    return FOR_ELEMENT(layer->inputs[0].type, backward_as)(layer, call);
}

extern "C" const struct layer_kernels masked_loss_cuda = make_kernels(prepare, forward, backward);
