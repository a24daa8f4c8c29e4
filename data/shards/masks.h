/* Dense targets beside photos, each compressed by itself. docs/reference/formats.md defines them.
 */
#ifndef DATA_SHARDS_MASKS_H
#define DATA_SHARDS_MASKS_H

#include "data/hdf5/discover.h"
#include "data/shards/store.h"

/* In an HDF5 scope, for a shard of photos that has its offsets. */
rondo_status masks_scan(const struct search *search, struct shard *shard,
                        struct names *class_names);

/* The same. Fills `sizes`, from /sizes or else from each photo's header. */
rondo_status photo_sizes_scan(const struct search *search, struct shard *shard);

/* A box of one photo's targets, as floats. */
rondo_status mask_read(struct store *store, struct store_reader *reader, const struct shard *shard,
                       int64_t row, struct region box, struct image out);

#endif
