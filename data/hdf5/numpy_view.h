/* A NumPy file seen as an HDF5 file, so that one code finds and reads the arrays of both. The view
 * is in memory, and its datasets have shapes and types but no values. For use in an HDF5 scope. */
#ifndef DATA_HDF5_NUMPY_VIEW_H
#define DATA_HDF5_NUMPY_VIEW_H

#include "data/hdf5/h5.h"
#include "data/numpy/numpy.h"

/* The identifier is held. */
rondo_status numpy_view_open(const char *path, bool archive, hid_t *file);

/* The path of the file that is seen, given HDF5's name for a view; otherwise `name` itself. */
const char *numpy_view_path(const char *name);

/* Whether the object is a dataset of a view, and if so its array. */
bool numpy_view_find(hid_t object, struct numpy_array *array);

/* Fails, with the remedy, for a dataset of a view whose type cannot be read. */
rondo_status numpy_view_check(hid_t object, const char *file, const char *name);

/* An array's values, open for reading. All readers in a process share one unpacked copy. */
struct numpy_values;

/* If *dataset is of a view, replaces it with one that has the values. That one is held, and can be
 * read until *values is closed. Close that even after a failure. */
rondo_status numpy_values_open(hid_t *dataset, struct numpy_values **values);
void numpy_values_close(struct numpy_values *values); /* accepts NULL */

#endif
