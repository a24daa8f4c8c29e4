/* Pairing images with their masks by name. */
#ifndef DATA_PACK_MASKS_PAIRS_H
#define DATA_PACK_MASKS_PAIRS_H

#include "data/io.h"

struct pairs {
    const char *image_root, *mask_root;
    struct names images, masks; /* paths from the roots, pair by pair, in natural order */
};

/* Fills the lists. Fails unless each image has one mask of its own. */
rondo_status pairs_find(struct pairs *pairs);

#endif
