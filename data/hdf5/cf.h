/* What an array says of its values, in the attributes of netCDF and the CF conventions. For use in
 * an HDF5 scope. */
#ifndef DATA_HDF5_CF_H
#define DATA_HDF5_CF_H

#include "data/hdf5/h5.h"
#include "data/image/convert.h"

struct cf {
    bool is_unsigned; /* its signed integers stand for unsigned ones */
    bool packs;       /* `packing` changes or masks some number */
    struct packing packing;
};

/* `number` is the type that the array is read as, and `name` is FILE:/path, for messages. */
rondo_status cf_read(hid_t dataset, struct number_type number, const char *name, struct cf *cf);

#endif
