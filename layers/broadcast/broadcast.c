/* The definitions and references of broadcast add and multiply. */
#include "layers/broadcast/broadcast.h"

#include "layers/post_ops.h"
#include "util/numeric.h"

static bool fit(int64_t a, int64_t b)
{
    return a == b || a == 1 || b == 1;
}

static rondo_status describe(struct layer *layer)
{
    const struct shape a = layer->inputs[0], b = layer->inputs[1];
    if (!fit(a.d, b.d) || !fit(a.h, b.h) || !fit(a.w, b.w) || !fit(a.c, b.c))
        return REFUSE("its inputs are %s and %s, but on each axis they must agree or one must be 1",
                      format_sample(a).text, format_sample(b).text);
    layer->output = (struct shape){
        a.type, a.n, max64(a.d, b.d), max64(a.h, b.h), max64(a.w, b.w), max64(a.c, b.c)};
    if (!shape_is_possible(layer->output))
        return REFUSE("its output cannot be %s", format_sample(layer->output).text);
    *(bool *)layer->config = layer->type == &multiply_layer;
    layer->backward_reads_input[0] = layer->backward_reads_input[1] = broadcast_multiplies(layer);
    return RONDO_OK;
}

/* The element of an input that the output's element `index` reads. */
static int64_t source(const struct layer *layer, int input, int64_t index)
{
    const struct shape in = layer->inputs[input], out = layer->output;
    const struct voxel at = voxel_at(out, index / out.c);
    return pixel_index(in, at.n, at.z % in.d, at.y % in.h, at.x % in.w) * in.c + index % in.c;
}

static rondo_status reference_forward(const struct layer *layer, const struct layer_call *call)
{
    const double *first = call->inputs[0], *second = call->inputs[1];
    double *y = call->output;
    for (int64_t i = 0; i < call->batch * shape_sample_elements(layer->output); i++) {
        const double a = first[source(layer, 0, i)], b = second[source(layer, 1, i)];
        y[i] = broadcast_multiplies(layer) ? a * b : a + b;
    }
    return RONDO_OK;
}

static rondo_status reference_backward(const struct layer *layer, const struct layer_call *call)
{
    const double *dy = call->output_gradient;
    for (int input = 0; input < 2; input++) {
        const double *other = call->inputs[1 - input];
        double *dx = reference_gradient_to_add_to(layer, call, input);
        for (int64_t i = 0; dx && i < call->batch * shape_sample_elements(layer->output); i++)
            dx[source(layer, input, i)] +=
                dy[i] * (broadcast_multiplies(layer) ? other[source(layer, 1 - input, i)] : 1);
    }
    return RONDO_OK;
}

#define BROADCAST_FIELDS                                                        \
    .kernels = "broadcast", .config_bytes = sizeof(bool), .describe = describe, \
    .reference_forward = reference_forward, .reference_backward = reference_backward
const struct layer_type broadcast_add_layer = {"broadcast_add", BROADCAST_FIELDS};
const struct layer_type multiply_layer = {"multiply", BROADCAST_FIELDS};
