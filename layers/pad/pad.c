/* Padding's definition and reference. */
#include "layers/pad/pad.h"

#include "layers/post_ops.h"
#include "util/numeric.h"

#include <inttypes.h>

static rondo_status check_axis(const struct pad_config *pad, int axis, int64_t size)
{
    static const char *const names[] = {"depth", "height", "width"};
    const int before = pad->before[axis], after = pad->after[axis];
    const int64_t most = pad->mode == RONDO_PAD_REFLECT     ? size - 1
                         : pad->mode == RONDO_PAD_CIRCULAR  ? size
                         : pad->mode == RONDO_PAD_REPLICATE ? 1
                                                            : INT32_MAX;
    if (min64(before, after) < 0 || max64(before, after) > most)
        return REFUSE("this mode pads a %s of %" PRId64 " by 0 to %" PRId64 ", not by %d and %d",
                      names[axis], size, most, before, after);
    return RONDO_OK;
}

static rondo_status describe(struct layer *layer)
{
    const struct pad_config *pad = layer->config;
    const struct shape in = layer->inputs[0];
    if ((unsigned)pad->mode > RONDO_PAD_REPLICATE)
        return REFUSE("%d is not a rondo_pad_mode", (int)pad->mode);
    int64_t sizes[3];
    for (int axis = 0; axis < 3; axis++) {
        TRY(check_axis(pad, axis, shape_extent(in, axis)));
        sizes[axis] = shape_extent(in, axis) + pad->before[axis] + pad->after[axis];
    }
    layer->output = (struct shape){in.type, in.n, sizes[0], sizes[1], sizes[2], in.c};
    if (!shape_is_possible(layer->output))
        return REFUSE("its output cannot be %s", format_sample(layer->output).text);
    return RONDO_OK;
}

/* The element that the output's element `index` copies; negative for a zero. */
static int64_t source(const struct layer *layer, int64_t index)
{
    const struct shape in = layer->inputs[0];
    return pad_source_pixel(layer->config, in, voxel_at(layer->output, index / in.c)) * in.c +
           index % in.c;
}

static rondo_status reference_forward(const struct layer *layer, const struct layer_call *call)
{
    const double *x = call->inputs[0];
    double *y = call->output;
    for (int64_t i = 0; i < call->batch * shape_sample_elements(layer->output); i++)
        y[i] = source(layer, i) < 0 ? 0 : x[source(layer, i)];
    return RONDO_OK;
}

static rondo_status reference_backward(const struct layer *layer, const struct layer_call *call)
{
    const double *dy = call->output_gradient;
    double *dx = reference_gradient_to_add_to(layer, call, 0);
    for (int64_t i = 0; dx && i < call->batch * shape_sample_elements(layer->output); i++) {
        if (source(layer, i) >= 0)
            dx[source(layer, i)] += dy[i];
    }
    return RONDO_OK;
}

const struct layer_type pad_layer = {
    .name = "pad",
    .kernels = "pad",
    .config_bytes = sizeof(struct pad_config),
    .describe = describe,
    .reference_forward = reference_forward,
    .reference_backward = reference_backward,
};
