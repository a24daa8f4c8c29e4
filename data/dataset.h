/* What the engine needs of a data set beyond the public API. */
#ifndef DATA_DATASET_H
#define DATA_DATASET_H

#include "core/status.h"

#include <rondo/data.h>

/* Returns the data set, which now lasts until one more rondo_dataset_close. */
rondo_dataset *dataset_share(rondo_dataset *dataset);

/* Collective. Makes the labels those of a model with these classes. Where both sides name their
 * classes (`names` may be NULL), labels are matched by name from now on. Fails, naming the file,
 * the row and the value, if a sample has no class in the model. */
rondo_status dataset_match_classes(rondo_dataset *dataset, int64_t classes,
                                   const char *const *names);

/* The label that the loader gives out with a sample. */
int32_t dataset_label(const rondo_dataset *dataset, int64_t sample);

/* In words, such as "60000 samples of 28x28x1 in 10 classes, content 0123456789abcdef". */
struct fingerprint {
    char text[160];
};

/* Collective. Covers every label, and every image of small data or a fixed sample of large data. It
 * does not depend on paths, on how the samples are sharded and stored, or on the ranks. Fails if
 * the ranks see different data. */
rondo_status dataset_fingerprint(const rondo_dataset *dataset, struct fingerprint *result);

#endif
