/* The input conversion on the GPU. */
#include "layers/cuda/launch_2d.cuh"
#include "layers/normalize/cuda_pixels.cuh"

extern "C" {
#include "layers/normalize/normalize.h"
}

struct channel_statistics {
    const float *mean, *std;
    float range;

    DEVICE pixel_norm of(int64_t channel) const
    {
        return {mean[channel] * range, 1 / (std[channel] * range)};
    }
};

template <typename Pixel, typename Element>
static __global__ void __launch_bounds__(BLOCK_THREADS)
    normalize(struct grid_2d grid, const Pixel *x, struct channel_statistics statistics, Element *y)
{
    const struct share share = my_share(grid);
    const pixel_norm norm = statistics.of(share.column);
    for_each_row<8>(
        grid, share, [&](int64_t at) { return x[at]; },
        [&](int64_t at, Pixel pixel) { y[at] = narrow<Element>({{norm((float)pixel)}}); });
}

/* All of forward, if the consumer applies the conversion. */
static __global__ void normalize_record(int64_t channels, struct channel_statistics statistics,
                                        pixel_norm *saved)
{
    if (thread_item() < channels)
        saved[thread_item()] = statistics.of(thread_item());
}

static struct channel_statistics statistics_of(const struct layer *layer,
                                               const struct layer_call *call)
{
    return {(const float *)call->parameters[NORMALIZE_MEAN],
            (const float *)call->parameters[NORMALIZE_STD],
            layer->inputs[0].type == DTYPE_U8 ? 255.0F : 1.0F};
}

template <typename Pixel, typename Element>
static rondo_status convert(const struct layer *layer, const struct layer_call *call)
{
    const struct grid_2d grid =
        grid_in_bands(layer->device, shape_pixels(layer->output, call->batch), layer->output.c);
    return LAUNCH_2D((normalize<Pixel, Element>), layer->device, call_bytes(layer, call), grid,
                     (const Pixel *)call->inputs[0], statistics_of(layer, call),
                     (Element *)call->output);
}

static rondo_status prepare(struct layer *layer)
{
    layer->saved_bytes = layer->output.c * (int64_t)sizeof(pixel_norm);
    return cuda_check_counts(layer);
}

static rondo_status forward(const struct layer *layer, const struct layer_call *call)
{
    if (!call->output)
        return LAUNCH_ITEMS(normalize_record, layer->device, 2 * layer->saved_bytes,
                            layer->output.c, statistics_of(layer, call), (pixel_norm *)call->saved);
    const bool bytes = layer->inputs[0].type == DTYPE_U8;
    if (layer->output.type == DTYPE_BF16)
        return (bytes ? convert<uint8_t, bf16x1> : convert<float, bf16x1>)(layer, call);
    return (bytes ? convert<uint8_t, f32x1> : convert<float, f32x1>)(layer, call);
}

extern "C" const struct layer_kernels normalize_cuda = make_kernels(prepare, forward, nullptr);
