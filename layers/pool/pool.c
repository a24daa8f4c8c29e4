/* The pooling layers' definitions and references. */
#include "layers/pool/pool.h"

#include "layers/post_ops.h"

#include <inttypes.h>
#include <math.h>

static rondo_status describe(struct layer *layer)
{
    const rondo_window *window = layer->config;
    TRY(window_output(window, layer->inputs[0], &layer->output));
    for (int axis = 0; axis < 2; axis++) {
        if (window->padding[axis] > window->kernel[axis] / 2)
            return REFUSE("padding %d is more than half of kernel %d", window->padding[axis],
                          window->kernel[axis]);
    }
    return RONDO_OK;
}

static rondo_status describe_global(struct layer *layer)
{
    *(rondo_window *)layer->config = window_over_all(&layer->inputs[0]);
    return describe(layer);
}

static rondo_status describe_max(struct layer *layer)
{
    TRY(describe(layer));
    if (window_taps(layer->config) > MAX_POOL_MAX_TAPS)
        return REFUSE("a window of %" PRId64 " pixels is past the limit of %d",
                      window_taps(layer->config), MAX_POOL_MAX_TAPS);
    /* The winning taps, as uint8 in the shape of the output, unless a back end packs them. */
    layer->saved_bytes =
        layer->training ? layer->output.n * shape_sample_elements(layer->output) : 0;
    return RONDO_OK;
}

/* The index in x of one tap of output element `index`, or -1 in the padding. */
static int64_t source_element(const struct layer *layer, int64_t index, int64_t tap)
{
    const int64_t channels = layer->output.c;
    const int64_t pixel =
        window_source(layer->config, layer->inputs[0], layer->output, index / channels, tap);
    return pixel < 0 ? -1 : pixel * channels + index % channels;
}

static void start_gradient(const struct layer *layer, const struct layer_call *call)
{
    for (int64_t i = 0; i < call->batch * shape_sample_elements(layer->inputs[0]); i++)
        reference_store_gradient(call, 0, i, 0);
}

static rondo_status max_forward(const struct layer *layer, const struct layer_call *call)
{
    const double *x = call->inputs[0];
    double *y = call->output;
    uint8_t *winners = call->saved;
    for (int64_t i = 0; i < call->batch * shape_sample_elements(layer->output); i++) {
        int64_t winner = -1;
        for (int64_t tap = 0; tap < window_taps(layer->config); tap++) {
            const int64_t at = source_element(layer, i, tap);
            if (at >= 0 && (winner < 0 || x[at] > y[i] || isnan(x[at]))) {
                y[i] = x[at];
                winner = tap;
            }
        }
        if (layer->training)
            winners[i] = (uint8_t)winner;
    }
    return RONDO_OK;
}

static rondo_status max_backward(const struct layer *layer, const struct layer_call *call)
{
    const double *dy = call->output_gradient;
    const uint8_t *winners = call->saved;
    double *dx = call->input_gradients[0];
    start_gradient(layer, call);
    for (int64_t i = 0; i < call->batch * shape_sample_elements(layer->output); i++)
        dx[source_element(layer, i, winners[i])] += dy[i];
    return RONDO_OK;
}

static rondo_status avg_forward(const struct layer *layer, const struct layer_call *call)
{
    const int64_t taps = window_taps(layer->config);
    const double *x = call->inputs[0];
    double *y = call->output;
    for (int64_t i = 0; i < call->batch * shape_sample_elements(layer->output); i++) {
        y[i] = 0;
        for (int64_t tap = 0; tap < taps; tap++) {
            const int64_t at = source_element(layer, i, tap);
            y[i] += at < 0 ? 0 : x[at] / (double)taps;
        }
    }
    return RONDO_OK;
}

static rondo_status avg_backward(const struct layer *layer, const struct layer_call *call)
{
    const int64_t taps = window_taps(layer->config);
    const double *dy = call->output_gradient;
    double *dx = call->input_gradients[0];
    start_gradient(layer, call);
    for (int64_t i = 0; i < call->batch * shape_sample_elements(layer->output); i++) {
        for (int64_t tap = 0; tap < taps; tap++) {
            const int64_t at = source_element(layer, i, tap);
            if (at >= 0)
                dx[at] += dy[i] / (double)taps;
        }
    }
    return RONDO_OK;
}

const struct layer_type max_pool_layer = {
    .name = "max_pool",
    .kernels = "max_pool",
    .config_bytes = sizeof(rondo_window),
    .describe = describe_max,
    .reference_forward = max_forward,
    .reference_backward = max_backward,
};

const struct layer_type avg_pool_layer = {
    .name = "avg_pool",
    .kernels = "avg_pool",
    .config_bytes = sizeof(rondo_window),
    .as_post_op = POST_OP_AVERAGE,
    .describe = describe,
    .reference_forward = avg_forward,
    .reference_backward = avg_backward,
};

const struct layer_type global_avg_pool_layer = {
    .name = "avg_pool",
    .kernels = "avg_pool",
    .config_bytes = sizeof(rondo_window),
    .as_post_op = POST_OP_AVERAGE,
    .describe = describe_global,
    .reference_forward = avg_forward,
    .reference_backward = avg_backward,
};
