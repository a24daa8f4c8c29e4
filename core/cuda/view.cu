/* Packing and unpacking views in a GPU's memory. A block moves a tile of pixels x channels through
 * shared memory, so that neighbouring threads touch neighbouring addresses on both sides. */
#include "core/cuda/launch.cuh"

extern "C" {
#include "core/view.h"
#include "util/numeric.h"
}

constexpr int THREADS = 256, TILE_ELEMENTS = 1024, MAX_TILE_CHANNELS = 32;

struct tiling {
    int64_t pixels, channel_tiles; /* of the whole batch */
    int tile_pixels, tile_channels;
};

static __device__ __forceinline__ int64_t pixel_offset(const rondo_view &view, int64_t pixel)
{
    int64_t offset = 0;
    for (int axis = RONDO_AXIS_WIDTH; axis >= RONDO_AXIS_DEPTH; axis--) {
        offset += pixel % view.sizes[axis] * view.strides[axis];
        pixel /= view.sizes[axis];
    }
    return offset + pixel * view.strides[RONDO_AXIS_BATCH];
}

/* Calls visit(place in shared memory, pixel, channel) for this thread's part of the tile. */
template <typename Visit>
static __device__ __forceinline__ void for_tile(const tiling &tiles, int64_t channels,
                                                bool along_channels, Visit visit)
{
    const int64_t first_pixel = blockIdx.x / tiles.channel_tiles * tiles.tile_pixels;
    const int64_t first_channel = blockIdx.x % tiles.channel_tiles * tiles.tile_channels;
    const int pitch = tiles.tile_channels | 1; /* odd, so that a column meets every bank */
    for (int i = threadIdx.x; i < tiles.tile_pixels * tiles.tile_channels; i += THREADS) {
        const int pixel = along_channels ? i / tiles.tile_channels : i % tiles.tile_pixels;
        const int channel = along_channels ? i % tiles.tile_channels : i / tiles.tile_pixels;
        if (first_pixel + pixel < tiles.pixels && first_channel + channel < channels)
            visit(pixel * pitch + channel, first_pixel + pixel, first_channel + channel);
    }
}

template <typename Viewed, typename Dense>
static __global__ void copy_tiles(rondo_view view, Dense *dense, tiling tiles, bool packs)
{
    __shared__ Dense tile[TILE_ELEMENTS * 3 / 2]; /* two channels have a pitch of three */
    const int64_t channels = view.sizes[RONDO_AXIS_CHANNELS];
    const int64_t channel_stride = view.strides[RONDO_AXIS_CHANNELS];
    const auto viewed = [&](int64_t pixel, int64_t channel) {
        return (Viewed *)view.data + pixel_offset(view, pixel) + channel * channel_stride;
    };
    for_tile(tiles, channels, !packs || channel_stride == 1, [&](int at, int64_t pixel, int64_t c) {
        tile[at] = packs ? (Dense)*viewed(pixel, c) : dense[pixel * channels + c];
    });
    __syncthreads();
    for_tile(tiles, channels, packs || channel_stride == 1, [&](int at, int64_t pixel, int64_t c) {
        if (packs)
            dense[pixel * channels + c] = tile[at];
        else
            *viewed(pixel, c) = tile[at];
    });
}

template <typename Viewed, typename Dense>
static rondo_status launch(struct device *device, const rondo_view *view, void *dense, bool packs)
{
    const int64_t channels = view->sizes[RONDO_AXIS_CHANNELS];
    const int tile_channels = (int)min64(channels, MAX_TILE_CHANNELS);
    const tiling tiles = {view->sizes[RONDO_AXIS_BATCH] * view_sample_pixels(view),
                          ceil_div(channels, tile_channels), TILE_ELEMENTS / tile_channels,
                          tile_channels};
    const int64_t blocks = ceil_div(tiles.pixels, tiles.tile_pixels) * tiles.channel_tiles;
    const int64_t bytes = tiles.pixels * channels * (int64_t)(sizeof(Viewed) + sizeof(Dense));
    return LAUNCH((copy_tiles<Viewed, Dense>), (unsigned)blocks, THREADS, 0,
                  cuda_stream_moving(device, bytes), *view, (Dense *)dense, tiles, packs);
}

static rondo_status copy(struct device *device, const rondo_view *view, void *dense,
                         enum view_direction direction)
{
    /* Floats move as their bits. */
    const auto run =
        view->type == RONDO_TYPE_FP64 ? launch<double, float> : launch<int32_t, int32_t>;
    return run(device, view, dense, direction == VIEW_PACK);
}

static rondo_status find_owner(struct device *device, const void *address, enum memory_owner *owner)
{
    cudaPointerAttributes attributes;
    cuda_device_of(device); /* selects it, so that the query starts no other GPU */
    TRY(CUDA_CALL(cudaPointerGetAttributes(&attributes, address)));
    if (attributes.type == cudaMemoryTypeDevice)
        *owner = attributes.device == device->ordinal ? OWNER_THIS_GPU : OWNER_OTHER_GPU;
    else
        *owner = attributes.type == cudaMemoryTypeManaged ? OWNER_THIS_GPU : OWNER_HOST;
    return RONDO_OK;
}

extern "C" const struct view_kernels view_cuda = {find_owner, copy};
