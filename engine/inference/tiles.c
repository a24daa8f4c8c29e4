#include "engine/inference/tiles.h"

#include "util/memory.h"
#include "util/numeric.h"

#include <stdlib.h>

enum { LEAST_BLOCK_SIDE = 4 }; /* below which the halo would be most of the work */

static int64_t raster_place(const int64_t *size, const int64_t *at)
{
    return (at[0] * size[1] + at[1]) * size[2] + at[2];
}

static void raster_point(struct region region, int64_t place, int64_t *at)
{
    for (int axis = AXES - 1; axis >= 0; axis--) {
        at[axis] = region.start[axis] + place % region.size[axis];
        place /= region.size[axis];
    }
}

static int64_t tile_at(const struct block *block, const int64_t *at)
{
    return block->first_tile + raster_place(block->grid, at);
}

/* How many places after a tile its last neighbour comes. */
static int64_t reach_in(const int64_t *size)
{
    return raster_place(size, (const int64_t[]){size[0] > 1, size[1] > 1, size[2] > 1});
}

static int64_t ring_for(const int64_t *size)
{
    return min64(2 * reach_in(size) + 1, size[0] * size[1] * size[2]);
}

/* ---- Planning */

/* Into how many blocks to cut a sample's grid along each axis. */
static void choose_cuts(const int64_t *grid, int64_t sharers, int64_t most_ring, int64_t *cuts)
{
    cuts[0] = cuts[1] = cuts[2] = 1;
    for (;;) {
        int64_t side[AXES], with_halo[AXES];
        for (int axis = 0; axis < AXES; axis++) {
            side[axis] = ceil_div(grid[axis], cuts[axis]);
            with_halo[axis] = min64(grid[axis], side[axis] + 2);
        }
        const bool too_few = cuts[0] * cuts[1] * cuts[2] < sharers;
        /* The ring holds two layers across the first axis, whatever its length. */
        int longest = too_few ? 0 : grid[0] > 1 ? 1 : 2;
        for (int axis = longest; axis < AXES; axis++)
            longest = side[axis] > side[longest] ? axis : longest;
        if (too_few ? side[longest] == 1
                    : ring_for(with_halo) <= most_ring || side[longest] <= LEAST_BLOCK_SIDE)
            return;
        cuts[longest]++;
    }
}

static rondo_status add_block(struct tiler *tiler, struct block block)
{
    for (int axis = 0; axis < AXES; axis++) {
        const int64_t end =
            min64(block.grid[axis], block.own.start[axis] + block.own.size[axis] + 1);
        block.computed.start[axis] = max64(0, block.own.start[axis] - 1);
        block.computed.size[axis] = end - block.computed.start[axis];
    }
    TRY(GROW(&tiler->blocks, tiler->block_count));
    tiler->blocks[tiler->block_count++] = block;
    tiler->tile_count += region_pixels(block.own);
    tiler->ring_tiles = max64(tiler->ring_tiles, ring_for(block.computed.size));
    const int64_t row = block.computed.size[AXIS_WIDTH];
    for (int64_t place = 0; place < region_pixels(block.computed); place += row) {
        int64_t at[AXES];
        raster_point(block.computed, place, at);
        TRY(scan_add(tiler->scan, (struct sample_range){tile_at(&block, at), row}));
    }
    return RONDO_OK;
}

/* Adds one sharer's blocks of the sample that begins with this tile. */
static rondo_status add_sample(struct tiler *tiler, int64_t first_tile, int64_t sharer,
                               int64_t most_ring)
{
    struct block block = {.first_tile = first_tile};
    struct region cuts = {0};
    memcpy(block.grid, dataset_tile(tiler->scan->data, first_tile).count, sizeof block.grid);
    choose_cuts(block.grid, tiler->sharers, most_ring, cuts.size);
    const int64_t end = share_begin(region_pixels(cuts), tiler->sharers, sharer + 1);
    for (int64_t i = share_begin(region_pixels(cuts), tiler->sharers, sharer); i < end; i++) {
        int64_t at[AXES];
        raster_point(cuts, i, at);
        for (int axis = 0; axis < AXES; axis++) {
            const int64_t length = block.grid[axis], parts = cuts.size[axis];
            block.own.start[axis] = share_begin(length, parts, at[axis]);
            block.own.size[axis] = share_begin(length, parts, at[axis] + 1) - block.own.start[axis];
        }
        TRY(add_block(tiler, block));
    }
    return RONDO_OK;
}

