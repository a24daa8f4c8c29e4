/* Flatten on the GPU. */
#include "layers/cuda/vector.cuh"

/* Turns each sample's [columns][rows] into [rows][columns]. */
template <typename Element>
static __global__ void flatten(int64_t count, int64_t rows, int64_t columns, const Element *from,
                               Element *to, bool accumulate)
{
    const int64_t at = thread_item(), within = at % (rows * columns);
    if (at < count)
        store_gradient(to + at,
                       widen(from[at - within + within % columns * rows + within / columns]),
                       accumulate);
}

template <typename Element>
static rondo_status transpose(const struct layer *layer, int64_t batch, int64_t rows,
                              const void *from, void *to, bool accumulate)
{
    const int64_t bytes = batch_bytes(layer->output, batch);
    return LAUNCH_ITEMS(flatten<Element>, layer->device, bytes + stored_bytes(bytes, accumulate),
                        batch * layer->output.c, rows, layer->output.c / rows,
                        (const Element *)from, (Element *)to, accumulate);
}

static rondo_status forward(const struct layer *layer, const struct layer_call *call)
{
    const struct shape in = layer->inputs[0];
    return FOR_ELEMENT(in.type, transpose)(layer, call->batch, in.c, call->inputs[0], call->output,
                                           false);
}

static rondo_status backward(const struct layer *layer, const struct layer_call *call)
{
    const struct shape in = layer->inputs[0];
    return FOR_ELEMENT(in.type, transpose)(layer, call->batch, shape_pixels(in, 1),
                                           call->output_gradient, call->input_gradients[0],
                                           call->accumulate[0]);
}

extern "C" const struct layer_kernels flatten_cuda = make_kernels(nullptr, forward, backward);
