/* The pooling layers' definitions and references. */
#include "layers/pool/pool.h"

#include "layers/post_ops.h"

#include <inttypes.h>
#include <math.h>

/* Each window must have a tap on the input. */
static rondo_status describe(struct layer *layer)
{
    struct pool_config *config = layer->config;
    const struct window *window = &config->window;
    TRY(window_check(&config->window, layer->inputs[0]));
    TRY(window_output(window, config->ceil_mode, layer->inputs[0], &layer->output));
    for (int axis = 0; axis < AXES; axis++) {
        const int64_t padding = max64(window->before[axis], window->after[axis]);
        if (padding >= window_span(window, axis))
            return REFUSE("padding %" PRId64 " would hold a whole kernel of %" PRId64, padding,
                          window_span(window, axis));
        if (window->kernel[axis] > 1 &&
            window->dilation[axis] > shape_extent(layer->inputs[0], axis))
            return REFUSE("a dilation of %d steps over the input's whole %s",
                          window->dilation[axis], axis_name(axis));
    }
    return layer_check_size(layer->output);
}

static rondo_status describe_global(struct layer *layer)
{
    *(struct pool_config *)layer->config =
        (struct pool_config){.window = window_over_all(&layer->inputs[0])};
    return describe(layer);
}

static rondo_status describe_max(struct layer *layer)
{
    TRY(describe(layer));
    if (window_taps(pool_window_of(layer)) > MAX_POOL_MAX_TAPS)
        return REFUSE("a window of %" PRId64 " pixels is past the limit of %d",
                      window_taps(pool_window_of(layer)), MAX_POOL_MAX_TAPS);
    /* The winning taps, as uint8 in the shape of the output, unless a back end packs them. */
    layer->saved_bytes =
        layer->training ? layer->output.n * shape_sample_elements(layer->output) : 0;
    return RONDO_OK;
}

/* The index in x of one tap of output element `index`, or -1 in the padding. */
static int64_t source_element(const struct layer *layer, int64_t index, int64_t tap)
{
    const int64_t channels = layer->output.c;
    const int64_t pixel = window_source(pool_window_of(layer), layer->inputs[0], layer->output,
                                        index / channels, tap);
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
        for (int64_t tap = 0; tap < window_taps(pool_window_of(layer)); tap++) {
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

/* Of the average that is output element `index`. */
static double divisor_of(const struct layer *layer, int64_t index)
{
    const struct window *window = pool_window_of(layer);
    const struct voxel place = voxel_at(layer->output, index / layer->output.c);
    const int64_t outputs[AXES] = {place.z, place.y, place.x};
    double divisor = 1;
    for (int axis = 0; axis < AXES; axis++) {
        const struct counted_range range = pool_counted_range(layer, axis);
        int64_t at = window_origin(window, axis, outputs[axis]), counted = 0;
        for (int tap = 0; tap < window->kernel[axis]; tap++, at += window->dilation[axis])
            counted += at >= range.begin && at < range.end;
        divisor *= (double)counted;
    }
    return divisor;
}

static rondo_status avg_forward(const struct layer *layer, const struct layer_call *call)
{
    const int64_t taps = window_taps(pool_window_of(layer));
    const double *x = call->inputs[0];
    double *y = call->output;
    for (int64_t i = 0; i < call->batch * shape_sample_elements(layer->output); i++) {
        y[i] = 0;
        const double divisor = divisor_of(layer, i);
        for (int64_t tap = 0; tap < taps; tap++) {
            const int64_t at = source_element(layer, i, tap);
            y[i] += at < 0 ? 0 : x[at] / divisor;
        }
    }
    return RONDO_OK;
}

static rondo_status avg_backward(const struct layer *layer, const struct layer_call *call)
{
    const int64_t taps = window_taps(pool_window_of(layer));
    const double *dy = call->output_gradient;
    double *dx = call->input_gradients[0];
    start_gradient(layer, call);
    for (int64_t i = 0; i < call->batch * shape_sample_elements(layer->output); i++) {
        const double divisor = divisor_of(layer, i);
        for (int64_t tap = 0; tap < taps; tap++) {
            const int64_t at = source_element(layer, i, tap);
            if (at >= 0)
                dx[at] += dy[i] / divisor;
        }
    }
    return RONDO_OK;
}

const struct layer_type max_pool_layer = {
    .name = "max_pool",
    .kernels = "max_pool",
    .config_bytes = sizeof(struct pool_config),
    .describe = describe_max,
    .reference_forward = max_forward,
    .reference_backward = max_backward,
};

const struct layer_type avg_pool_layer = {
    .name = "avg_pool",
    .kernels = "avg_pool",
    .config_bytes = sizeof(struct pool_config),
    .as_post_op = POST_OP_AVERAGE,
    .describe = describe,
    .reference_forward = avg_forward,
    .reference_backward = avg_backward,
};

const struct layer_type global_avg_pool_layer = {
    .name = "avg_pool",
    .kernels = "avg_pool",
    .config_bytes = sizeof(struct pool_config),
    .as_post_op = POST_OP_AVERAGE,
    .describe = describe_global,
    .reference_forward = avg_forward,
    .reference_backward = avg_backward,
};
