/* Sizing a launch's operands, for the device's count of bytes moved. An operand counts once if it
 * is read and once if it is written, however many threads reach it. */
#ifndef LAYERS_CUDA_TRAFFIC_H
#define LAYERS_CUDA_TRAFFIC_H

#include "layers/layer.h"
#include "layers/window.h"
#include "util/numeric.h"

#include <rondo/graph.h>

static inline int64_t float_bytes(int64_t count)
{
    return count * dtype_bytes(DTYPE_F32);
}

static inline int64_t batch_bytes(struct shape shape, int64_t batch)
{
    shape.n = batch;
    return shape_bytes(shape);
}

/* Of a result, which is also read if it is added to. */
static inline int64_t stored_bytes(int64_t bytes, bool accumulate)
{
    return accumulate ? 2 * bytes : bytes;
}

/* Of the part of an input that lies under a window's taps, which a stride may skip most of. */
static inline int64_t bytes_under_window(const rondo_window *window, struct shape input,
                                         struct shape output, int64_t batch)
{
    const int *kernel = window->kernel, *stride = window->stride;
    if (kernel[0] < stride[0])
        input.h = min64(input.h, output.h * kernel[0]);
    if (kernel[1] < stride[1])
        input.w = min64(input.w, output.w * kernel[1]);
    return batch_bytes(input, batch);
}

/* Of all the activations and gradients in a call, for a pass that is one kernel. */
static inline int64_t call_bytes(const struct layer *layer, const struct layer_call *call)
{
    const int64_t output = batch_bytes(layer->output, call->batch);
    int64_t bytes = (call->output ? output : 0) + (call->output_gradient ? output : 0);
    for (int i = 0; i < layer->input_count; i++) {
        const int64_t input = batch_bytes(layer->inputs[i], call->batch);
        bytes += call->inputs[i] ? input : 0;
        bytes += call->input_gradients[i] ? stored_bytes(input, call->accumulate[i]) : 0;
    }
    return bytes;
}

#endif
