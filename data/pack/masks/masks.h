/* Packing a photo's mask: its classes, or its field. */
#ifndef DATA_PACK_MASKS_MASKS_H
#define DATA_PACK_MASKS_MASKS_H

#include "data/pack/masks/mask_file.h"

struct packed_mask {
    uint8_t *bytes; /* as a shard stores it; release with free */
    int64_t count;
    bool guessed_turn; /* it was turned with its photo, and would have fitted without */
};

/* For a source of source_open_masks, from many threads. `photo` has begun the sample's photo, which
 * is packed at the height and width of `size`. */
rondo_status mask_pack(const struct source *source, int64_t sample,
                       const struct image_decoder *photo, struct image_shape size,
                       struct mask_file *mask, struct packed_mask *packed);

#endif
