/* Covering whole samples with tiles of the network's input. Neighbours overlap by at least a
 * quarter, and each answers for its half of the overlap, away from its own edge. */
#include "data/dataset/state.h"

#include "util/numeric.h"

#include <inttypes.h>

#define MOST_TILES ((int64_t)1 << 48)

struct region dataset_stored_region(const rondo_dataset *dataset, int64_t whole)
{
    const int32_t *size = dataset->file_sizes ? dataset->file_sizes + 2 * whole : NULL;
    if (dataset->store) {
        const struct place place = dataset_place(dataset, whole);
        if (!place.shard->sizes)
            return shard_region(place.shard);
        size = place.shard->sizes + 2 * place.row;
    }
    return size ? region_sized(1, size[0], size[1]) : input_region(&dataset->info);
}

struct region dataset_resized(const rondo_dataset *dataset, struct region stored)
{
    return dataset->resizes ? dataset->resized : stored;
}

struct region dataset_frame(const rondo_dataset *dataset, struct region stored)
{
    return region_pixels(dataset->frame) > 0 ? dataset->frame : dataset_resized(dataset, stored);
}

struct region dataset_to_stored(const rondo_dataset *dataset, struct region stored,
                                struct region box)
{
    const struct region resized = dataset_resized(dataset, stored);
    for (int axis = 0; axis < AXES; axis++) {
        const double scale = (double)stored.size[axis] / (double)resized.size[axis];
        const int64_t end = (int64_t)ceil((double)(box.start[axis] + box.size[axis]) * scale - 0.5);
        box.start[axis] = (int64_t)ceil((double)box.start[axis] * scale - 0.5);
        box.size[axis] = end - box.start[axis];
    }
    return box;
}

struct region dataset_stored_frame(const rondo_dataset *dataset, int64_t whole)
{
    const struct region stored = dataset_stored_region(dataset, whole);
    return dataset_to_stored(dataset, stored, dataset_frame(dataset, stored));
}

static int64_t tiles_along(int64_t length, int64_t side)
{
    return length <= side ? 1 : ceil_div(length - side, side - side / 4) + 1;
}

static int64_t count_tiles(const rondo_dataset *dataset, int64_t whole)
{
    const struct region frame = dataset_frame(dataset, dataset_stored_region(dataset, whole)),
                        input = input_region(&dataset->info);
    int64_t count = 1;
    for (int axis = 0; axis < AXES; axis++)
        count *= tiles_along(frame.size[axis], input.size[axis]);
    return count;
}

static bool is_tiled(const rondo_dataset *dataset)
{
    return dataset->dense && dataset->preprocessing.crops;
}

rondo_status dataset_lay_tiles(rondo_dataset *dataset)
{
    rondo_dataset_info *info = &dataset->info;
    info->samples = info->whole_samples;
    if (!is_tiled(dataset))
        return RONDO_OK;
    if (!info->photos) { /* so all have one size */
        if (count_tiles(dataset, 0) > MOST_TILES / info->whole_samples)
            return REFUSE("%s is past the limit of %" PRId64 " crops; give a larger --crop",
                          info->path, MOST_TILES);
        info->samples *= count_tiles(dataset, 0);
        return RONDO_OK;
    }
    free(dataset->first_tiles);
    TRY(ALLOCATE(&dataset->first_tiles, info->whole_samples + 1));
    for (int64_t i = 0; i < info->whole_samples; i++)
        dataset->first_tiles[i + 1] = dataset->first_tiles[i] + count_tiles(dataset, i);
    info->samples = dataset->first_tiles[info->whole_samples];
    return RONDO_OK;
}

/* Returns the whole sample, and leaves the tile's number within it. */
static int64_t find_whole(const rondo_dataset *dataset, int64_t *tile)
{
    const int64_t each = dataset->info.samples / dataset->info.whole_samples;
    int64_t whole = dataset->first_tiles ? 0 : *tile / each;
    for (int64_t count = dataset->info.whole_samples; dataset->first_tiles && count > 1;
         count -= count / 2) {
        if (dataset->first_tiles[whole + count / 2] <= *tile)
            whole += count / 2;
    }
    *tile -= dataset->first_tiles ? dataset->first_tiles[whole] : whole * each;
    return whole;
}

static int64_t tile_start(int64_t length, int64_t side, int64_t index)
{
    const int64_t gaps = tiles_along(length, side) - 1;
    return gaps > 0 ? share_begin(length - side, gaps, index) : 0;
}

/* Where tile `index` takes over from the one before. */
static int64_t tile_border(int64_t length, int64_t side, int64_t index)
{
    if (index == 0 || index == tiles_along(length, side))
        return index == 0 ? 0 : length;
    return (tile_start(length, side, index - 1) + side + tile_start(length, side, index)) / 2;
}

struct tile dataset_tile(const rondo_dataset *dataset, int64_t sample)
{
    const struct region input = input_region(&dataset->info);
    struct tile tile = {sample, input, input, input, {0, 0, 0}, {1, 1, 1}};
    if (!is_tiled(dataset))
        return tile;
    tile.whole = find_whole(dataset, &sample);
    tile.frame = dataset_frame(dataset, dataset_stored_region(dataset, tile.whole));
    for (int axis = AXES - 1; axis >= 0; axis--) {
        const int64_t length = tile.frame.size[axis], side = input.size[axis];
        tile.count[axis] = tiles_along(length, side);
        const int64_t index = tile.index[axis] = sample % tile.count[axis];
        const int64_t start = tile_start(length, side, index);
        sample /= tile.count[axis];
        tile.input.start[axis] = tile.frame.start[axis] + start;
        tile.own.start[axis] = tile_border(length, side, index) - start;
        tile.own.size[axis] =
            tile_border(length, side, index + 1) - tile_border(length, side, index);
    }
    return tile;
}
