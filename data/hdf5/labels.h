/* Reading labels and class names. Everything here is for use in an HDF5 scope. */
#ifndef DATA_HDF5_LABELS_H
#define DATA_HDF5_LABELS_H

#include "data/hdf5/catalog.h"
#include "data/io.h"
#include "data/targets.h"

/* Whether the array has one number, or one row of numbers, for each of `samples`. */
bool labels_fit(const struct array *array, int64_t samples);

/* Reads an array that fits into labels[samples]. Fails, naming the file, the row and the value,
 * unless it holds class numbers, one-hot rows, or only -1 and +1, which stay as they are. With
 * `unpacks` it applies the CF attributes. */
rondo_status labels_read(const struct catalog *catalog, const struct array *array, int64_t samples,
                         bool unpacks, int32_t *labels, bool *one_hot);

/* Reads an array of numbers that fits, as floats. With `unpacks`, a missing value becomes NaN. */
rondo_status labels_read_floats(const struct catalog *catalog, const struct array *array,
                                int64_t samples, bool unpacks, struct targets *targets);

/* The entries of a list of strings; 0 for any other array. */
int64_t text_count(const struct array *array);

/* Adds the entries of such a list. */
rondo_status texts_read(const struct catalog *catalog, const struct array *array,
                        struct names *names);

/* Adds the strings of an attribute, or none if it holds something else. */
rondo_status text_attribute_read(hid_t object, const char *name, struct names *names);

/* Of a list of strings: adds the different ones to `texts`, and sets each label to its place. */
rondo_status text_labels_read(const struct catalog *catalog, const struct array *array,
                              int32_t *labels, struct names *texts);

/* Adds the names of the classes of `labels`, if the file has them. */
rondo_status class_names_read(const struct catalog *catalog, const struct array *labels,
                              int64_t samples, struct names *names);

#endif
