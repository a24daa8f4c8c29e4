/* The parts of rondo_dataset_check. */
#ifndef DATA_INSPECT_CHECK_H
#define DATA_INSPECT_CHECK_H

#include "data/dataset/sample.h"

/* Warns of a shard whose images or labels seem to have been written only up to some row. */
void check_unwritten_rows(const rondo_dataset *dataset);

#endif