/* The first tile from `number` on that begins a sample, or else the end of the data. */
static int64_t next_sample(const struct scan *scan, int64_t number)
{
    if (number >= scan->samples)
        return scan->samples;
    const struct tile tile = dataset_tile(scan->data, number);
    const int64_t place = raster_place(tile.count, tile.index);
    return place == 0 ? number : number - place + tile.count[0] * tile.count[1] * tile.count[2];
}

/* A sample goes to the rank whose even share of the tiles it begins in, unless ranks share each. */
static rondo_status plan(struct tiler *tiler, int ranks, int rank, int64_t most_ring)
{
    const struct scan *scan = tiler->scan;
    const int64_t samples = rondo_dataset_describe(scan->data)->whole_samples;
    tiler->sharers = max64(1, ranks / samples);
    int64_t first = 0;
    if (ranks >= samples) {
        for (int64_t i = 0; i < rank / tiler->sharers; i++)
            first = next_sample(scan, first + 1);
        return first < scan->samples ? add_sample(tiler, first, rank % tiler->sharers, most_ring)
                                     : RONDO_OK;
    }
    for (first = next_sample(scan, share_begin(scan->samples, ranks, rank));
         first < share_begin(scan->samples, ranks, rank + 1); first = next_sample(scan, first + 1))
        TRY(add_sample(tiler, first, 0, most_ring));
    return RONDO_OK;
}

rondo_status tiler_open(struct scan *scan, int64_t ring_bytes, struct tiler *tiler)
{
    const rondo_model_info *model = &scan->inference.model->info;
    const rondo_group *group = scan->inference.model->context->group;
    *tiler = (struct tiler){.scan = scan,
                            .ring_tiles = 1,
                            .output_bytes = model->outputs * (int64_t)sizeof(float),
                            .target_bytes = scan->prefetcher.options.target_bytes};
    const int64_t each = tiler->output_bytes + tiler->target_bytes;
    TRY(plan(tiler, rondo_group_size(group), rondo_group_rank(group), ring_bytes / each));
    TRY(allocate_zeroed((void **)&tiler->ring, tiler->ring_tiles, (size_t)each));
    TRY(ALLOCATE(&tiler->weights, 3 * (model->depth + model->height + model->width)));
    return ALLOCATE(&tiler->blended, model->outputs);
}

void tiler_close(struct tiler *tiler)
{
    free(tiler->blocks);
    free(tiler->ring);
    free(tiler->blended);
    free(tiler->weights);
    *tiler = (struct tiler){0};
}

/* ---- Blending */

static char *ring_slot(const struct tiler *tiler, int64_t place)
{
    return tiler->ring + place % tiler->ring_tiles * (tiler->output_bytes + tiler->target_bytes);
}

/* Along one axis: the tile before, the tile itself and the next, as the tile itself sees them. */
struct neighbours {
    int64_t side;
    int64_t begin[3], end[3], shift[3]; /* pixel x of the tile is their x - shift */
    const float *weights[3];            /* [side] each, which add up to 1 */
};

static struct neighbours find_neighbours(const struct tiler *tiler, const int64_t *at, int axis,
                                         float *weights)
{
    const struct block *block = &tiler->blocks[tiler->block];
    const struct region own = dataset_tile(tiler->scan->data, tile_at(block, at)).input;
    const int64_t side = own.size[axis];
    struct neighbours found = {.side = side};
    memset(weights, 0, 3 * (size_t)side * sizeof *weights);
    for (int i = 0; i < 3; i++) {
        int64_t other[AXES] = {at[0], at[1], at[2]};
        other[axis] += i - 1;
        found.weights[i] = weights + i * side;
        if (other[axis] < 0 || other[axis] == block->grid[axis])
            continue;
        const int64_t shift = found.shift[i] =
            dataset_tile(tiler->scan->data, tile_at(block, other)).input.start[axis] -
            own.start[axis];
        found.begin[i] = max64(0, shift);
        found.end[i] = min64(side, side + shift);
        for (int64_t x = found.begin[i]; x < found.end[i]; x++)
            weights[i * side + x] = (float)min64(x - shift + 1, side - (x - shift));
    }
    for (int64_t x = 0; x < side; x++) {
        const float sum = weights[x] + weights[side + x] + weights[2 * side + x];
        for (int i = 0; i < 3; i++)
            weights[i * side + x] /= sum;
    }
    return found;
}

