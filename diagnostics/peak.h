/* The densest arithmetic that a back end can do, which it lists under "peak". */
#ifndef DIAGNOSTICS_PEAK_H
#define DIAGNOSTICS_PEAK_H

#include "core/device.h"

struct peak_kernel {
    /* Does an amount of work that grows with `size`, a power of two, and times it. */
    rondo_status (*run)(struct device *device, int size, double *flop, double *seconds);
};

#endif
