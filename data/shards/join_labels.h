/* Labels whose classes only all shards together tell: text, and -1 and +1. */
#ifndef DATA_SHARDS_JOIN_LABELS_H
#define DATA_SHARDS_JOIN_LABELS_H

#include "data/shards/index.h"

/* Turns such labels into class numbers, and for text sets the index's class names. */
rondo_status index_join_labels(struct index *index);

#endif
