/* What the engine needs of a data set beyond the public API. */
#ifndef DATA_DATASET_H
#define DATA_DATASET_H

#include "core/status.h"

#include <rondo/data.h>

/* Collective. Makes the labels those of a model with these classes. Where both sides name their
 * classes (`names` may be NULL), labels are matched by name from now on. Fails, naming the file,
 * the row and the value, if a sample has no class in the model. */
rondo_status dataset_match_classes(rondo_dataset *dataset, int64_t classes,
                                   const char *const *names);

/* The label that the loader gives out with a sample. */
int32_t dataset_label(const rondo_dataset *dataset, int64_t sample);

#endif
