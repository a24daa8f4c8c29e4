/* Add's definition and reference. */
#include "layers/add/add.h"

#include "layers/tail.h"

#include <inttypes.h>

static rondo_status describe(struct layer *layer)
{
    const struct shape a = layer->inputs[0], b = layer->inputs[1];
    if (a.h != b.h || a.w != b.w || a.c != b.c)
        return FAIL(RONDO_ERROR_INPUT,
                    "its inputs differ in shape: %" PRId64 "x%" PRId64 "x%" PRId64 " and %" PRId64
                    "x%" PRId64 "x%" PRId64,
                    a.h, a.w, a.c, b.h, b.w, b.c);
    layer->output = a;
    return RONDO_OK;
}

static rondo_status reference_forward(const struct layer *layer, const struct layer_call *call)
{
    const double *a = call->inputs[0], *b = call->inputs[1];
    double *y = call->output;
    for (int64_t i = 0; i < call->batch * shape_sample_elements(layer->output); i++)
        y[i] = a[i] + b[i];
    return RONDO_OK;
}

static rondo_status reference_backward(const struct layer *layer, const struct layer_call *call)
{
    const double *dy = call->output_gradient;
    for (int64_t i = 0; i < call->batch * shape_sample_elements(layer->output); i++) {
        reference_store_gradient(call, 0, i, dy[i]);
        reference_store_gradient(call, 1, i, dy[i]);
    }
    return RONDO_OK;
}

const struct layer_type add_layer = {
    .name = "add",
    .kernels = "add",
    .describe = describe,
    .reference_forward = reference_forward,
    .reference_backward = reference_backward,
};