/* `which` picks one of the three along each axis. */
static void add_neighbour(const struct neighbours *along, const int64_t *which, int64_t channels,
                          const float *outputs, float *blended)
{
    const struct neighbours *d = along, *h = along + 1, *w = along + 2;
    const int64_t i = which[0], j = which[1], k = which[2];
    const int64_t shift =
        ((d->shift[i] * h->side + h->shift[j]) * w->side + w->shift[k]) * channels;
    for (int64_t z = d->begin[i]; z < d->end[i]; z++) {
        for (int64_t y = h->begin[j]; y < h->end[j]; y++) {
            for (int64_t x = w->begin[k]; x < w->end[k]; x++) {
                const float weight = d->weights[i][z] * h->weights[j][y] * w->weights[k][x];
                const int64_t at = ((z * h->side + y) * w->side + x) * channels;
                for (int64_t c = at; c < at + channels; c++)
                    blended[c] += weight * outputs[c - shift];
            }
        }
    }
}

static const float *blend(const struct tiler *tiler, const int64_t *at, int64_t place)
{
    const int64_t *size = tiler->blocks[tiler->block].computed.size;
    if (reach_in(size) == 0)
        return (const float *)ring_slot(tiler, place);
    struct neighbours along[AXES];
    float *weights = tiler->weights;
    for (int axis = 0; axis < AXES; axis++) {
        along[axis] = find_neighbours(tiler, at, axis, weights);
        weights += 3 * along[axis].side;
    }
    memset(tiler->blended, 0, (size_t)tiler->output_bytes);
    const struct region around = region_sized(3, 3, 3);
    for (int64_t i = 0; i < region_pixels(around); i++) {
        int64_t which[AXES], step[AXES];
        raster_point(around, i, which);
        bool exists = true;
        for (int axis = 0; axis < AXES; axis++) {
            exists &= along[axis].end[which[axis]] > 0;
            step[axis] = which[axis] - 1;
        }
        if (exists)
            add_neighbour(along, which, tiler->scan->inference.model->info.classes,
                          (const float *)ring_slot(tiler, place + raster_place(size, step)),
                          tiler->blended);
    }
    return tiler->blended;
}

static rondo_status compute_next(struct tiler *tiler)
{
    struct scanned next;
    TRY(scan_next_sample(tiler->scan, &next));
    char *slot = ring_slot(tiler, tiler->computed++);
    memcpy(slot, next.outputs, (size_t)tiler->output_bytes);
    if (next.targets)
        memcpy(slot + tiler->output_bytes, next.targets, (size_t)tiler->target_bytes);
    return RONDO_OK;
}

static bool is_within(struct region region, const int64_t *at)
{
    bool within = true;
    for (int axis = 0; axis < AXES; axis++)
        within &=
            at[axis] >= region.start[axis] && at[axis] < region.start[axis] + region.size[axis];
    return within;
}

rondo_status tiler_next(struct tiler *tiler, struct scanned *tile)
{
    for (; tiler->block < tiler->block_count; tiler->block++) {
        const struct block *block = &tiler->blocks[tiler->block];
        const int64_t places = region_pixels(block->computed);
        while (tiler->finished < places) {
            const int64_t place = tiler->finished++;
            while (tiler->computed < min64(places, place + reach_in(block->computed.size) + 1))
                TRY(compute_next(tiler));
            int64_t at[AXES];
            raster_point(block->computed, place, at);
            if (!is_within(block->own, at))
                continue;
            *tile = (struct scanned){tile_at(block, at), blend(tiler, at, place),
                                     ring_slot(tiler, place) + tiler->output_bytes};
            return RONDO_OK;
        }
        tiler->computed = tiler->finished = 0;
    }
    tiler->block = 0;
    *tile = (struct scanned){.sample = -1};
    return RONDO_OK;
}
