/* Reading labels and class names. Everything here is for use in an HDF5 scope. */
#ifndef DATA_HDF5_LABELS_H
#define DATA_HDF5_LABELS_H

#include "data/hdf5/catalog.h"
#include "data/io.h"

/* Whether the array has one number, or one row of numbers, for each of `samples`. */
bool labels_fit(const struct array *array, int64_t samples);

/* Reads an array that fits into labels[samples]. Fails, naming the file, the row and the value,
 * unless it holds class numbers or one-hot rows. */
rondo_status labels_read(const struct catalog *catalog, const struct array *array, int64_t samples,
                         int32_t *labels, bool *one_hot);

/* Adds the names of the classes of `labels`, if the file has them. */
rondo_status class_names_read(const struct catalog *catalog, const struct array *labels,
                              int64_t samples, struct names *names);

#endif
