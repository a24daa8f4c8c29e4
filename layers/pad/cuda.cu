/* Padding on the GPU: a thread gathers one vector of the result. */
#include "layers/cuda/vector.cuh"

extern "C" {
#include "layers/cuda/limits.h"
#include "layers/pad/pad.h"
}

template <typename Vec>
static __global__ void pad_forward(int64_t vecs, pad_config pad, shape in, shape out, const Vec *x,
                                   Vec *y)
{
    const int64_t item = thread_item(), columns = in.c / Vec::N;
    if (item >= vecs)
        return;
    const int64_t source = pad_source_pixel(&pad, in, voxel_at(out, item / columns));
    y[item] = source < 0 ? Vec{} : x[source * columns + item % columns];
}

template <typename Vec>
static __global__ void pad_backward(int64_t vecs, pad_config pad, shape in, shape out,
                                    const Vec *dy, Vec *dx, bool accumulate)
{
    const int64_t item = thread_item(), columns = in.c / Vec::N;
    if (item >= vecs)
        return;
    const voxel at = voxel_at(in, item / columns);
    dy += item % columns;
    floats<Vec::N> sum = {};
    for (int plane = 0; plane < PAD_COPIES; plane++) {
        const int64_t z = pad_copy(&pad, in, 0, at.z, plane);
        for (int row = 0; z >= 0 && row < PAD_COPIES; row++) {
            const int64_t y = pad_copy(&pad, in, 1, at.y, row);
            for (int pixel = 0; y >= 0 && pixel < PAD_COPIES; pixel++) {
                const int64_t x = pad_copy(&pad, in, 2, at.x, pixel);
                if (x >= 0)
                    sum = sum + widen(dy[pixel_index(out, at.n, z, y, x) * columns]);
            }
        }
    }
    store_gradient(dx + item, sum, accumulate);
}

template <typename Vec>
static rondo_status forward(const struct layer *layer, const struct layer_call *call)
{
    const int64_t vecs = call->batch * shape_sample_elements(layer->output) / Vec::N;
    return LAUNCH_ITEMS(pad_forward<Vec>, layer->device, call_bytes(layer, call), vecs,
                        *(const pad_config *)layer->config, layer->inputs[0], layer->output,
                        (const Vec *)call->inputs[0], (Vec *)call->output);
}

template <typename Vec>
static rondo_status backward(const struct layer *layer, const struct layer_call *call)
{
    const pad_config pad = *(const pad_config *)layer->config;
    const shape in = layer->inputs[0], read = pad.mode == RONDO_PAD_ZEROS ? in : layer->output;
    const int64_t bytes = batch_bytes(read, call->batch) +
                          stored_bytes(batch_bytes(in, call->batch), call->accumulate[0]);
    return LAUNCH_ITEMS(pad_backward<Vec>, layer->device, bytes,
                        call->batch * shape_sample_elements(in) / Vec::N, pad, in, layer->output,
                        (const Vec *)call->output_gradient, (Vec *)call->input_gradients[0],
                        call->accumulate[0]);
}

extern "C" const struct layer_kernels pad_cuda =
    make_kernels(cuda_check_counts, PASS_FOR_VEC(forward), PASS_FOR_VEC(backward));
