/* HDF5 reads the missing parts of a virtual dataset as zeros, without a word. This finds them. */
#ifndef DATA_HDF5_VIRTUAL_H
#define DATA_HDF5_VIRTUAL_H

#include "data/hdf5/storage.h"

/* storage_check_readable for a virtual dataset with these creation properties. */
rondo_status virtual_check_sources(hid_t dataset, hid_t creation, const char *name, int depth,
                                   struct reach *reach);

#endif
