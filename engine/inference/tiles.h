/* The outputs of a dense task, whose samples the data set covers with overlapping tiles.
 *
 * Where tiles overlap, their outputs are blended, with weights that fall linearly from a tile's
 * centre to its edges. So a tile is finished once its neighbours have been computed. A rank goes
 * through a *block* of tiles in raster order, with a halo of one tile around it, and keeps the
 * latest in a ring. A block is a whole sample, unless the ring would be too large, or there are
 * more ranks than samples. A tile's blend does not depend on the blocks. */
#ifndef ENGINE_INFERENCE_TILES_H
#define ENGINE_INFERENCE_TILES_H

#include "data/dataset/dataset.h"
#include "engine/inference/scan.h"

#define TILE_RING_BYTES ((int64_t)1 << 30)

/* Its regions count tiles, in its sample's grid. */
struct block {
    int64_t first_tile; /* of the sample */
    int64_t grid[AXES];
    struct region own, computed;
};

struct tiler {
    struct scan *scan;
    int64_t sharers; /* the neighbouring ranks that have a part each of one sample; usually 1 */
    struct block *blocks;
    int64_t block_count, tile_count; /* of this rank, without the halos */

    int64_t block, computed, finished; /* where it is: a block, and places in its `computed` */
    int64_t ring_tiles, output_bytes, target_bytes;
    char *ring;     /* place p has its outputs and then its targets at p % ring_tiles */
    float *blended; /* [outputs] */
    float *weights; /* for each axis in turn, [3][side]: of the tile before, this and the next */
};

/* Adds this rank's tiles to a scan that has no samples yet. The ring stays within `ring_bytes` if
 * blocks of a few tiles a side do. Close it also after a failure. */
rondo_status tiler_open(struct scan *scan, int64_t ring_bytes, struct tiler *tiler);

/* This rank's next finished tile. After the last, it starts again. */
rondo_status tiler_next(struct tiler *tiler, struct scanned *tile);

void tiler_close(struct tiler *tiler);

#endif
