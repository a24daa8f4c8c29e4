#include "core/parallel.h"
#include "core/simd.h"
#include "layers/flatten/flatten.h"

/* Turns each sample's [columns][rows] into [rows][columns]. */
static rondo_status transpose(const struct layer *layer, int64_t batch, int64_t rows,
                              const float *from, float *to, bool accumulate)
{
    const int64_t columns = layer->output.c / rows;
    PARALLEL_FOR(layer->device->threads)
    for (int64_t row = 0; row < batch * rows; row++) {
        const float *source = from + row / rows * layer->output.c + row % rows;
        float *target = to + row * columns;
        for (int64_t i = 0; i < columns; i++)
            target[i] = accumulate ? target[i] + source[i * rows] : source[i * rows];
    }
    return RONDO_OK;
}

static rondo_status forward(const struct layer *layer, const struct layer_call *call)
{
    return transpose(layer, call->batch, layer->inputs[0].c, call->inputs[0], call->output, false);
}

static rondo_status backward(const struct layer *layer, const struct layer_call *call)
{
    return transpose(layer, call->batch, shape_pixels(layer->inputs[0], 1), call->output_gradient,
                     call->input_gradients[0], call->accumulate[0]);
}

const struct layer_kernels PER_ISA(flatten_cpu) = {.forward = forward, .backward = backward};
