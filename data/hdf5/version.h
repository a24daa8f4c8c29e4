#ifndef DATA_HDF5_VERSION_H
#define DATA_HDF5_VERSION_H

#include <stddef.h>

/* The loaded library's release, such as "1.10.8". */
void h5_version(char *text, size_t size);

#endif
