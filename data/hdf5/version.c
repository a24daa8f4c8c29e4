#include "data/hdf5/version.h"

#include "data/hdf5/h5.h"

#include <stdio.h>

void h5_version(char *text, size_t size)
{
    unsigned major = 0, minor = 0, release = 0;
    h5_enter();
    H5get_libversion(&major, &minor, &release);
    h5_leave(RONDO_OK);
    snprintf(text, size, "%u.%u.%u", major, minor, release);
}
