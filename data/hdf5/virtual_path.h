/* Finding the file that a virtual dataset's mapping names. */
#ifndef DATA_HDF5_VIRTUAL_PATH_H
#define DATA_HDF5_VIRTUAL_PATH_H

#include <limits.h>
#include <stdbool.h>

/* Undoes the doubling of '%' in place. False for "%b", which stands for any number of files. */
bool virtual_unescape(char *name);

/* Looks where HDF5 does: at an absolute name as it is, and then by its last part, or by a relative
 * name, under HDF5_VDS_PREFIX, beside the virtual `file`, and in the working folder. */
bool virtual_find_source(const char *file, const char *source, char path[PATH_MAX]);

#endif
