/* The input conversion on the GPU. */
#include "layers/cuda_sweep.cuh"

extern "C" {
#include "layers/normalize/normalize.h"
}

template <typename Pixel, typename Element>
static __global__ void __launch_bounds__(BLOCK_THREADS)
    normalize(struct sweep sweep, const Pixel *x, const float *means, const float *stds, Element *y)
{
    constexpr float RANGE = sizeof(Pixel) == 1 ? 255 : 1;
    const struct share share = my_share(sweep);
    const float mean = means[share.column] * RANGE, scale = 1 / (stds[share.column] * RANGE);
    for_each_row<8>(
        sweep, share, [&](int64_t at) { return x[at]; },
        [&](int64_t at, Pixel pixel) {
            y[at] = narrow<Element>({{((float)pixel - mean) * scale}});
        });
}

template <typename Pixel, typename Element>
static rondo_status convert(const struct layer *layer, const struct layer_call *call)
{
    const struct sweep sweep =
        sweep_in_bands(layer->device, shape_pixels(layer->output, call->batch), layer->output.c);
    return LAUNCH_SWEEP((normalize<Pixel, Element>), layer->device, call_bytes(layer, call), sweep,
                        (const Pixel *)call->inputs[0],
                        (const float *)call->parameters[NORMALIZE_MEAN],
                        (const float *)call->parameters[NORMALIZE_STD], (Element *)call->output);
}

static rondo_status forward(const struct layer *layer, const struct layer_call *call)
{
    const bool bytes = layer->inputs[0].type == DTYPE_U8;
    if (layer->output.type == DTYPE_BF16)
        return (bytes ? convert<uint8_t, bf16x1> : convert<float, bf16x1>)(layer, call);
    return (bytes ? convert<uint8_t, f32x1> : convert<float, f32x1>)(layer, call);
}

extern "C" const struct layer_kernels normalize_cuda =
    make_kernels(cuda_check_counts, forward, nullptr);
