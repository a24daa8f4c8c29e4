/* Packing and unpacking views in host memory. A rank on a GPU needs it too, and memory bounds its
 * speed, so it is compiled for one instruction set only. */
#include "core/parallel.h"
#include "core/view.h"
#include "util/numeric.h"

#define ALWAYS_INLINE static inline __attribute__((always_inline))

/* A tile's dense side stays in the first-level cache while the view's planes pass through it. */
enum { TILE_ELEMENTS = 4096, MIN_TILE_PIXELS = 16, PLANES_AT_ONCE = 4 };

/* Neighbouring pixels of one row. Strides are the view's. */
struct tile {
    void *viewed, *dense;
    int64_t pixels, channels, pixel_stride, channel_stride;
};

/* Callers pass constants, so that each type and direction gets loops of its own. */
struct conversion {
    rondo_type type;
    enum view_direction direction;
};

ALWAYS_INLINE void move(struct conversion how, const struct tile *tile, int64_t viewed,
                        int64_t dense)
{
    const bool packs = how.direction == VIEW_PACK;
    if (how.type == RONDO_TYPE_FP64 && packs)
        ((float *)tile->dense)[dense] = (float)((double *)tile->viewed)[viewed];
    else if (how.type == RONDO_TYPE_FP64)
        ((double *)tile->viewed)[viewed] = ((float *)tile->dense)[dense];
    else if (packs)
        memcpy((float *)tile->dense + dense, (float *)tile->viewed + viewed, sizeof(float));
    else
        memcpy((float *)tile->viewed + viewed, (float *)tile->dense + dense, sizeof(float));
}

ALWAYS_INLINE void move_run(struct conversion how, struct tile tile, int64_t viewed, int64_t dense,
                            int64_t count)
{
#pragma omp simd
    for (int64_t i = 0; i < count; i++)
        move(how, &tile, viewed + i, dense + i);
}

ALWAYS_INLINE void move_planes(struct conversion how, struct tile tile, int64_t first, int planes)
{
    for (int64_t pixel = 0; pixel < tile.pixels; pixel++) {
        for (int64_t c = first; c < first + planes; c++)
            move(how, &tile, pixel * tile.pixel_stride + c * tile.channel_stride,
                 pixel * tile.channels + c);
    }
}

ALWAYS_INLINE void move_tile(struct conversion how, struct tile tile)
{
    const bool channels_adjacent = tile.channel_stride == 1 || tile.channels == 1;
    if (channels_adjacent && tile.pixel_stride == tile.channels) {
        move_run(how, tile, 0, 0, tile.pixels * tile.channels);
    } else if (channels_adjacent && tile.channels >= PLANES_AT_ONCE) {
        for (int64_t pixel = 0; pixel < tile.pixels; pixel++)
            move_run(how, tile, pixel * tile.pixel_stride, pixel * tile.channels, tile.channels);
    } else {
        int64_t c = 0;
        for (; c + PLANES_AT_ONCE <= tile.channels; c += PLANES_AT_ONCE)
            move_planes(how, tile, c, PLANES_AT_ONCE);
        for (; c < tile.channels; c++)
            move_planes(how, tile, c, 1);
    }
}

static void copy_tile(rondo_type type, enum view_direction direction, struct tile tile)
{
    if (type == RONDO_TYPE_FP64 && direction == VIEW_PACK)
        move_tile((struct conversion){RONDO_TYPE_FP64, VIEW_PACK}, tile);
    else if (type == RONDO_TYPE_FP64)
        move_tile((struct conversion){RONDO_TYPE_FP64, VIEW_UNPACK}, tile);
    else if (direction == VIEW_PACK) /* labels have a float's size */
        move_tile((struct conversion){RONDO_TYPE_FP32, VIEW_PACK}, tile);
    else
        move_tile((struct conversion){RONDO_TYPE_FP32, VIEW_UNPACK}, tile);
}

void view_copy(const rondo_view *view, void *dense, enum view_direction direction, int threads)
{
    const int64_t *strides = view->strides, channels = view->sizes[RONDO_AXIS_CHANNELS];
    const int64_t depth = view->sizes[RONDO_AXIS_DEPTH], height = view->sizes[RONDO_AXIS_HEIGHT],
                  width = view->sizes[RONDO_AXIS_WIDTH];
    const int64_t rows = view->sizes[RONDO_AXIS_BATCH] * depth * height;
    const int64_t tile_pixels = max64(MIN_TILE_PIXELS, TILE_ELEMENTS / channels);
    const int64_t row_tiles = ceil_div(width, tile_pixels);
    PARALLEL_FOR(rows * width * channels > ELEMENTWISE_BLOCK ? threads : 1)
    for (int64_t item = 0; item < rows * row_tiles; item++) {
        const int64_t row = item / row_tiles, x = item % row_tiles * tile_pixels;
        const int64_t plane = row / height;
        const int64_t offset =
            plane / depth * strides[RONDO_AXIS_BATCH] + plane % depth * strides[RONDO_AXIS_DEPTH] +
            row % height * strides[RONDO_AXIS_HEIGHT] + x * strides[RONDO_AXIS_WIDTH];
        copy_tile(view->type, direction,
                  (struct tile){(char *)view->data + offset * view_element_bytes(view),
                                (float *)dense + (row * width + x) * channels,
                                min64(tile_pixels, width - x), channels, strides[RONDO_AXIS_WIDTH],
                                strides[RONDO_AXIS_CHANNELS]});
    }
}
