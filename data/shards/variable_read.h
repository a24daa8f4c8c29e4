/* From a shard's variables to one image. */
#ifndef DATA_SHARDS_VARIABLE_READ_H
#define DATA_SHARDS_VARIABLE_READ_H

#include "data/shards/store.h"

/* Reads a box of one sample's inputs, or of its targets, with the variables' channels side by side.
 * `out` holds floats, with NaN for missing values, unless all are plain uint8. */
rondo_status variables_read(struct store *store, struct store_reader *reader,
                            const struct shard *shard, bool targets, int64_t row, struct region box,
                            struct image out);

#endif
