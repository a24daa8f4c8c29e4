/* Resize's definition and reference. */
#include "layers/resize/resize.h"

#include "layers/post_ops.h"

#include <math.h>

static rondo_status describe(struct layer *layer)
{
    const struct resize_config *config = layer->config;
    const struct shape in = layer->inputs[0];
    layer->output =
        (struct shape){in.type, in.n, config->depth, config->height, config->width, in.c};
    if (!shape_is_possible(layer->output))
        return REFUSE("its output cannot be %s", format_sample(layer->output).text);
    layer->takes_pitch = true;
    return RONDO_OK;
}

/* Moves *at from an output's coordinate to its lower or upper input's, and returns the weight. */
static double tap(const struct layer *layer, int axis, bool upper, int64_t *at)
{
    const struct resize_config *config = layer->config;
    const int64_t in = shape_extent(layer->inputs[0], axis),
                  out = shape_extent(layer->output, axis);
    const double centre = config->align_corners
                              ? (double)*at * (double)(in - 1) / fmax((double)out - 1, 1)
                              : ((double)*at + 0.5) * (double)in / (double)out - 0.5;
    const double place = config->linear
                             ? fmin(fmax(centre, 0), (double)in - 1)
                             : resize_inputs_of(resize_rule_of(layer), in, out, *at).begin;
    *at = (int64_t)(upper ? ceil(place) : floor(place));
    return upper ? place - floor(place) : 1 - (place - floor(place));
}

/* Moves *index from an output element to one of its eight inputs, and returns the weight. */
static double corner_of(const struct layer *layer, int corner, int64_t *index)
{
    const struct shape in = layer->inputs[0];
    struct voxel at = voxel_at(layer->output, *index / in.c);
    const double weight = tap(layer, 0, corner & 4, &at.z) * tap(layer, 1, corner & 2, &at.y) *
                          tap(layer, 2, corner & 1, &at.x);
    *index = pixel_index(in, at.n, at.z, at.y, at.x) * in.c + *index % in.c;
    return weight;
}

static rondo_status reference_forward(const struct layer *layer, const struct layer_call *call)
{
    const double *x = call->inputs[0];
    double *y = call->output;
    for (int64_t i = 0; i < call->batch * shape_sample_elements(layer->output); i++) {
        y[i] = 0;
        for (int corner = 0; corner < 8; corner++) {
            int64_t source = i;
            const double weight = corner_of(layer, corner, &source);
            y[i] += weight * x[source];
        }
    }
    return RONDO_OK;
}

static rondo_status reference_backward(const struct layer *layer, const struct layer_call *call)
{
    const double *dy = call->output_gradient;
    double *dx = reference_gradient_to_add_to(layer, call, 0);
    for (int64_t i = 0; dx && i < call->batch * shape_sample_elements(layer->output); i++) {
        for (int corner = 0; corner < 8; corner++) {
            int64_t source = i;
            const double weight = corner_of(layer, corner, &source);
            dx[source] += weight * dy[i];
        }
    }
    return RONDO_OK;
}

const struct layer_type resize_layer = {
    .name = "resize",
    .kernels = "resize",
    .config_bytes = sizeof(struct resize_config),
    .describe = describe,
    .reference_forward = reference_forward,
    .reference_backward = reference_backward,
};
