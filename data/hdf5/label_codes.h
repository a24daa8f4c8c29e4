/* Labels that name their own classes, by an enum type or by CF's flag_values and flag_meanings.
 * For use in an HDF5 scope. */
#ifndef DATA_HDF5_LABEL_CODES_H
#define DATA_HDF5_LABEL_CODES_H

#include "data/hdf5/catalog.h"
#include "data/io.h"

/* If the array names its values, adds those names in the order of the values, and reads each
 * sample's place among them into labels[samples]. Otherwise it changes neither. *renumbered says
 * whether a place differs from its value. */
rondo_status label_codes_read(const struct catalog *catalog, const struct array *array,
                              int64_t samples, int32_t *labels, struct names *names,
                              bool *renumbered);

#endif
